#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "covey/agent.h"
#include "covey/audit.h"
#include "covey/controls.h"
#include "covey/deployed_plugins.h"
#include "covey/error.h"
#include "covey/extensions.h"
#include "covey/instances.h"
#include "covey/intake.h"
#include "covey/log.h"
#include "covey/node_status.h"
#include "covey/process_graph.h"

namespace covey {

namespace node {
struct AdminOptions;
}

/// The node cannot do this now, and the same call may work later: a queue is full, the store is
/// unreachable, or the node is starting or stopping. The text says which.
class COVEY_API Unavailable : public Error {
 public:
  using Error::Error;
};

/// A plain value, which the node takes over.
struct NodeOptions {
  std::vector<std::string> config;              ///< Properties files or folders. Later wins.
  std::map<std::string, std::string> settings;  ///< These override the files.
  Extensions extensions;
  LogSink log;
  /// The `covey` program of this release, in which deployed plug-ins are tried before the node
  /// loads them. `PATH` is searched for a bare name.
  std::string tool = "covey";
};

/// Pass these as the `node` to change: this node alone, or every node that it sees.
inline constexpr const char* this_node = "";
inline constexpr const char* all_nodes = "*";

/// One node's answer to `pause_queue` or `configure`. A plain value.
struct Steered {
  std::string node;
  std::string error;     ///< Empty if it made the change.
  bool answered = true;  ///< If not, it may have made the change despite the error.
  bool reached = true;   ///< If not, it was never sent the change, and so has not made it.
};

/// One node of a cluster: its channels, store, scheduler and agents. Every method may be called
/// from any thread, steps included, except that a step must not stop its node or wait for that.
/// A wrong argument is a `ConfigError`. Calls that use the store throw `Unavailable` without it.
class COVEY_API Node {
 public:
  /// Reads and checks the settings, loads plug-ins and opens the store. Joins nothing yet.
  explicit Node(NodeOptions options);
  /// Calls `stop`.
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// Takes the lease on the node's name, recovers its work and joins the cluster. After a crash it
  /// first waits for the old lease to expire. While nodes of the previous release use the store, it
  /// waits for the last to go. Throws `Error` if a live node has the name. Returns early if the
  /// node is drained or stopped.
  void start();
  /// Begins a soft stop: the node takes no more work, finishes its steps and hands off the rest.
  void drain();
  /// Waits until a drain is over or the node has stopped for another cause; false at the timeout.
  /// Throws `Error` if it stopped because another process took its name, or the store was restored.
  bool wait_stopped(Duration timeout = Duration::max());
  /// Cancels the running steps, waits for them to return, and leaves. They are later recovered as
  /// after a crash, so `drain` and `wait_stopped` first for a soft stop.
  void stop();

  const std::string& name() const;
  /// It has started, is not stopping, reaches its store and can start steps. A throttled node is
  /// ready.
  bool ready() const;
  ClusterStatus status() const;
  /// Stops reporting a missing node, on all nodes that share the store. Returns whether it was
  /// missing. Throws `ConfigError` while it may be running.
  bool forget_node(const std::string& name);
  /// The processes that this node defines, and the deployed ones, by name.
  std::vector<ProcessInfo> processes() const;
  /// Returns the stored versions of a process, oldest first. With `memory`, each node numbers them
  /// for itself.
  std::vector<ProcessVersion> versions(const std::string& process);
  /// Reads the files of `NodeOptions::config` again, and takes their `process.*`, `step.*`,
  /// `service.*`, `limit.*`, `intake.*` and `schedule.*` keys with the BPML files. Returns a
  /// warning for each other key that has changed, and for each step that no node can run. If a key
  /// is wrong, it throws `ConfigError` and changes nothing.
  std::vector<std::string> reload();
  /// Stores a version of a process, which all nodes then run and new instances take. It needs a
  /// shared store. Throws `ConfigError`, with `PROCESS:LINE`, if the BPML is wrong.
  Deployed deploy(const Deployment& deployment);
  /// Returns whether the process had a deployed version. Instances that have begun go on.
  bool undeploy(const std::string& process);
  /// Describes a version of a process, by default the one that new instances take.
  ProcessGraph graph(const std::string& process, std::int64_t version = 0);
  /// Describes the instance's version, with its places there.
  std::optional<ProcessGraph> graph(InstanceId id);
  /// Gives the process's new instances this queue and weight, on all nodes within about a second,
  /// and whatever their version. An empty value goes back to the version's. It needs a shared
  /// store.
  void override_process(const std::string& process, const ProcessOverride& values);
  ProcessOverride process_override(const std::string& process);
  /// Every setting in force, as text. Times are milliseconds, and secrets are masked.
  std::map<std::string, std::string> settings() const;
  /// Those that `configure` can change, as they are in force on that node. Throws `Unavailable`
  /// if it does not answer within three seconds.
  std::map<std::string, std::string> tuning(const std::string& node = this_node);
  /// The result is valid as long as the node exists.
  Agents& agents();
  /// The result is valid as long as the node exists.
  Controls& controls();
  Intakes& intakes();
  Schedules& schedules();

