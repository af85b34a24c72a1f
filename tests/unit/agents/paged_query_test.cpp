#include "agents/sql/paged_query.h"

#include <doctest/doctest.h>

#include "agents/passes/page_check.h"
#include "agents/sql/odbc_query.h"
#include "covey/error.h"

namespace covey::agents {
namespace {

TEST_CASE("a query that is ordered by its key passes, however that is written") {
  for (const char* sql :
       {"SELECT id FROM t WHERE id > :last_key ORDER BY id LIMIT :limit",
        "select o.ID, x from t o where o.id >= :last_key order by \"id\" asc, x limit :limit;",
        "SELECT DISTINCT id FROM t WHERE :last_key < id ORDER BY t.id FETCH FIRST :limit ROWS ONLY",
        ("SELECT DISTINCT ON (id) id, x FROM t WHERE id > :last_key ORDER BY id, x DESC LIMIT "
         ":limit"),
        "SELECT a || '/' || b AS k FROM t WHERE k > :last_key ORDER BY k LIMIT :limit",
        "SELECT lower(a) k FROM t WHERE lower(a) > :last_key ORDER BY lower(a) LIMIT :limit",
        "SELECT o.no AS id FROM t o WHERE no > CAST(:last_key AS int) ORDER BY no LIMIT :limit",
        "SELECT id, rank() OVER (ORDER BY x) FROM t WHERE id > :last_key ORDER BY 1 LIMIT :limit",
        "SELECT id FROM t WHERE id < :last_key ORDER BY id DESC LIMIT :limit FOR UPDATE",
        ("SELECT id FROM t WHERE (:last_key = '' OR id > :last_key) ORDER BY id -- ORDER BY x\n "
         "LIMIT :limit"),
        "SELECT * FROM t WHERE id > :last_key ORDER BY id LIMIT :limit",
        ("WITH p AS (SELECT x, id FROM t WHERE id > :last_key ORDER BY id LIMIT :limit) SELECT id "
         "FROM p ORDER BY id"),
        "SELECT id FROM t WHERE id COLLATE C > :last_key ORDER BY id COLLATE C LIMIT :limit",
        "SELECT id FROM next_jobs(:last_key, :limit)",
        "SELECT 1 WHERE 1 > 0 + :last_key ORDER BY 1 LIMIT :limit",
        "SELECT id + 0 k FROM t WHERE k > :last_key ORDER BY k LIMIT :limit",
        "SELECT no FROM t WHERE CAST(no AS int) > :last_key ORDER BY CAST(no AS int) LIMIT :limit",
        "SELECT CAST(o.id AS TEXT) FROM t o WHERE o.id > :last_key ORDER BY o.id LIMIT :limit",
        ("SELECT a || '/' || b FROM t WHERE (a, b) > (part(:last_key, 1), part(:last_key, 2)) "
         "ORDER "
         "BY a, b LIMIT :limit"),
        "SELECT id FROM t WHERE done = 0 ORDER BY priority LIMIT :limit"}) {
    CAPTURE(std::string(sql));
    CHECK_NOTHROW(PagedQuery(sql).check_order("id"));
    CHECK(PagedQuery(sql).text == sql);
  }
}

TEST_CASE("the ways in which Oracle, Db2 and SQL Server limit a page are known, and left alone") {
  for (const char* sql :
       {"SELECT TOP (:limit) o.[ID] FROM [Open Orders] o WITH (READPAST) WHERE o.id > :last_key "
        "ORDER BY o.id",
        "SELECT DISTINCT TOP (:limit) id, x FROM t WHERE id > :last_key ORDER BY id OPTION (FAST "
        "1)",
        "SELECT id FROM t WHERE id > :last_key ORDER BY id OFFSET 0 ROWS FETCH NEXT :limit ROWS "
        "ONLY",
        "SELECT id FROM t WHERE id > :last_key ORDER BY id FETCH FIRST :limit ROWS ONLY WITH UR",
        "SELECT id FROM t WHERE id > :last_key ORDER BY id OPTIMIZE FOR 100 ROWS",
        "SELECT /*+ FIRST_ROWS */ id FROM v$t WHERE id > :last_key ORDER BY id FETCH FIRST :limit "
        "ROWS ONLY;",
        "SELECT * FROM (SELECT id FROM t WHERE id > :last_key ORDER BY id) WHERE ROWNUM <= :limit",
        "SELECT id FROM t WHERE done = 0 AND ROWNUM <= :limit",
        "{call next_jobs(:last_key, :limit)}"}) {
    CAPTURE(std::string(sql));
    CHECK_NOTHROW(paged_odbc_query(sql).check_order("ID"));
    CHECK(paged_odbc_query(sql).text == sql);
  }
  CHECK(paged_odbc_query("SELECT TOP (:limit) id FROM t WHERE id > :last_key ORDER BY id")
            .spares_a_row);
  for (const char* sql :
       {"SELECT id FROM t WHERE id > :last_key AND ROWNUM <= :limit ORDER BY id",
        "SELECT id FROM (SELECT id FROM t WHERE id > :last_key AND (ROWNUM < :limit) ORDER BY id)",
        "SELECT * FROM (SELECT id FROM t WHERE id > :last_key ORDER BY x) WHERE ROWNUM <= :limit",
        "SELECT TOP (:limit) id FROM t WHERE id > :last_key",
        "SELECT TOP 100 id FROM t WHERE id > :last_key ORDER BY [due]",
        "SELECT id FROM (SELECT TOP (:limit) id FROM t WHERE id > :last_key) p ORDER BY id",
        "SELECT id FROM t WHERE id > :last_key FETCH FIRST :limit ROWS ONLY WITH UR"}) {
    CAPTURE(std::string(sql));
    CHECK_THROWS_WITH(paged_odbc_query(sql).check_order("id"), doctest::Contains("skip rows"));
  }
}

TEST_CASE("a query that would skip rows is refused") {
  for (const char* sql :
       {"SELECT id FROM t WHERE id > :last_key ORDER BY priority, id LIMIT :limit",
        "SELECT id, priority FROM t WHERE id > :last_key ORDER BY 2 LIMIT :limit",
        "SELECT id FROM t WHERE id > :last_key ORDER BY id DESC LIMIT :limit",
        "SELECT id FROM t WHERE id < :last_key ORDER BY id LIMIT :limit",
        "SELECT id FROM t WHERE id > :last_key ORDER BY random() LIMIT 100",
        "SELECT a.id FROM a, b WHERE a.id > :last_key ORDER BY b.id LIMIT :limit",
        "SELECT id FROM t WHERE id > :last_key ORDER BY id COLLATE NOCASE LIMIT :limit",
        "SELECT * FROM t WHERE id > :last_key ORDER BY created LIMIT :limit",
        "SELECT id FROM t WHERE customer > :last_key ORDER BY id LIMIT :limit",
        "SELECT no FROM t WHERE no + 0 > :last_key LIMIT :limit",
        "SELECT id FROM t WHERE id BETWEEN :last_key + 1 AND 9 ORDER BY id DESC LIMIT :limit",
        "SELECT id FROM t WHERE id > :last_key ORDER BY x, id LIMIT min(:limit, 4)",
        "SELECT CAST(id AS TEXT) AS id FROM t WHERE t.id > :last_key ORDER BY id LIMIT :limit",
        ("WITH p AS (SELECT * FROM t WHERE id > :last_key ORDER BY id LIMIT :limit) SELECT id FROM "
         "p ORDER BY x"),
        ("WITH p AS (SELECT * FROM t WHERE id > :last_key ORDER BY id LIMIT :limit) SELECT id FROM "
         "p ORDER BY id DESC"),
        ("SELECT id FROM (SELECT id FROM t WHERE id > :last_key ORDER BY x LIMIT :limit) ORDER BY "
         "id"),
        "SELECT id FROM (SELECT id FROM t WHERE id > :last_key LIMIT :limit) ORDER BY id"}) {
    CAPTURE(std::string(sql));
    CHECK_THROWS_AS(PagedQuery(sql).check_order("id"), ConfigError);
  }
}

TEST_CASE("a query with no order is given one") {
  CHECK(PagedQuery("SELECT id FROM t WHERE id > :last_key LIMIT :limit").text ==
        "SELECT id FROM t WHERE id > :last_key ORDER BY 1  LIMIT :limit");
  CHECK(PagedQuery("SELECT id FROM t WHERE id < :last_key; -- all").text ==
        "SELECT id FROM t WHERE id < :last_key ORDER BY 1 DESC ; -- all");
}

TEST_CASE("a query that may write is asked for no extra row") {
  CHECK(PagedQuery("SELECT id FROM t LIMIT :limit FOR UPDATE").spares_a_row);
  CHECK_FALSE(PagedQuery("SELECT id FROM claim(:last_key, :limit)").spares_a_row);
  CHECK_FALSE(
      PagedQuery("UPDATE t SET x = 1 WHERE id IN (SELECT id FROM t LIMIT :limit) RETURNING id")
          .spares_a_row);
}

TEST_CASE("every beginning of a query is judged without harm") {
  const std::string sql =
      "SELECT DISTINCT ON (a) t.a AS b FROM (SELECT a FROM t WHERE :last_key < a ORDER BY a LIMIT "
      "(:limit)) t) ORDER BY b";
  for (std::size_t from = 0; from < sql.size(); ++from) {
    for (std::size_t size = 0; from + size <= sql.size(); ++size) {
      REQUIRE(PagedQuery(sql.substr(from, size)).text.size() >= size);
    }
  }
}

TEST_CASE("a page's keys may rise or fall as numbers or as text, and other text is not judged") {
  using Page = std::vector<Job>;
  for (const Page& page :
       {Page{{"9"}, {"10"}}, Page{{"o1"}, {"o10"}, {"o2"}}, Page{{"10"}, {"9"}, {"8"}},
        Page{{"a"}, {"B"}, {"c"}}, Page{{"-2"}, {"-1"}, {"0"}}, Page{}}) {
    CHECK_NOTHROW(check_keys_ordered(page));
  }
  CHECK_THROWS_AS(check_keys_ordered(Page{{"3"}, {"6"}, {"1"}}), ConfigError);
}

}  // namespace
}  // namespace covey::agents
