#include "agents/sql/paged_query.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>
#include <vector>

#include "config/text.h"
#include "covey/error.h"

namespace covey::agents {
namespace {

struct Word {
  std::string text;  ///< In lower case.
  std::size_t end;   ///< The offset just past it.
  int depth;         ///< How many parentheses are open around it.
};
using Words = std::span<const Word>;
using Names = std::vector<std::string>;
using Keywords = std::initializer_list<std::string_view>;

std::vector<Word> words_of(const std::string& sql, Syntax syntax) {
  std::vector<Word> words;
  int depth = 0;
  for (const std::string_view token : sql_tokens(sql, syntax)) {
    if (token == ")") --depth;
    const auto end = static_cast<std::size_t>(token.data() - sql.data()) + token.size();
    if (token != ";") words.push_back({config::lower(token), end, depth});
    if (token == "(") ++depth;
  }
  return words;
}

bool is_among(const Word& word, Keywords keywords) {
  return std::ranges::count(keywords, word.text) > 0;
}

/// The words from the first of the keywords on, not counting any within parentheses.
Words from_keyword(Words words, Keywords keywords) {
  return {std::ranges::find_if(words,
                               [&](const Word& word) {
                                 return word.depth == words.front().depth &&
                                        is_among(word, keywords);
                               }),
          words.end()};
}

/// The words before the first of the keywords, with identifiers unquoted.
Names until_keyword(Words words, Keywords keywords) {
  Names names;
  for (const Word& word : words.first(words.size() - from_keyword(words, keywords).size())) {
    const bool quoted = word.text.starts_with('"') || word.text.starts_with('`');
    names.push_back(quoted ? word.text.substr(1, word.text.size() - 2) : word.text);
  }
  return names;
}

Words after(Words words, std::size_t count) {
  return words.subspan(std::min(count, words.size()));
}

/// Returns whether the words form a column's name, such as `name` or `schema.table.name`.
bool is_column_name(const Names& names) {
  for (std::size_t i = 1; i < names.size(); i += 2) {
    if (names[i] != ".") return false;
  }
  return names.size() % 2 == 1;
}

/// Leaves out the tables and schemas before the names of columns.
Names unqualified(const Names& names) {
  Names bare;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] != "." && (i + 1 == names.size() || names[i + 1] != ".")) bare.push_back(names[i]);
  }
  return bare;
}

/// How the query compares its rows with `:last_key`, as far as the text tells.
struct Comparison {
  std::optional<bool> goes_down;
  Names operand;  ///< The other side, without the parentheses of a row such as `(a, b)`.
};

bool ends_operand(const Word& word) {
  return is_among(word, {"where", "and", "or", "not", "on", "having", "when", "select", "from"});
}

/// Returns the operand that ends at the end of `before`.
Names operand_at_end(Words before, int depth) {
  auto start = before.end();
  while (start != before.begin() && std::prev(start)->depth >= depth &&
         !(std::prev(start)->depth == depth && ends_operand(*std::prev(start)))) {
    --start;
  }
  Names names = until_keyword({start, before.end()}, {"collate"});
  if (names.size() > 2 && names.front() == "(" && names.back() == ")") {
    return {names.begin() + 1, names.end() - 1};
  }
  return names;
}

Comparison comparison_in(Words words) {
  Comparison found;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at].text != ":last_key") continue;
    if (at + 2 < words.size() && is_among(words[at + 1], {"<", ">"}) && words[at + 2].text != ">") {
      found = {words[at + 1].text == ">"};
      continue;
    }
    // The parameter may be inside calls and casts to the right of the comparison operator.
    for (std::size_t right = at; right > 1 && !ends_operand(words[right - 1]); --right) {
      const std::size_t left = right - 1;
      if (!is_among(words[left], {"<", ">"})) continue;
      if (words[left - 1].text != "<" && words[left + 1].text != ">") {
        found = {words[left].text == "<", operand_at_end(words.first(left), words[left].depth)};
      }
      break;
    }
  }
  return found;
}

/// Returns the SELECT that `:limit` limits, or the whole query if it has no `:limit`. Returns
/// nothing if the parameter is used in another way, such as in a function call.
Words limited_select(Words words) {
  const auto limit = std::ranges::find(words, ":limit", &Word::text);
  if (limit == words.end()) return words;
  const auto clause = std::find_if(
      std::reverse_iterator(limit), words.rend(),
      [](const Word& word) { return is_among(word, {"limit", "fetch"}) || ends_operand(word); });
  if (clause == words.rend() || ends_operand(*clause)) return {};
  const auto outside = [&](const Word& word) { return word.depth < clause->depth; };
  return {std::find_if(clause, words.rend(), outside).base(),
          std::find_if(clause.base(), words.end(), outside)};
}

struct Column {
  Names value;
  std::string alias;
};

/// Returns the first column of a SELECT. `select` must begin with that keyword.
Column first_column(Words select) {
  Words list = after(select, 1);
  if (!list.empty() && is_among(list.front(), {"all", "distinct"})) list = after(list, 1);
  if (!list.empty() && list.front().text == "on") list = after(from_keyword(list, {")"}), 1);
  Names value = until_keyword(list, {",", "from", "where", "order", "limit"});
  const std::size_t size = value.size();
  if (size < 2 || value.back() == ")" || value.back() == "end") return {value};
  const bool with_as = size > 2 && value[size - 2] == "as";
  const char before = value[size - 2].empty() ? ' ' : value[size - 2].back();
  if (std::isalnum(static_cast<unsigned char>(before)) == 0 && before != ')' && before != '\'')
    return {value};
  std::string alias = value.back();
  value.resize(size - (with_as ? 2 : 1));
  return {value, alias};
}

