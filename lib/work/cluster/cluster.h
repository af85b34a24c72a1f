#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/roster.h"
#include "covey/channel.h"
#include "covey/node_status.h"
#include "runtime/host.h"

namespace covey::cluster {

using runtime::Topic;

/// Callbacks must not block. They run on their channel's delivery thread, which all topics share; a
/// view callback may also run on the thread that calls `admit`. They are told only about peers.
/// `data` is valid only during the call.
struct Listener {
  std::function<void(const Members&)> on_load_view;
  std::function<void(const std::string& from, std::string_view data)> on_announcement;
  /// The distribution channel's view, and its messages and requests.
  std::function<void(const Members&)> on_view;
  std::function<void(const std::string& from, std::string_view data, const ReplyTo&)> on_message;
};

struct Options {
  std::string node;
  std::string name = "covey";
  std::string identity;  ///< The store's identity. Nodes meet only if this and `name` are equal.
  std::string holder;    ///< The name under which this node holds its lease.
  bool shared_store = true;
  std::string load_stack;
  std::string distribution_stack;
  std::map<std::string, std::string> variables;
  /// If set, `connect` fails unless an older member of this name leaves within this time.
  Duration namesake_patience{};
  LogSink log;
  /// Called on a channel's thread when that channel has failed, and so will carry nothing more.
  std::function<void()> on_failure;
};

/// The names of the two channels' groups.
std::string load_group(const Options& options);
std::string distribution_group(const Options& options);

/// A node's load channel and distribution channel, addressed by node name. The second finds its
/// peers through the first. Thread-safe, except where a method says otherwise.
class Cluster {
 public:
  /// Opens no socket. Until `connect`, sends give `closed`.
  explicit Cluster(Options options);
  ~Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// Only before `connect`.
  void listen(Topic topic, Listener listener);
  /// Binds and joins. If `secret` is set, it encrypts each channel whose stack has no key of its
  /// own. Throws `ConfigError` or `Error`, naming the channel.
  void connect(const std::string& secret);
  /// Accepts the nodes of these lease holders as peers. They renew their leases in this store.
  void admit(const std::vector<std::string>& holders);
  /// Wakes all waiting calls. No callback runs after it returns.
  void close();
  /// Throws the cause if one of the channels has failed.
  void throw_failure() const;

  const std::string& node() const;
  /// The distribution channel's members, oldest first. Empty before `connect`.
  std::vector<std::string> members() const;

  /// The nodes of release 0.1 in the load channel's view.
  std::vector<std::string> previous_release_nodes() const;

  /// Sends to all other nodes on the load channel. Never waits.
  Status announce(Topic topic, std::string_view data);
  /// The rest use the distribution channel, and behave as `Channel`'s methods do. `to` may be this
  /// node. A timeout of zero never waits for room.
  Status send(Topic topic, const std::string& to, std::string_view data, Duration timeout = {});
  Reply request(Topic topic, const std::string& to, std::string_view data, Duration timeout);
  Status request(Topic topic, const std::string& to, std::string_view data, Duration timeout,
                 std::function<void(Reply)> done);
  Status reply(const ReplyTo& to, std::string_view data);

  /// Adds the views, the channels' counters, and warnings about nodes of other clusters.
  void describe(ClusterStatus& status) const;
  /// Call about once a second. Introduces the peers that the distribution channel lacks, and logs
  /// the nodes that are no peers.
  void maintain();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey::cluster
