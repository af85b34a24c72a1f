#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cluster/store_link.h"
#include "covey/node.h"
#include "node/agent_control.h"
#include "node/cluster_controls.h"
#include "node/configuration.h"
#include "node/deployer.h"
#include "node/instances.h"
#include "node/intake_control.h"
#include "node/missing_nodes.h"
#include "node/pauses.h"
#include "node/plugins/plugin_follower.h"
#include "node/reloader.h"
#include "node/steering.h"
#include "node/submitter.h"
#include "node/tuner.h"

namespace covey {

/// Owns the parts of a node, and takes them through its start, drain and stop. It is hidden, as a
/// nested class would otherwise be exported with `Node`.
class [[gnu::visibility("hidden")]] Node::Impl {
 public:
  Impl(NodeOptions& options, config::Settings& keys);
  ~Impl() { stop(); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void start();
  void drain();
  bool wait_stopped(TimePoint deadline);
  void stop();
  ClusterStatus status();

  const LogSink log;
  Extensions extensions;
  node::Configuration configuration;
  node::LiveTokens tokens;
  const std::string holder =
      runtime::holder_name(configuration.cluster.node, store::random_identity());
  cluster::StoreLink store_link;
  store::ClusterMemory* memory = nullptr;  ///< The store's backend, if it is of this kind.
  store::Store store;
  cluster::Cluster cluster;
  node::EventLoop loop;
  node::StoredVersions versions;
  node::Submitter submitter;
  node::Instances instances;
  node::ClusterControls controls;
  node::Deployer deployer;
  node::Tuner tuner;
  node::Reloader reloader;
  node::PluginFollower plugins;
  node::Pauses pauses;
  node::Steering steering;
  node::MissingNodes missing;
  node::AgentControl agents;
  node::IntakeControl sources;

 private:
  static constexpr Duration upkeep_interval = std::chrono::seconds(1);

  store::Store open_store();
  cluster::Options cluster_options();
  node::StateMachines::Options machine_options();
  void join();
  /// Waits until no node of the previous release is in the view. With memory stores there are no
  /// shared leases that would show such nodes.
  void stand_by();
  void check_store();
  std::string await_channel_key();
  /// Looks after the channels, the tokens and the idle connections, and leaves the cluster once the
  /// scheduler has ended.
  void maintain();
  void obey(const node::Order& order);
  void throw_failure();
  void set(bool& flag);
  bool is(const bool& flag);

  template <typename Condition>
  bool await(Condition condition) {
    std::unique_lock lock(state_mutex_);
    return changed_.wait_for(lock, upkeep_interval, condition);
  }

  std::atomic<bool> started_{false};
  std::mutex stop_mutex_;
  std::mutex state_mutex_;
  std::condition_variable changed_;
  std::vector<std::string> store_warnings_;
  bool draining_ = false;
  bool stopping_ = false;
  bool ended_ = false;  ///< Set once the event loop has ended.
  bool left_ = false;
  std::thread maintainer_;
};

}  // namespace covey
