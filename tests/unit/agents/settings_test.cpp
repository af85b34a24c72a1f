#include "agents/settings.h"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "agents/external.h"
#include "agents/queues/broker_url.h"
#include "agents/sql/statement.h"
#include "config/settings.h"
#include "covey/error.h"
#include "store/odbc/connection_string.h"
#include "store/odbc/diagnostics.h"

namespace covey::agents {
namespace {

std::vector<AgentSettings> agents_of(config::Variables keys,
                                     const std::string& store = "sqlite:s.db",
                                     const std::map<std::string, Agent>& code = {}) {
  keys.try_emplace("agent.a.getJobs.sql", "SELECT :last_key, :limit");
  keys.try_emplace("agent.a.executeJob.sql", "SELECT :key");
  config::Settings settings = config::Settings::load({}, keys);
  auto agents = read_agents(settings, store, code);
  settings.check();
  return agents;
}

TEST_CASE("an agent's defaults are Sterling's, with bulk sending and pooling on") {
  const AgentSettings agent = agents_of({}).at(0);
  CHECK(agent.threads == 1);
  CHECK(agent.buffer == 5000);
  CHECK(agent.database == "sqlite:s.db");
  CHECK(agent.post_size >= agent.buffer);
  CHECK(agent.pooling);
}

TEST_CASE("SQL jobs wait in the store by default, if their database may be the store") {
  CHECK(agents_of({}).at(0).queue == "store");
  CHECK(agents_of({{"agent.a.database", "sqlite:./s.db"}}).at(0).queue == "store");
  CHECK(agents_of({{"agent.a.database", "sqlite:j.db"}}).at(0).queue == "group");
  CHECK(agents_of({{"agent.a.database", "sqlite:j.db"}}, "memory").at(0).queue == "group");
  CHECK(agents_of({{"agent.a.executeJob.sql", ""}, {"agent.a.executeJob.command", "true"}})
            .at(0)
            .queue == "group");
}

TEST_CASE("the yfs keys switch bulk sending and pooling") {
  CHECK(agents_of({{"yfs.agent.bulk.sender.enabled", "N"}}).at(0).post_size == 1);
  CHECK(agents_of({{"yfs.agent.bulk.sender.batch.size", "70"}}).at(0).post_size == 70);
  CHECK_FALSE(agents_of({{"yfs.yfs.jms.session.disable.pooling", "Y"}}).at(0).pooling);
}

TEST_CASE("space and remarks after a value change nothing") {
  const AgentSettings agent = agents_of({{"agent.a.queue", "Store  # safe"},
                                         {"agent.a.firstKey", "0 # the start"},
                                         {"agent.a.database", "sqlite:o.db "},
                                         {"agent.a.triggerCron", "@daily "},
                                         {"agent.a.timeZone", "Asia/Tokyo\t# head office"}})
                                  .at(0);
  CHECK(agent.queue == "store");
  CHECK(agent.first_key == "0");
  CHECK(agent.database == "sqlite:o.db");
  CHECK(agent.time_zone == "Asia/Tokyo");
}

TEST_CASE("a wrong key is refused by name, with the cause") {
  const std::vector<std::array<std::string, 3>> cases{
      {"agent.a.queue", "jms", "write group, store or amqp"},
      {"agent.a.queue", "amqp://host:port", "not of the form"},
      {"agent.a.database", "oracle:thin", "no kind of database"},
      {"agent.a.getJobs.sql", "SELECT :lastkey", "nothing binds :lastkey"},
      {"agent.a.getJobs.sql", "SELECT 1; SELECT 2", "one query"},
      {"agent.a.getJobs.sql", "", "is needed"},
      {"agent.a.executeJob.sql", "SELECT 'open", "never closed"},
      {"agent.a.executeJob.sql", "BEGIN; SELECT :key", "leave BEGIN out"},
      {"agent.a.executeJob.sql", "SET search_path = shop; SELECT :key", "write SET LOCAL"},
      {"agent.a.executeJob.sql", "prepare p AS SELECT 1", "leave PREPARE out"},
      {"agent.a.executeJob.sql", "SELECT :key; LISTEN news", "leave LISTEN out"},
      {"agent.a.executeJob.sql", "CREATE TEMP TABLE t(n int)", "leave CREATE TEMP out"},
      {"agent.a.executeJob.sql", "CREATE OR REPLACE LOCAL TEMPORARY VIEW v AS SELECT 1",
       "CREATE TEMP"},
      {"agent.a.triggerCron", "? ? * * *", "?"},
      {"agent.a.executeJob.sql", "SELECT $1", "by name"},
      {"agent.a.executeJob.sql", " ; -- later", "no statement"},
      {"agent.a.executeJob.command", "true", "not both"},
      {"agent.a.parameter.key", "1", "itself binds"},
      {"agent.a.triggerInterval", "5", "5m for minutes"},
      {"agent.a.triggerCron", "0 25 * * *", "no hour"},
      {"agent.a.getJobs.command", "true", "not both"},
      {"agent.a.executeJob.url", "http://h/", "not both"},
      {"agent.a..1.getJobs.sql", "SELECT 1", "single dots"},
      {"agent.other.0001.threads", "1", "belongs to no agent"},
      {"agent.a/b.threads", "1", "letters, digits"}};
  for (const auto& fault : cases) {
    CAPTURE(fault[1]);
    const config::Variables keys{{fault[0], fault[1]}};
    CHECK_THROWS_WITH(agents_of(keys), doctest::Contains(fault[0].c_str()));
    CHECK_THROWS_WITH(agents_of(keys), doctest::Contains(fault[2].c_str()));
  }
  CHECK_THROWS_WITH(
      agents_of({{"agent.a.queue", "store"}, {"agent.a.database", "sqlite:o"}}, "memory"),
      doctest::Contains("store queue needs"));
  CHECK_THROWS_WITH(agents_of({}, "memory"), doctest::Contains("agent.a.database"));
}

TEST_CASE("one C++ agent may serve several criteria, and then runs only under their ids") {
  const Agent code{
      [](const Criteria&, std::string_view, std::size_t) { return std::vector<Job>(); },
      [](const Criteria&, const Job&) {}};
  const auto agents = agents_of({{"agent.east.service", "ship"}, {"agent.west.service", "ship"}},
                                "sqlite:s.db", {{"ship", code}, {"solo", code}});
  std::string ids;
  for (const AgentSettings& agent : agents) ids += agent.id + " ";
  CHECK(ids == "a east solo west ");
}

TEST_CASE("an id may have dots, and may begin with another id") {
  config::Variables keys{{"agent.a.0001.getJobs.command", "true"},
                         {"noapp.agent.a.0001.executeJob.command", "true"},
                         {"agent.a.0001.threads", "7"},
                         {"agent.a.0001.env.service", "x"},
                         {"agent.a.0001.parameter.service", "y"}};
  const auto agents = agents_of(keys);
  REQUIRE(agents.size() == 2);
  CHECK(agents[0].threads == 1);
  CHECK(agents[1].id == "a.0001");
  CHECK(agents[1].threads == 7);
  CHECK(agents[1].parameters.at("service") == "y");
  keys["agent.b.0001.threads"] = "2";
  CHECK_THROWS_WITH(agents_of(keys), doctest::Contains("no agent b.0001; did you mean a.0001?"));
}

TEST_CASE("an agent that lacks a half is told which keys would give it one") {
  CHECK_THROWS_WITH(agents_of({{"agent.b.1.executeJob.command", "true"}}),
                    doctest::Contains("getJobs.command is needed, to find the jobs of agent b.1"));
  CHECK_THROWS_WITH(agents_of({{"agent.b.service", "ship"}}),
                    doctest::Contains("no plug-in of this node has an agent 'ship'"));
}

TEST_CASE("a command's lines give the same jobs however they were written") {
  const auto shown = [](std::string_view output) {
    std::string text;
    for (const Job& job : parse_job_lines(output)) text += job.key + "=" + job.data + "|";
    return text;
  };
  for (const char* output : {"1\t a\tb \n2\n", "1\t a\tb \r\n2\r\n", "\n  1 \t a\tb \n \t\r\n2\t",
                             "\xef\xbb\xbf"
                             "1\t a\tb \n2"}) {
    CHECK(shown(output) == "1= a\tb |2=|");
  }
  CHECK(shown(std::string_view("\xff\xfek\0\t\0\xe4\0\r\0\n\0", 12)) == "k=\u00e4|");
  CHECK(shown("").empty());
  CHECK_THROWS_WITH(shown("1\r2\r"), doctest::Contains("CR alone"));
}

TEST_CASE("parameters are numbered, and quoted text, comments and casts are left alone") {
  const auto statements = parse_statements(
      "-- :no\n UPDATE t SET a = ':no;''', \"b;\" = :key::int, c = E'\\':no' WHERE :x = :key;;"
      " SELECT $f$ :no; $f$, a[1:2] /* ; :no */, :x;");
  REQUIRE(statements.size() == 2);
  CHECK(statements[0].text ==
        "UPDATE t SET a = ':no;''', \"b;\" = $1::int, c = E'\\':no' WHERE $2 = $1");
  CHECK(statements[0].parameters == std::vector<std::string>{"key", "x"});
  CHECK(statements[1].text == "SELECT $f$ :no; $f$, a[1:2] /* ; :no */, $1");
}

TEST_CASE("for ODBC each parameter is a mark, and a block is one statement") {
  const auto texts = [](const char* sql) {
    std::string all;
    for (const Statement& statement : parse_statements(sql, Syntax::odbc))
      all += fmt::format("{} <{}>|", statement.text, fmt::join(statement.parameters, ","));
    return all;
  };
  CHECK(texts("SET NOCOUNT ON; UPDATE [it's;] SET a = :key WHERE v$a$b = q'[:no';]' + :key;") ==
        "SET NOCOUNT ON <>|UPDATE [it's;] SET a = ? WHERE v$a$b = q'[:no';]' + ? <key,key>|");
  CHECK(texts("BEGIN n := 1; ship(:key); END;") == "BEGIN n := 1; ship(?); END; <key>|");
  CHECK(texts("{call ship(:key, :data)}") == "{call ship(?, ?)} <key,data>|");
  CHECK(texts("SELECT $action, a[:key], $$;$$") == "SELECT $action, a[?], $$;$$ <key>|");
  CHECK_THROWS_WITH(texts("BEGIN ship(:key); COMMIT; END;"), doctest::Contains("leave COMMIT out"));
  CHECK_THROWS_WITH(texts("BEGIN TRAN; SELECT 1"), doctest::Contains("leave BEGIN out"));
  CHECK_THROWS_WITH(texts("SELECT ?"), doctest::Contains("by name"));
}

TEST_CASE("a connection string is shown without its secrets") {
  const std::string url =
      agents_of(
          {{"agent.a.database", "odbc: Driver = {A B} ;PWD={h;}} #2};Server=db PWD=h3; # ours"}})
          .at(0)
          .database;
  const store::odbc::ConnectionString string(url);
  CHECK(string.text() == "Driver={A B};PWD={h;}} #2};Server=db PWD=h3;");
  CHECK(string.location() == "odbc:Driver=A B;Server=***");
  CHECK(string.without_secrets("no login h;} #2 at db PWD=h3") == "no login *** at db PWD=***");
  for (const char* bad :
       {"odbc:", "odbc:DSN=a;PWD=hun;ter2", "odbc:DSN=a;PWD={hunter2", "odbc:PWD=x"})
    CHECK_THROWS_WITH(agents_of({{"agent.a.database", bad}}), doctest::Contains("write odbc:DSN="));
}

TEST_CASE("a driver's error is charged to a job only if the job may have caused it") {
  using store::odbc::Cause;
  using store::odbc::cause_of;
  CHECK(cause_of({"08S01"}, "Microsoft SQL Server") == Cause::outage);
  CHECK(cause_of({"HY000", 3113}, "Oracle") == Cause::outage);
  CHECK(cause_of({"57011", -964}, "DB2/LINUXX8664") == Cause::unwritable);
  CHECK(cause_of({"42000", 229}, "Microsoft SQL Server") == Cause::unprovided);
  CHECK(cause_of({"40001", 1205}, "Microsoft SQL Server") == Cause::contention);
  CHECK(cause_of({"23000", 1}, "Oracle") == Cause::values);
  CHECK(cause_of({"42000", 50000}, "Microsoft SQL Server") == Cause::other);
  CHECK(cause_of({"HY000", 1688}, "Oracle") == Cause::unwritable);
  CHECK(cause_of({"HY000", 4068}, "Oracle") == Cause::contention);
  CHECK(cause_of({"57016", -668}, "DB2/LINUXX8664") == Cause::unwritable);
  CHECK(cause_of({"42000", 1101}, "Microsoft SQL Server") == Cause::unwritable);
}

TEST_CASE("a driver that writes 32-bit lengths still reports NULL") {
  using store::odbc::widened_length;
  CHECK(widened_length(0xffffffff) == -1);
  CHECK(widened_length(0xfffffffc) == -4);
  CHECK(widened_length(-1) == -1);
  CHECK(widened_length(70000) == 70000);
}

TEST_CASE("a refused login is told from a server that is down, also where one SQLSTATE has both") {
  using store::odbc::refuses_login;
  CHECK(refuses_login({"28000"}));
  CHECK(
      refuses_login({"08001", -30082, "[IBM][CLI Driver] SQL30082N  Security processing failed"}));
  CHECK_FALSE(
      refuses_login({"08001", -30081, "[IBM][CLI Driver] SQL30081N  A communication error"}));
}

TEST_CASE("a broker's URL is taken apart, and a bad one is refused without its password") {
  const BrokerUrl url = BrokerUrl::parse("amqps://me:p%40ss:w@[::1]:99/orders%2Fnew");
  CHECK(url.tls);
  CHECK(url.user + " " + url.password + " " + url.host + " " + url.port + " " + url.queue ==
        "me p@ss:w ::1 99 orders/new");
  CHECK(BrokerUrl::parse("amqp://broker").port == "5672");
  for (const char* bad : {"amqp:", "amqp://", "amqp://me:hunter2%@h", "amqp://me:hunter2@h:0"}) {
    CHECK_THROWS_WITH_AS(BrokerUrl::parse(bad), doctest::Contains("not of the form"), ConfigError);
  }
  CHECK_THROWS_WITH(BrokerUrl::parse("amqp://me:hunter2@h?x"), doctest::Contains("me:***@h"));
}

TEST_CASE("a broker's password and queue need no escapes, except for a percent sign") {
  for (const std::string password :
       {"p@ss", "a/b", "a#b", "a?b", "a b+c", "[:]", "gr\u00fcn", ""}) {
    const BrokerUrl url = BrokerUrl::parse("amqp://me:" + password + "@my_broker:/q");
    CHECK(url.password == password);
    CHECK(url.user + " " + url.host + " " + url.port + " " + url.queue == "me my_broker 5672 q");
  }
  CHECK(BrokerUrl::parse("amqp://h//queue/{a}[1]|\u00fc").queue == "/queue/{a}[1]|\u00fc");
  for (const char* bad : {"amqp://a,b", "amqp://h:65536", "amqp://h:x", "amqp://h/a b", "amqp://h#",
                          "amqp://h/%zz", "amqp://me@", "amqpx://h"}) {
    CHECK_THROWS_AS(BrokerUrl::parse(bad), ConfigError);
  }
}

}  // namespace
}  // namespace covey::agents