  /// Returns once all are stored, with a receipt for each; at most 10,000 to a call. Waits up to
  /// `patience` for room in a full queue or for an absent store, then throws `Unavailable`. Nothing
  /// was stored then, unless the store went away in mid-commit: keys make a repeat safe.
  /// More than `QueueDepth` in one call are taken once the queue is empty. Throws `KeyConflict`.
  std::vector<Receipt> submit(std::vector<Submission> submissions,
                              Duration patience = std::chrono::seconds(30));
  InstanceId submit(const std::string& process, std::string document);
  /// Waits until none of them is waiting or running, or the timeout. Returns them as they then
  /// are, in the order asked, without those that do not exist.
  std::vector<Instance> wait(const std::vector<InstanceId>& ids,
                             Duration timeout = Duration::max());

  /// Returns the matching instances in order of id. With `memory`, a node knows only the instances
  /// that were submitted to it.
  std::vector<Instance> list(const InstanceFilter& filter = {}, const InstancePage& page = {});
  std::optional<Instance> find(InstanceId id);
  /// Takes time in proportion to what it counts.
  std::map<InstanceState, std::int64_t> count(const InstanceFilter& filter = {});
  /// Counts the matching instances, but no further than `most`.
  std::int64_t count_up_to(const InstanceFilter& filter, std::int64_t most);
  std::vector<InstanceEvent> history(InstanceId id);
  /// Returns the instance's latest document, which is its result once it has completed.
  std::optional<Bytes> document(InstanceId id);
  /// Returns `<ProcessData>..</ProcessData>` as it was last saved.
  std::optional<std::string> process_data(InstanceId id);
  /// The document that was submitted.
  std::optional<Bytes> original(InstanceId id);
  /// The document as it was before this event of its history, counted from 0, if that was kept.
  std::optional<Bytes> input(InstanceId id, std::size_t event);
  /// Gives a halted or interrupted instance this document in place of its failed step's input, and
  /// resumes it. Returns false if it is in another state.
  bool correct(InstanceId id, Bytes document);

  // Each of these changes the matching instances whose state allows it, and returns their number.
  /// Halted and interrupted instances run their step again.
  std::size_t resume(const InstanceFilter& filter);
  /// Halted and interrupted instances start again from their original document. So do finished
  /// ones, but only if the filter names their ids or their states.
  std::size_t restart(const InstanceFilter& filter);
  /// Unfinished instances end, and their running steps are cancelled.
  std::size_t terminate(const InstanceFilter& filter);
  /// Halted and interrupted instances are terminated, so that their order keys go on.
  std::size_t skip(const InstanceFilter& filter);
  /// Instances that are not running go to another version of their process, and keep their state.
  /// Finished ones are selected as for `restart`. Throws `ConfigError`, and moves none, if one has
  /// no place there.
  std::size_t move(const InstanceFilter& filter, const MoveTarget& target);

  // A pause is stored, and a change of settings lasts until the steered node stops. `node`
  // is a name, `this_node` or `all_nodes`. Another node that has tokens obeys only if the two have
  // an admin's token in common.
  /// A paused queue starts nothing. What waits in it may move to nodes where it is not paused. The
  /// pause ends by itself after `time`, if that is set.
  std::vector<Steered> pause_queue(int queue, bool paused, const std::string& node = this_node,
                                   std::optional<Duration> time = {});
  /// Changes thread, queue, threshold and `jppf.node.throttling.*` settings. A node applies all of
  /// them or none. Returns within six seconds. For `all_nodes`, missing nodes are listed too.
  std::vector<Steered> configure(const std::map<std::string, std::string>& settings,
                                 const std::string& node = this_node);

  // Deployed plug-ins need a shared store. A name may be given with `.so`, which is dropped.
  /// Stores a plug-in's shared library in place of any of that name, and returns it without its
  /// `nodes`. Those with `node.acceptPlugins=true` then load it. If `sha256` is given, the library
  /// must have that digest.
  DeployedPlugin deploy_plugin(const std::string& name, std::string_view library,
                               const std::string& sha256 = {});
  /// Returns whether such a plug-in was deployed. The nodes drop it within seconds.
  bool remove_plugin(const std::string& name);
  /// Returns the deployed plug-ins by name, each with its state on every running node.
  std::vector<DeployedPlugin> plugins();

  /// Adds the entry to the store's audit log under this node's name, and returns its id. With that
  /// id, a second call sets the outcome. The HTTP API records its callers' changes; a program that
  /// calls the methods above records its own.
  std::int64_t write_audit(AuditEntry entry);
  /// Returns the audit log in order of id. With `memory`, it has this node's latest 10,000 entries.
  std::vector<AuditEntry> audit(const InstancePage& page = {});

 private:
  friend class HttpApi;
  node::AdminOptions admin_options() const;

  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey
