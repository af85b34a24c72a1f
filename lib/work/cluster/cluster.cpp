#include "cluster/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "stack/resolve.h"

namespace covey::cluster {
namespace {

constexpr std::size_t kept_views = 100;
/// A new peer's lease is seen well within this time.
constexpr Duration stranger_patience = std::chrono::seconds(3);
constexpr std::string_view foreign_remedy =
    "Nodes of one cluster need the same store.url (for SQLite, the same file, whatever their "
    "working directories) and cluster.name; a separate cluster needs its own multicastBasePort or "
    "hosts";

std::string other_cluster_warning(const Endpoint& source) {
  return fmt::format(
      "{} sends another cluster's traffic, and is rejected: it has a different store or cluster "
      "name. {}",
      source.empty() ? "a peer" : source.to_string(), foreign_remedy);
}

std::string framed(Topic topic, std::string_view data) {
  std::string frame;
  frame.reserve(data.size() + 1);
  return std::move(frame.append(1, static_cast<char>(topic)).append(data));
}

std::optional<Endpoint> distribution_endpoint(const Member& member) {
  const auto port_text = member.metadata.find(distribution_port_key);
  if (!is_node(member) || port_text == member.metadata.end()) return std::nullopt;
  const std::string& digits = port_text->second;
  std::uint16_t port = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), port);
  return Endpoint::parse(member.metadata.find(distribution_host_key)->second, port);
}

/// Holds one channel's view as it was last passed to the listeners.
struct Told {
  const char* channel;
  std::function<void(const Members&)> Listener::* callback;
  View view{};
  std::map<MemberId, std::string> peers{};
};

std::string stranger_warning(const std::string& name) {
  return fmt::format(
      "node {} is on this cluster's network but renews no lease in this store, so the two share no "
      "work. Either one of them cannot reach the store, or one runs on a copy of it; give a copy "
      "its own identity with: covey store new-identity",
      name);
}

}  // namespace

std::string load_group(const Options& options) {
  return fmt::format("{}/{}/load", options.name, options.identity);
}

std::string distribution_group(const Options& options) {
  return fmt::format("{}/{}/distribution", options.name, options.identity);
}

class Cluster::Impl {
 public:
  explicit Impl(Options given) : options(std::move(given)) {}

  void connect(const std::string& secret) {
    open(secret);
    naming("property_string", [&] { load->connect(); });
    await_own_name();
    introduce(*load->view());
    naming("distribution_property_string", [&] { distribution->connect(); });
    explain_solitude();
  }

  void close() {
    {
      const std::lock_guard lock(mutex);
      closed_ = true;
    }
    changed_.notify_all();
    if (!opened) return;
    distribution->close();
    load->close();
  }

  void throw_failure() const {
    if (!opened) return;
    const auto check = [](const Channel& channel) {
      if (const std::exception_ptr failure = channel.failure()) std::rethrow_exception(failure);
    };
    naming("property_string", [&] { check(*load); });
    naming("distribution_property_string", [&] { check(*distribution); });
  }

  void introduce(const View& load_view) {
    const auto reached = distribution->view();
    for (const Member& member : load_view.members) {
      const auto endpoint = distribution_endpoint(member);
      if (!endpoint || member.id == load->self().id || !is_peer(member)) continue;
      if (!reached || find(*reached, member.name) == nullptr) distribution->introduce(*endpoint);
    }
  }

  void admit(const std::vector<std::string>& holders) {
    {
      const std::lock_guard telling(telling_);
      {
        const std::lock_guard lock(mutex);
        if (!roster.admit(holders, {&load_told_.view, &distribution_told_.view})) return;
      }
      tell(load_told_, false);
      tell(distribution_told_, false);
    }
    if (const auto view = opened ? load->view() : nullptr) introduce(*view);
  }

  void note_strangers(const View& load_view) {
    std::vector<std::string> news;
    {
      const std::lock_guard lock(mutex);
      std::map<MemberId, Stranger> present;
      for (const Member& member : load_view.members) {
        if (!is_node(member) || !member.metadata.contains(holder_key) || roster.is_peer(member))
          continue;
        Stranger& stranger = present[member.id] =
            strangers.try_emplace(member.id, Stranger{member.name, Clock::now()}).first->second;
        if (Clock::now() - stranger.since < stranger_patience) continue;
        if (!std::exchange(stranger.reported, true)) news.push_back(member.name);
      }
      strangers = std::move(present);
    }
    if (!options.log) return;
    for (const std::string& name : news) options.log(LogLevel::warning, stranger_warning(name));
  }

  /// Calls `send` with the node's address.
  template <typename Send>
  Status to_node(const std::string& name, Send send) const {
    if (!opened) return Status::closed;
    const auto view = distribution->view();
    const Member* member = view ? find(*view, name) : nullptr;
    return member == nullptr ? Status::not_member : send(member->id);
  }

