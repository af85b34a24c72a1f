#include "agents/paged_query.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "agents/statement.h"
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

std::vector<Word> words_of(const std::string& sql) {
  std::vector<Word> words;
  int depth = 0;
  for (const std::string_view token : sql_tokens(sql)) {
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

/// Whether it is `name`, `table.name` or longer of that kind.
bool is_column_name(const Names& names) {
  for (std::size_t i = 1; i < names.size(); i += 2) {
    if (names[i] != ".") return false;
  }
  return names.size() % 2 == 1;
}

/// Whether the query goes down from the last key, if a comparison beside the parameter tells.
std::optional<bool> goes_down(Words words) {
  std::optional<bool> down;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at].text != ":last_key") continue;
    std::size_t left = at;
    while (left > 0 && is_among(words[left - 1], {"=", "(", "cast", "coalesce", "nullif"})) --left;
    const bool unequal = left > 1 && words[left - 2].text == "<";
    if (left > 0 && !unequal && is_among(words[left - 1], {"<", ">"})) {
      down = words[left - 1].text == "<";
    } else if (at + 2 < words.size() && is_among(words[at + 1], {"<", ">"}) &&
               words[at + 2].text != ">") {
      down = words[at + 1].text == ">";
    }
  }
  return down;
}

/// The SELECT that `:limit` cuts short, or all of a query without `:limit`. Nothing if the
/// parameter goes elsewhere, such as to a function.
Words limited_select(Words words) {
  const auto limit = std::ranges::find(words, ":limit", &Word::text);
  if (limit == words.end()) return words;
  auto clause = limit;
  while (clause != words.begin() && is_among(*std::prev(clause), {"(", "cast"})) --clause;
  if (clause == words.begin() || !is_among(*--clause, {"limit", "first", "next"})) return {};
  const auto outside = [&](const Word& word) { return word.depth < clause->depth; };
  return {std::find_if(std::reverse_iterator(clause), words.rend(), outside).base(),
          std::find_if(clause, words.end(), outside)};
}

/// `select` begins with the keyword.
Names first_column(Words select) {
  Words list = after(select, 1);
  if (!list.empty() && is_among(list.front(), {"all", "distinct"})) list = after(list, 1);
  if (!list.empty() && list.front().text == "on") list = after(from_keyword(list, {")"}), 1);
  return until_keyword(list, {",", "from"});
}

bool means_column(const Names& term, Names column) {
  if (term == Names{"1"} || term == column) return true;
  if (term.empty() || column.empty()) return false;
  const std::size_t size = column.size();
  const bool aliased = size > 2 && column[size - 2] == "as";
  const bool alias_without_as =
      size > 1 && column.back() != ")" &&
      (column[size - 2] == ")" || is_column_name({column.begin(), column.end() - 1}));
  if (aliased || alias_without_as) {
    if (term == Names{column.back()}) return true;
    column.resize(size - (aliased ? 2 : 1));
  }
  const bool same_name =
      is_column_name(term) && is_column_name(column) && term.back() == column.back();
  return term == column || (same_name && (term.size() == 1 || column.size() == 1));
}

std::string not_by_key(std::string_view term) {
  return fmt::format("it is ordered by {} and not by its first column, which is the key",
                     config::excerpt(term));
}

/// `order` begins with the first term.
void judge_order(PagedQuery& query, Words all, Words select, Words order) {
  const Keywords ends{",", "asc", "desc", "nulls", "collate", "limit", "fetch", "offset", "for"};
  const Names term = until_keyword(order, ends);
  const Names manner =
      until_keyword(from_keyword(order, ends), {",", "limit", "fetch", "offset", "for"});
  const Names column = first_column(select);
  if (!means_column(term, column)) {
    const bool unnamed = select.front().depth > 0 || (!column.empty() && column.back() == "*");
    if (unnamed && is_column_name(term)) query.ordered_by = term.back();
    if (query.ordered_by.empty()) query.fault = not_by_key(fmt::to_string(fmt::join(term, "")));
  }
  const bool descending = std::ranges::count(manner, "desc") > 0;
  if (goes_down(all).value_or(descending) != descending) {
    query.fault = "its ORDER BY runs the other way than its comparison with :last_key";
  } else if (std::ranges::count(manner, "collate") > 0 &&
             std::ranges::count(all, "collate", &Word::text) == 1) {
    query.fault = "its ORDER BY has a COLLATE that its comparison with :last_key lacks";
  }
}

}  // namespace

PagedQuery::PagedQuery(const std::string& sql) : text(sql) {
  const std::vector<Word> words = words_of(sql);
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool locking_clause = at > 0 && is_among(words[at - 1], {"for", "key"});
    if (is_among(words[at], {"insert", "update", "delete"}) && !locking_clause) only_reads = false;
    if (words[at].text == ":last_key") goes_on = true;
  }
  const Words select = from_keyword(limited_select(words), {"select"});
  if (!goes_on || select.empty()) return;
  if (const Words order = from_keyword(select, {"order"}); !order.empty()) {
    judge_order(*this, words, select, after(order, 2));
  } else if (select.front().depth > 0) {
    fault = "its LIMIT has no ORDER BY";
  } else if (only_reads) {
    const std::size_t body =
        select.size() - from_keyword(select, {"limit", "fetch", "offset", "for"}).size();
    text.insert(select[body - 1].end,
                goes_down(words).value_or(false) ? " ORDER BY 1 DESC " : " ORDER BY 1 ");
  }
}

void PagedQuery::check_order(std::string_view key_column) const {
  const bool misnamed =
      !key_column.empty() && !ordered_by.empty() && config::lower(key_column) != ordered_by;
  if (fault.empty() && !misnamed) return;
  throw ConfigError(fmt::format("{}, so going on from the last key would skip rows",
                                fault.empty() ? not_by_key(ordered_by) : fault));
}

}  // namespace covey::agents
