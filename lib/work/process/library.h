#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "process/definition.h"

namespace covey::process {

/// What the instances of one process may call, as one node saw it at one time. Thread-safe.
class Library {
 public:
  using Definition = std::shared_ptr<const ProcessDefinition>;
  struct Contents {
    std::string node;
    std::string site;
    std::string properties_folder;
    bool builds_code = false;  ///< Some version does, for which its callers may make the text.
    std::map<store::VersionId, Definition> versions;
    std::map<std::string, Definition> current;
  };

  /// `caller` is the process as the node's settings give it, if they do.
  Library(std::shared_ptr<const Contents> contents, const ProcessDefinition* caller);

  /// Returns the current version of the process with this name, or else of the one whose file gives
  /// it this name. Throws `Fault` unless there is exactly one.
  const ProcessDefinition& named(const std::string& name) const;
  /// A known version as it runs inline: its steps that have no pins take the caller's.
  Definition version(store::VersionId id) const;
  bool builds_code() const { return contents_->builds_code; }
  /// Whether any version has a `join` for a child of this name.
  bool any_joins(const std::string& child) const;
  /// Reads a key of one of the node's properties files. Throws `Fault` if there is no such file.
  std::string property(const std::string& file, const std::string& key) const;

 private:
  const std::shared_ptr<const Contents> contents_;
  ProcessDefinition pins_;
  mutable std::mutex mutex_;
  mutable std::map<store::VersionId, Definition> pinned_;
};

}  // namespace covey::process
