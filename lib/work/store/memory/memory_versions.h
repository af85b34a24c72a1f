#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/lease.h"
#include "store/versions.h"

namespace covey::store {

/// A memory store's versions and declarations. `Store` states each call's contract. Not
/// thread-safe.
class MemoryVersions {
 public:
  void declare(const std::string& node, const std::string& holder,
               const std::vector<Version>& versions);
  void deploy(const std::string& node, const Version& version);
  std::vector<Version> versions(const VersionFilter& filter) const;
  std::vector<Declaration> declarations(const std::string& process,
                                        const std::vector<Lease>& leases) const;

 private:
  struct Declared {
    std::string holder;
    std::map<std::string, VersionId> by_process;
  };

  void write(const std::string& node, const Version& version);

  std::map<VersionId, Version> versions_;
  std::map<std::string, VersionId> deployed_;
  std::map<std::string, std::int64_t> last_number_;
  std::int64_t revision_ = 0;
  std::map<std::string, Declared> declared_;  ///< By node.
};

}  // namespace covey::store
