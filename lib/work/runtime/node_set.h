#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::config {
class Settings;
}

namespace covey::runtime {

/// Nodes as a user names them: `alpha, bravo, site:lon`. Names are compared exactly.
class NodeSet {
 public:
  NodeSet() = default;
  /// Splits the text at its commas, and checks nothing. `read_node_set` is for what users write.
  explicit NodeSet(std::string_view text);

  /// An empty set contains no node. As a setting it means that there is no restriction.
  bool empty() const { return entries_.empty(); }
  /// `site` is empty for a node that has none.
  bool contains(std::string_view node, std::string_view site) const;
  /// Whether the set, as a setting, lets that node run the work.
  bool allows(std::string_view node, std::string_view site) const {
    return empty() || contains(node, site);
  }
  /// False only if no node could be in both sets, whatever its site.
  bool may_overlap(const NodeSet& other) const;
  /// Sorted, and without repeats.
  const std::vector<std::string>& entries() const { return entries_; }
  /// The entries with commas between them, from which the set can be made again.
  std::string text() const;

  bool operator==(const NodeSet&) const = default;

 private:
  std::vector<std::string> entries_;
};

/// Returns an empty set if the key is not written. Faults are recorded in `keys`.
NodeSet read_node_set(config::Settings& keys, const std::string& key);

struct LiveNode {
  std::string name;
  std::string site;
};

/// Names the entries that no live node matches, each with what was probably meant, as in
/// `no running node is named 'Bravo' (did you mean 'bravo'?)`. Empty if there are none.
std::string unmatched_entries(const NodeSet& set, const std::vector<LiveNode>& live);

}  // namespace covey::runtime
