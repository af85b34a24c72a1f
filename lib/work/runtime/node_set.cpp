#include "runtime/node_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/settings.h"
#include "config/text.h"
#include "store/instance.h"
#include "store/text.h"

namespace covey::runtime {
namespace {

constexpr std::string_view site_prefix = "site:";
constexpr std::size_t most_set_entries = 256;
constexpr std::size_t most_named_entries = 5;

bool names_site(std::string_view entry) {
  return entry.starts_with(site_prefix);
}

bool entry_matches(std::string_view entry, std::string_view node, std::string_view site) {
  return entry == node ||
         (!site.empty() && names_site(entry) && entry.substr(site_prefix.size()) == site);
}

/// Returns why no node could ever match the entry, or nothing.
std::string entry_fault(const std::string& entry) {
  if (entry.size() > store::max_name_bytes || !store::is_text(entry))
    return fmt::format("a name must be UTF-8 text of at most {} bytes", store::max_name_bytes);
  if (entry == site_prefix) return "site: needs a site's name after it";
  if (entry.find('*') != std::string::npos)
    return "a name has no wildcard; list the nodes, or write site:NAME";
  if (std::ranges::none_of(entry, config::is_space)) return {};
  return fmt::format(
      "'{}' is no name; separate names with commas, and give a remark a line of its own",
      config::excerpt(entry));
}

/// Besides a misspelling, this finds a site that is written as a node, and the reverse.
std::string probably_meant(const std::string& entry, const std::vector<LiveNode>& live) {
  std::vector<std::string> names;
  std::vector<std::string> sites;
  for (const LiveNode& node : live) {
    names.push_back(node.name);
    if (!node.site.empty()) sites.push_back(node.site);
  }
  const bool as_site = names_site(config::lower(entry));
  const std::string word = entry.substr(as_site ? site_prefix.size() : 0);
  // Beside `node1`, the name `node2` is more likely a node that is down.
  constexpr const char* digits = "0123456789";
  const auto stem = [&](const std::string& text) {
    return text.substr(0, text.find_last_not_of(digits) + 1);
  };
  if (stem(word) != word)
    std::erase_if(names, [&](const auto& each) { return stem(each) == stem(word); });
  std::string name = config::closest(word, names);
  const std::string site = config::closest(word, sites);
  if (site.empty() || (!as_site && !name.empty() && site != word)) return name;
  return std::string(site_prefix) + site;
}

}  // namespace

NodeSet::NodeSet(std::string_view text) : entries_(config::split(text, ",")) {
  for (std::string& entry : entries_) {
    if (!names_site(entry)) continue;
    const std::string site(config::trim(std::string_view(entry).substr(site_prefix.size())));
    entry = std::string(site_prefix) + site;
  }
  std::ranges::sort(entries_);
  entries_.erase(std::unique(entries_.begin(), entries_.end()), entries_.end());
}

bool NodeSet::contains(std::string_view node, std::string_view site) const {
  return std::ranges::any_of(
      entries_, [&](const std::string& entry) { return entry_matches(entry, node, site); });
}

bool NodeSet::may_overlap(const NodeSet& other) const {
  return std::ranges::any_of(entries_, [&](const std::string& own) {
    return std::ranges::any_of(other.entries_, [&](const std::string& theirs) {
      return own == theirs || names_site(own) != names_site(theirs);
    });
  });
}

std::string NodeSet::text() const {
  return config::join(entries_);
}

NodeSet read_node_set(config::Settings& keys, const std::string& key) {
  const std::string written = keys.text(key);
  NodeSet set(written);
  if ((set.empty() && !config::trim(written).empty()) || set.entries().size() > most_set_entries) {
    keys.reject(key,
                fmt::format("expected 1 to {} names of nodes or site:NAME, separated by commas",
                            most_set_entries));
    return {};
  }
  for (const std::string& entry : set.entries()) {
    if (const std::string fault = entry_fault(entry); !fault.empty()) keys.reject(key, fault);
  }
  return set;
}

std::string unmatched_entries(const NodeSet& set, const std::vector<LiveNode>& live) {
  std::vector<std::string> parts;
  std::size_t count = 0;
  for (const std::string& entry : set.entries()) {
    const auto matches = [&](const LiveNode& node) {
      return entry_matches(entry, node.name, node.site);
    };
    if (std::ranges::any_of(live, matches) || ++count > most_named_entries) continue;
    parts.push_back(
        names_site(entry)
            ? fmt::format("on site '{}'", config::excerpt(entry.substr(site_prefix.size())))
            : fmt::format("named '{}'", config::excerpt(entry)));
    // A node that the set already has, such as `node1` beside an absent `node2`, is no near miss.
    const std::string meant = probably_meant(entry, live);
    if (!meant.empty() && !std::ranges::binary_search(set.entries(), meant))
      parts.back() += fmt::format(" (did you mean '{}'?)", meant);
  }
  if (count > most_named_entries)
    parts.push_back(fmt::format("one of {} more", count - most_named_entries));
  return parts.empty() ? "" : "no running node is " + config::join(parts, " or ");
}

}  // namespace covey::runtime