bool is_same_value(const Names& one, const Names& other) {
  const bool same_name = is_column_name(one) && is_column_name(other) && one.back() == other.back();
  return one == other || (same_name && (one.size() == 1 || other.size() == 1));
}

/// Whether the key is computed from what is compared, as a cast or a composite key is, or the other
/// way round.
bool are_related(const Column& column, const Names& compared) {
  const Names parts = unqualified(compared);
  const auto in_column = [&](const std::string& name) {
    return name == "," || std::ranges::count(column.value, name) > 0;
  };
  if (is_column_name(column.value))
    return parts.size() > 1 && std::ranges::count(parts, column.value.back()) > 0;
  return !parts.empty() && std::ranges::all_of(parts, in_column);
}

/// Whether it is known that the query does not compare its first column with `:last_key`.
bool compares_another(const Column& column, const Names& compared) {
  if (compared.empty() || column.value.empty() || column.value.back() == "*") return false;
  const bool by_alias =
      compared == Names{column.alias} && std::ranges::count(column.value, column.alias) == 0;
  return !by_alias && !is_same_value(compared, column.value) &&
         unqualified(compared) != unqualified(column.value);
}

constexpr const char* other_comparison =
    "what it compares with :last_key is not its first column, which is the key";

std::string not_by_key(std::string_view term) {
  return fmt::format("it is ordered by {} and not by its first column, which is the key",
                     config::excerpt(term));
}

/// Sets `fault` or `ordered_by` unless the first term of `order` is the key. `select` begins with
/// its keyword.
void judge_terms(PagedQuery& query, Words select, Words order, const Names& compared) {
  const Names term = until_keyword(
      order, {",", "asc", "desc", "nulls", "collate", "limit", "fetch", "offset", "for"});
  const Column column = first_column(select);
  if (term == Names{"1"} || term == Names{column.alias} || is_same_value(term, column.value)) {
    if (compares_another(column, compared)) query.fault = other_comparison;
    return;
  }
  Names terms = unqualified(until_keyword(order, {"limit", "fetch", "offset", "for"}));
  std::erase_if(terms, [](const std::string& word) { return word == "asc" || word == "desc"; });
  if (are_related(column, compared) && terms == unqualified(compared)) {
    query.sorts_as_key = false;
    return;
  }
  const bool unnamed =
      select.front().depth > 0 || (!column.value.empty() && column.value.back() == "*");
  if (unnamed && is_column_name(term)) {
    query.ordered_by = term.back();
  } else {
    query.fault = not_by_key(fmt::to_string(fmt::join(term, is_column_name(term) ? "" : " ")));
  }
}

/// Checks the ORDER BY of one SELECT, or adds one to the outermost SELECT if it has none.
void judge_select(PagedQuery& query, Words all, Words select, bool may_add_order) {
  Comparison comparison = comparison_in(all);
  // A comparison inside a subquery uses that subquery's column names, so its operand is ignored.
  const auto parameter =
      std::ranges::find(select.rbegin(), select.rend(), ":last_key", &Word::text);
  const auto opener = std::find_if(parameter, select.rend(), [&](const Word& word) {
    return word.text == "where" && word.depth <= parameter->depth;
  });
  if (opener == select.rend() || opener->depth != select.front().depth) comparison.operand.clear();
  const Words order = after(from_keyword(select, {"order"}), 2);
  if (order.empty() && select.front().depth > 0) {
    query.fault = "its LIMIT has no ORDER BY";
  } else if (order.empty() && compares_another(first_column(select), comparison.operand)) {
    query.fault = other_comparison;
  } else if (order.empty() && may_add_order) {
    const std::size_t body =
        select.size() - from_keyword(select, {"limit", "fetch", "offset", "for"}).size();
    query.text.insert(select[body - 1].end,
                      comparison.goes_down.value_or(false) ? " ORDER BY 1 DESC " : " ORDER BY 1 ");
  }
  if (order.empty()) return;
  judge_terms(query, select, order, comparison.operand);
  const Names first = until_keyword(order, {",", "limit", "fetch", "offset", "for"});
  const bool descending = std::ranges::count(first, "desc") > 0;
  if (comparison.goes_down.value_or(false) != descending) {
    query.fault = "its ORDER BY runs the other way than its comparison with :last_key";
  } else if (std::ranges::count(first, "collate") > 0 &&
             std::ranges::count(all, "collate", &Word::text) == 1) {
    query.fault = "its ORDER BY has a COLLATE that its comparison with :last_key lacks";
  }
}

}  // namespace

PagedQuery::PagedQuery(const std::string& sql, Syntax syntax) : text(sql) {
  const std::vector<Word> words = words_of(sql, syntax);
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool locking_clause = at > 0 && is_among(words[at - 1], {"for", "key"});
    if (is_among(words[at], {"insert", "update", "delete"}) && !locking_clause) writes = true;
    if (words[at].text == ":last_key") goes_on = true;
  }
  const Words limited = from_keyword(limited_select(words), {"select"});
  const Words outermost = from_keyword(words, {"select"});
  const bool limits_result = !limited.empty() && limited.data() == outermost.data();
  spares_a_row = limits_result && !writes;
  sorts_as_key = goes_on && !writes;
  if (!goes_on) return;
  if (!limited.empty() && !limits_result) judge_select(*this, words, limited, false);
  if (!outermost.empty())
    judge_select(*this, words, outermost, !limited.empty() && !writes && sorts_as_key);
}

void PagedQuery::check_order(std::string_view key_column) const {
  const bool misnamed =
      !key_column.empty() && !ordered_by.empty() && config::lower(key_column) != ordered_by;
  if (fault.empty() && !misnamed) return;
  throw ConfigError(fmt::format("{}, so going on from the last key could skip rows",
                                fault.empty() ? not_by_key(ordered_by) : fault));
}

}  // namespace covey::agents
