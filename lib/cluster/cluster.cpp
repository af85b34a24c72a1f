#include "cluster/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

namespace covey::cluster {
namespace {

constexpr std::size_t kept_views = 100;
constexpr std::string_view foreign_mark = "another cluster's traffic";
constexpr std::string_view foreign_remedy =
    "Nodes of one cluster need the same store.url (for SQLite, the same file, whatever their "
    "working directories) and cluster.name; a separate cluster needs its own multicastBasePort or "
    "hosts";

/// The transport cannot know what makes a cluster foreign to a node, so its advice is replaced.
std::string explained(std::string_view text) {
  const std::size_t at = text.find(foreign_mark);
  if (at == std::string_view::npos) return std::string(text);
  return fmt::format("{}, and is rejected: it has a different store or cluster name. {}",
                     text.substr(0, at + foreign_mark.size()), foreign_remedy);
}

std::string framed(Topic topic, std::string_view data) {
  std::string frame;
  frame.reserve(data.size() + 1);
  return std::move(frame.append(1, static_cast<char>(topic)).append(data));
}

bool is_node(const Member& member) {
  return member.site.empty() && member.metadata.contains(distribution_host_key);
}

std::optional<Endpoint> distribution_endpoint(const Member& member) {
  const auto port_text = member.metadata.find(distribution_port_key);
  if (!is_node(member) || port_text == member.metadata.end()) return std::nullopt;
  const std::string& digits = port_text->second;
  std::uint16_t port = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), port);
  return Endpoint::parse(member.metadata.find(distribution_host_key)->second, port);
}

/// Of two members with one name, the younger is the node and the older what is left of its last
/// run.
const Member* find_node(const View& view, const std::string& name) {
  const auto found = std::find_if(view.members.rbegin(), view.members.rend(),
                                  [&](const Member& m) { return m.name == name && is_node(m); });
  return found == view.members.rend() ? nullptr : &*found;
}

Members members_of(const View& view) {
  Members members;
  for (const Member& member : view.members) {
    if (find_node(view, member.name) == &member) members.names.push_back(member.name);
  }
  for (const Departure& departure : view.departed) {
    if (is_node(departure.member)) members.departed.push_back(departure.member.name);
  }
  return members;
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

  void connect() {
    open();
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
      if (!endpoint || member.id == load->self().id) continue;
      if (!reached || find_node(*reached, member.name) == nullptr) {
        distribution->introduce(*endpoint);
      }
    }
  }

  /// Calls `send` with the node's address.
  template <typename Send>
  Status to_node(const std::string& name, Send send) const {
    if (!opened) return Status::closed;
    const auto view = distribution->view();
    const Member* member = view ? find_node(*view, name) : nullptr;
    return member == nullptr ? Status::not_member : send(member->id);
  }

  const Options options;
  std::map<Topic, Listener> listeners;
  std::atomic<bool> opened{false};  ///< Both channels exist, and stay until this does not.
  mutable std::mutex mutex;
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

  void open() {
    const std::lock_guard lock(mutex);
    if (closed_) throw Error("the node has stopped");
    ChannelOptions second = channel_options("distribution");
    second.stack = options.distribution_stack;
    second.cluster = distribution_group(options);
    second.on_view = [this](const View& view) {
      on_view("distribution", view, &Listener::on_view);
    };
    second.on_message = [this](const Message& message) {
      const Listener* listener = listener_for(message);
      if (listener == nullptr || !listener->on_message) return;
      listener->on_message(message.from.name, message.data.substr(1), message.reply_to);
    };
    naming("distribution_property_string", [&] { distribution.emplace(std::move(second)); });

    ChannelOptions first = channel_options("load");
    first.stack = options.load_stack;
    first.cluster = load_group(options);
    if (const Endpoint& endpoint = distribution->self().endpoint; !endpoint.empty()) {
      first.metadata[distribution_host_key] = endpoint.host();
      first.metadata[distribution_port_key] = std::to_string(endpoint.port);
    }
    first.on_view = [this](const View& view) {
      introduce(view);
      on_view("load", view, &Listener::on_load_view);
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

  ChannelOptions channel_options(const char* channel) const {
    ChannelOptions result;
    result.name = options.node;
    result.metadata = {{distribution_host_key, ""}, {distribution_port_key, ""}};
    result.variables = options.variables;
    result.on_error = [this](const ErrorReport& error) {
      if (error.fatal && options.on_failure) options.on_failure();
    };
    if (!options.log) return result;
    result.log = [log = options.log, channel](LogLevel level, std::string_view text) {
      log(level, fmt::format("{} channel: {}", channel, explained(text)));
    };
    return result;
  }

  const Listener* listener_for(const Message& message) const {
    if (message.data.empty() || !is_node(message.from)) return nullptr;
    const auto found = listeners.find(static_cast<Topic>(message.data.front()));
    return found == listeners.end() ? nullptr : &found->second;
  }

  void on_view(const char* channel, const View& view,
               std::function<void(const Members&)> Listener::* callback) {
    const Members members = members_of(view);
    record(channel, view, members);
    for (const auto& [topic, listener] : listeners) {
      if (listener.*callback) (listener.*callback)(members);
    }
  }

  void record(const char* channel, const View& view, const Members& members) {
    ViewRecord entry{std::chrono::floor<WallTime::duration>(std::chrono::system_clock::now()),
                     channel, view.id.number, members.names};
    for (const MemberId id : view.joined) {
      if (is_node(*view.find(id))) entry.joined.push_back(view.find(id)->name);
    }
    for (const auto& [member, reason] : view.departed) {
      if (is_node(member)) entry.departed[member.name] = to_string(reason);
    }
    const std::lock_guard lock(mutex);
    if (views.size() == kept_views) views.pop_front();
    views.push_back(std::move(entry));
    changed_.notify_all();
  }

  /// Without multicast, a node that the others reject may hear nothing at all from them.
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

void Cluster::connect() {
  impl_->connect();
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
  return view ? members_of(*view).names : std::vector<std::string>();
}

std::pair<Endpoint, Endpoint> Cluster::endpoints() const {
  return {impl_->load->self().endpoint, impl_->distribution->self().endpoint};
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

Status Cluster::multicast(Topic topic, std::string_view data, Duration timeout) {
  if (!impl_->opened) return Status::closed;
  return impl_->distribution->multicast(framed(topic, data),
                                        {.timeout = timeout, .no_loopback = true});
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
  status.views.assign(impl_->views.begin(), impl_->views.end());
}

void Cluster::maintain() {
  if (const auto view = impl_->opened ? impl_->load->view() : nullptr) impl_->introduce(*view);
}

}  // namespace covey::cluster
