#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "process/graph.h"
#include "process/library.h"
#include "process/overrides.h"
#include "store/store.h"

namespace covey::process {

/// The stored versions that a node knows, each joined to the steps of that node's settings.
/// Not thread-safe.
class Versions {
 public:
  using Definition = std::shared_ptr<const ProcessDefinition>;
  /// Why each program that cannot be run here cannot.
  using MissingPrograms = std::map<std::string, std::string>;

  Versions(std::string node, std::string site, std::shared_ptr<const Catalog> catalog);

  /// Takes versions in order of revision, and returns whether one was new. Throws as `graph_of`.
  bool learn(const store::Version& version);
  void set_catalog(std::shared_ptr<const Catalog> catalog);
  /// Names the versions that are later than the node's own, but that no running node gives any
  /// more. Returns whether that is news.
  bool set_abandoned(std::set<store::VersionId> ids);
  /// Names the version that new instances take, for each process where that is not the node's own.
  void set_newer(std::map<std::string, store::VersionId> ids);
  void set_missing_programs(MissingPrograms programs);
  /// The definitions that `find` gives have these queues and weights.
  void set_overrides(Overrides overrides);
  ProcessOverride override_of(const std::string& process) const;

  const std::shared_ptr<const Catalog>& catalog() const { return catalog_; }
  /// The version that the node's settings give, or zero if they lack the process.
  store::VersionId own(const std::string& process) const;
  /// The processes of which the store has a later version than the node's own, or a deployed one.
  std::vector<std::string> superseded() const;
  /// The deployed version of each process that has one.
  std::map<std::string, store::VersionId> deployed() const;
  bool knows(store::VersionId id) const { return known_.contains(id); }
  /// These return null if the version is not known. The id zero stands for the process's first.
  const Graph* graph(const std::string& process, store::VersionId id) const;
  Definition find(const std::string& process, store::VersionId id);
  /// What the instances of this BPML process may call.
  std::shared_ptr<const Library> library(const std::string& process);
  /// The steps of all versions that this node can run, in ascending order.
  const std::vector<StepId>& runnable_steps();
  /// The programs of the steps of all versions, missing or not.
  std::set<std::string> programs() const;

 private:
  struct Known {
    Graph graph;
    std::int64_t number = 0;
    std::int64_t revision = 0;
    store::VersionId id = 0;
    std::shared_ptr<const Flow> flow;
    Definition bound;
  };
  struct Recorded {
    StepDefinition step;
    std::string node;
    std::int64_t revision = 0;
  };
  /// What all versions of one process have shown.
  struct History {
    store::VersionId first = 0;
    std::int64_t last_number = 0;
    store::VersionId deployed = 0;
    bool was_deployed = false;  ///< Every node may then run it, whatever its settings have.
    std::map<std::string, Recorded> steps;
    std::set<std::string> lacked;  ///< The steps that some node has listed, but not had.
  };

  store::VersionId resolve(const std::string& process, store::VersionId id) const;
  ProcessDefinition bind(store::VersionId id, const Known& known) const;
  StepDefinition local_step(const Known& known, const std::string& name) const;
  StepDefinition recorded_step(const Known& known, const std::string& name) const;
  Library::Contents library_contents();
  void unbind();

  const std::string node_;
  const std::string site_;
  std::shared_ptr<const Catalog> catalog_;
  std::map<std::string, store::VersionId> own_;
  MissingPrograms missing_;
  Overrides overrides_;
  std::set<store::VersionId> abandoned_;
  std::map<store::VersionId, Known> known_;
  std::map<std::string, History> histories_;
  std::optional<std::vector<StepId>> runnable_;
  std::map<std::string, store::VersionId> newer_;
  std::shared_ptr<const Library::Contents> contents_;
  std::map<std::string, std::shared_ptr<const Library>> libraries_;
  bool bound_any_ = false;
};

/// Returns what a node with these settings declares. It records the steps of a stored version only
/// while no running node has a later one, so that outdated settings cannot undo a correction.
std::vector<store::Version> versions_to_declare(store::Store& store, const Catalog& catalog,
                                                const std::string& node);

/// Returns the version that a new instance takes: the latest that a running node's settings give,
/// or the deployed one unless they give one that was first stored after its deployment. `own` is
/// the caller's. Returns nothing if that is the one.
std::optional<store::Version> newer_version(store::Store& store, const std::string& process,
                                            store::VersionId own);
/// The same, from a process's versions and declarations as they have been read.
std::optional<store::Version> newer_version(std::vector<store::Version> versions,
                                            const std::vector<store::Declaration>& declarations,
                                            store::VersionId own);

}  // namespace covey::process
