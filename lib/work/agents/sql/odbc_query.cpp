#include "agents/sql/odbc_query.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "config/text.h"

namespace covey::agents {
namespace {

/// Rewrites a query's tokens to the form with LIMIT that `PagedQuery` knows. The result is only
/// judged, and never run.
class LimitForm {
 public:
  explicit LimitForm(const std::string& sql) {
    for (const std::string_view token : sql_tokens(sql, Syntax::odbc)) {
      const bool bracketed = token.size() > 2 && token.front() == '[';
      if (token == ";") continue;
      tokens_.push_back(config::lower(token));
      if (bracketed) tokens_.back().front() = tokens_.back().back() = '"';
    }
    drop_hints();
    for (std::size_t at = 0; at < tokens_.size(); ++at) {
      if (is_top(at)) move_top(at);
      if (is(at, {"rownum"}) && is(at + 1, {"<", "=", "between"})) move_rownum(at);
    }
  }

  std::string text() const { return config::join(tokens_, " "); }

  /// ROWNUM takes the first rows of an ordered subquery, and keeps their order.
  bool limits_subquery = false;
  bool limits_before_order = false;

 private:
  bool is(std::size_t at, std::initializer_list<std::string_view> words) const {
    return at < tokens_.size() && std::ranges::count(words, tokens_[at]) > 0;
  }

  /// Returns the first of the words from `at` on that is not in deeper parentheses, or else the end
  /// of the parentheses around `at`.
  std::size_t find(std::size_t at, std::initializer_list<std::string_view> words = {}) const {
    for (int depth = 0; at < tokens_.size() && (depth > 0 || !is(at, words)); ++at) {
      if (tokens_[at] == "(") ++depth;
      if (tokens_[at] == ")" && --depth < 0) break;
    }
    return at;
  }

  auto place(std::size_t at) { return tokens_.begin() + static_cast<std::ptrdiff_t>(at); }

  /// Such as Db2's `WITH UR` and SQL Server's `OPTION (RECOMPILE)`.
  void drop_hints() {
    const std::size_t first_term = std::min(find(0, {"order"}) + 3, tokens_.size());
    tokens_.resize(find(first_term, {"with", "option", "optimize"}));
  }

  bool is_top(std::size_t at) const {
    if (at == 0 || at + 1 >= tokens_.size() || !is(at, {"top"})) return false;
    const unsigned char next = tokens_[at + 1].front();
    return is(at - 1, {"select", "distinct", "all"}) &&
           (next == '(' || next == ':' || std::isdigit(next) != 0);
  }

  void move_top(std::size_t at) {
    const std::size_t end = std::min(is(at + 1, {"("}) ? find(at + 2) + 1 : at + 2, tokens_.size());
    tokens_[at] = "limit";
    std::rotate(place(at), place(end), place(find(end)));
  }

  void move_rownum(std::size_t at) {
    std::size_t select = at;
    while (select > 0 && (!is(select, {"select"}) || find(select) < at)) --select;
    const std::size_t from = find(select, {"from"});
    const bool ordered = is(from + 1, {"("}) && is(find(from + 2, {"order"}), {"order"});
    if (!ordered || find(from + 2) > at) {
      limits_before_order = true;
      return;
    }
    limits_subquery = true;
    tokens_[at] = "counted";
    std::replace(place(at), tokens_.end(), std::string(":limit"), std::string("1"));
    tokens_.insert(place(find(from + 2)), {"limit", ":limit"});
  }

  std::vector<std::string> tokens_;
};

}  // namespace

PagedQuery paged_odbc_query(const std::string& sql) {
  const std::vector<Statement> statements = parse_statements(sql, Syntax::odbc);
  if (!statements.empty() && statements.front().kind == Statement::Kind::procedure) {
    PagedQuery call("");
    call.text = sql;
    call.goes_on = std::ranges::count(statements.front().parameters, "last_key") > 0;
    call.writes = true;  // Nothing shows that it does not.
    return call;
  }
  const LimitForm form(sql);
  PagedQuery query(form.text(), Syntax::odbc);
  if (query.goes_on && form.limits_before_order) {
    query.fault =
        "its ROWNUM takes rows before they are ordered, unlike FETCH FIRST :limit ROWS ONLY";
  } else if (query.text != form.text() && !form.limits_subquery) {
    query.fault = "it has no ORDER BY";
  }
  query.text = sql;
  return query;
}

}  // namespace covey::agents