  struct Stranger {
    std::string name;
    TimePoint since;
    bool reported = false;
  };

  const Options options;
  std::map<Topic, Listener> listeners;
  std::atomic<bool> opened{false};  ///< Set once both channels exist. They are never reset.
  mutable std::mutex mutex;
  Roster roster{options.holder, options.shared_store};
  std::map<MemberId, Stranger> strangers;  ///< The nodes in the load channel that are no peers.
  std::deque<ViewRecord> views;
  std::optional<Channel> distribution;
  std::optional<Channel> load;

 private:
  template <typename Action>
  static void naming(const char* key, Action action) {
    try {
      action();
    } catch (const ConfigError& error) {
      throw ConfigError(fmt::format("{}: {}", key, error.what()));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", key, error.what()));
    }
  }

  bool is_peer(const Member& member) const {
    const std::lock_guard lock(mutex);
    return roster.is_peer(member);
  }

  const Member* find(const View& view, const std::string& name) const {
    const std::lock_guard lock(mutex);
    return roster.find(view, name);
  }

  void open(const std::string& secret) {
    const std::lock_guard lock(mutex);
    if (closed_) throw Error("the node has stopped");
    ChannelOptions second = channel_options("distribution", secret);
    second.stack = options.distribution_stack;
    second.cluster = distribution_group(options);
    second.on_view = [this](const View& view) { on_view(distribution_told_, view); };
    second.on_message = [this](const Message& message) {
      const Listener* listener = listener_for(message);
      if (listener == nullptr || !listener->on_message) return;
      listener->on_message(message.from.name, message.data.substr(1), message.reply_to);
    };
    naming("distribution_property_string", [&] { distribution.emplace(std::move(second)); });

    ChannelOptions first = channel_options("load", secret);
    first.stack = options.load_stack;
    first.cluster = load_group(options);
    if (const Endpoint& endpoint = distribution->self().endpoint; !endpoint.empty()) {
      first.metadata[distribution_host_key] = endpoint.host();
      first.metadata[distribution_port_key] = std::to_string(endpoint.port);
    }
    first.on_view = [this](const View& view) {
      introduce(view);
      on_view(load_told_, view);
    };
    first.on_message = [this](const Message& message) {
      const Listener* listener = listener_for(message);
      if (listener == nullptr || !listener->on_announcement) return;
      if (message.from.name == options.node) return;
      listener->on_announcement(message.from.name, message.data.substr(1));
    };
    naming("property_string", [&] { load.emplace(std::move(first)); });
    opened = true;
  }

  ChannelOptions channel_options(const char* channel, const std::string& secret) const {
    ChannelOptions result;
    result.name = options.node;
    result.metadata = {
        {distribution_host_key, ""}, {distribution_port_key, ""}, {holder_key, options.holder}};
    result.variables = options.variables;
    if (!secret.empty()) result.variables[default_key_variable] = secret;
    result.on_error = [this](const ErrorReport& error) {
      if (error.fatal && options.on_failure) options.on_failure();
    };
    if (!options.log) return result;
    result.log = [log = options.log, channel](LogLevel level, std::string_view text) {
      log(level, fmt::format("{} channel: {}", channel, text));
    };
    result.on_other_cluster = [log = result.log](const Endpoint& source) {
      log(LogLevel::warning, other_cluster_warning(source));
    };
    return result;
  }

  const Listener* listener_for(const Message& message) const {
    if (message.data.empty() || !is_peer(message.from)) return nullptr;
    const auto found = listeners.find(static_cast<Topic>(message.data.front()));
    return found == listeners.end() ? nullptr : &found->second;
  }

  void on_view(Told& told, const View& view) {
    const std::lock_guard telling(telling_);
    told.view = view;
    tell(told, true);
  }

  /// Tells the listeners of the peers in a channel's view, if the view is new or a peer was added.
  void tell(Told& told, bool new_view) {
    ViewRecord entry{std::chrono::floor<WallTime::duration>(std::chrono::system_clock::now()),
                     told.channel, told.view.id.number};
    Members members;
    std::unique_lock lock(mutex);
    std::map<MemberId, std::string> peers;
    for (const Member& member : told.view.members) {
      if (!roster.is_peer(member)) continue;
      peers[member.id] = member.name;
      if (told.peers.erase(member.id) == 0) entry.joined.push_back(member.name);
    }
    for (const auto& [member, reason] : told.view.departed) {
      if (!told.peers.contains(member.id)) continue;
      members.departed.push_back(member.name);
      entry.departed[member.name] = to_string(reason);
    }
    told.peers = std::move(peers);
    if (!new_view && entry.joined.empty()) return;
    entry.members = members.names = roster.names(told.view);
    if (views.size() == kept_views) views.pop_front();
    views.push_back(std::move(entry));
    changed_.notify_all();
    lock.unlock();
    for (const auto& [topic, listener] : listeners) {
      if (listener.*told.callback) (listener.*told.callback)(members);
    }
  }

