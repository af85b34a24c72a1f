#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "process/versions.h"
#include "runtime/lease_keeper.h"
#include "scheduler/queues/local_instance.h"

namespace covey::scheduler {

/// Stores the versions that this node's settings give, and reads those of the other nodes.
class Definitions {
 public:
  /// `changed` is called whenever `versions` may give other definitions than before.
  Definitions(const Settings& settings, Catalog catalog, const runtime::LeaseKeeper& lease,
              Host& host, runtime::Action changed);

  /// Call this often once the node has its lease.
  void advance();
  /// The catalog comes into force once its versions are stored.
  void reload(Catalog catalog) { proposed_ = std::make_shared<const Catalog>(std::move(catalog)); }
  /// Whether the store has the versions of the latest catalog.
  bool declared() const { return !proposed_; }
  /// Why the last declaration failed, or empty.
  const std::string& trouble() const { return trouble_; }

  /// If a version that the row needs is not known yet, this asks the store.
  Binding bind(const store::Instance& row);
  /// Asks the store for the version, unless it is known.
  void want(store::VersionId id);
  void learn(const store::Version& version);
  /// Whether the store has been asked for every version that `bind` has missed.
  bool idle() const { return wanted_.empty(); }
  /// Names the processes whose new instances take another version than this node's settings give.
  const std::vector<std::string>& warnings() const { return warnings_; }

  process::Versions versions;

 private:
  struct Reading {
    std::vector<store::Version> versions;
    std::vector<std::string> warnings;
    std::set<store::VersionId> abandoned;
    std::map<std::string, store::VersionId> newer;
  };

  void declare();
  void read();
  /// Finds out which version new instances of a superseded process take.
  static void compare(store::Store& store, const ProcessDefinition& process,
                      const std::string& node, Reading& reading);
  /// Returns whether one of them was new.
  bool learn_all(const std::vector<store::Version>& read);

  const Settings& settings_;
  const runtime::LeaseKeeper& lease_;
  Host& host_;
  const runtime::Action changed_;
  std::shared_ptr<const Catalog> proposed_;
  std::int64_t declared_token_ = 0;  ///< The lease's token at the last declaration.
  std::int64_t revision_ = 0;
  std::set<store::VersionId> wanted_;
  bool busy_ = false;
  TimePoint next_declaration_;
  TimePoint next_read_;
  TimePoint last_read_;
  std::string trouble_;
  std::vector<std::string> warnings_;
};

}  // namespace covey::scheduler