  /// Logs a hint if this node is alone. Without multicast, a node that the others reject may hear
  /// nothing at all from them.
  void explain_solitude() const {
    if (!options.log || load->view()->members.size() > 1) return;
    for (const auto& [name, count] : load->counters()) {
      if (name == "UDP.foreign_frames" || (name.ends_with(".foreign_frames") && count > 0)) return;
    }
    options.log(LogLevel::info,
                "no other node has answered. If some are running, check that this one has their "
                "store.url and cluster.name: they reject a node with a different store");
  }

  void await_own_name() {
    if (options.namesake_patience == Duration::zero()) return;
    const auto alone = [&] {
      const auto view = load->view();
      return closed_ || std::ranges::count(view->members, options.node, &Member::name) <= 1;
    };
    std::unique_lock lock(mutex);
    if (changed_.wait_for(lock, options.namesake_patience, alone)) return;
    throw Error(fmt::format("another running node is named {}; give each node its own node.name",
                            options.node));
  }

  std::mutex telling_;  ///< Keeps views in order. Taken before `mutex`.
  Told load_told_{"load", &Listener::on_load_view};
  Told distribution_told_{"distribution", &Listener::on_view};
  std::condition_variable changed_;
  bool closed_ = false;
};

Cluster::Cluster(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Cluster::~Cluster() {
  close();
}

void Cluster::listen(Topic topic, Listener listener) {
  impl_->listeners[topic] = std::move(listener);
}

void Cluster::connect(const std::string& secret) {
  impl_->connect(secret);
}

void Cluster::admit(const std::vector<std::string>& holders) {
  impl_->admit(holders);
}

void Cluster::close() {
  impl_->close();
}

void Cluster::throw_failure() const {
  impl_->throw_failure();
}

const std::string& Cluster::node() const {
  return impl_->options.node;
}

std::vector<std::string> Cluster::members() const {
  const auto view = impl_->opened ? impl_->distribution->view() : nullptr;
  const std::lock_guard lock(impl_->mutex);
  return view ? impl_->roster.names(*view) : std::vector<std::string>();
}

std::vector<std::string> Cluster::previous_release_nodes() const {
  std::vector<std::string> names;
  const auto view = impl_->opened ? impl_->load->view() : nullptr;
  if (!view) return names;
  for (const Member& member : view->members) {
    if (is_node(member) && !member.metadata.contains(holder_key)) names.push_back(member.name);
  }
  return names;
}

Status Cluster::announce(Topic topic, std::string_view data) {
  if (!impl_->opened) return Status::closed;
  return impl_->load->multicast(framed(topic, data), {.timeout = {}, .no_loopback = true});
}

Status Cluster::send(Topic topic, const std::string& to, std::string_view data, Duration timeout) {
  return impl_->to_node(to, [&](MemberId id) {
    return impl_->distribution->send(id, framed(topic, data), {.timeout = timeout});
  });
}

Reply Cluster::request(Topic topic, const std::string& to, std::string_view data,
                       Duration timeout) {
  Reply reply;
  reply.status = impl_->to_node(to, [&](MemberId id) {
    reply = impl_->distribution->request(id, framed(topic, data), timeout);
    return reply.status;
  });
  return reply;
}

Status Cluster::request(Topic topic, const std::string& to, std::string_view data, Duration timeout,
                        std::function<void(Reply)> done) {
  return impl_->to_node(to, [&](MemberId id) {
    return impl_->distribution->request(id, framed(topic, data), timeout, std::move(done));
  });
}

Status Cluster::reply(const ReplyTo& to, std::string_view data) {
  return impl_->opened ? impl_->distribution->reply(to, data) : Status::closed;
}

void Cluster::describe(ClusterStatus& status) const {
  if (!impl_->opened) return;
  std::uint64_t foreign = 0;
  const auto add = [&](const char* prefix, const Channel& channel) {
    for (const auto& [name, value] : channel.counters()) {
      status.counters[prefix + name] = value;
      if (name.ends_with(".foreign_frames")) foreign += value;
    }
  };
  add("load.", *impl_->load);
  add("distribution.", *impl_->distribution);
  if (foreign > 0) {
    status.warnings.push_back(
        fmt::format("another cluster's traffic has reached this node. {}", foreign_remedy));
  }
  const std::lock_guard lock(impl_->mutex);
  for (const auto& [id, stranger] : impl_->strangers) {
    if (stranger.reported) status.warnings.push_back(stranger_warning(stranger.name));
  }
  status.views.assign(impl_->views.begin(), impl_->views.end());
}

void Cluster::maintain() {
  const auto view = impl_->opened ? impl_->load->view() : nullptr;
  if (!view) return;
  impl_->introduce(*view);
  impl_->note_strangers(*view);
}

}  // namespace covey::cluster
