#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "covey/channel.h"

namespace covey::test {

using namespace std::chrono_literals;

/// Only a failing test waits this long.
inline constexpr Duration patience = 60s;

inline bool eventually(const std::function<bool()>& condition) {
  for (const TimePoint deadline = Clock::now() + patience; !condition();) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

/// What callbacks have reported, for the test's thread to read.
template <typename T>
class Journal {
 public:
  void add(T entry) {
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
  }
  std::vector<T> now() const {
    const std::lock_guard lock(mutex_);
    return entries_;
  }
  std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }
  /// All, once there are at least so many.
  std::vector<T> await(std::size_t count) const {
    REQUIRE(eventually([&] { return size() >= count; }));
    return now();
  }

 private:
  mutable std::mutex mutex_;
  std::vector<T> entries_;
};

/// Holds callbacks up until it is opened.
class Gate {
 public:
  void pass() {
    reached = true;
    std::unique_lock lock(mutex_);
    opened_.wait_for(lock, 2 * patience, [&] { return open_; });
  }
  void open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    opened_.notify_all();
  }

  std::atomic<bool> reached = false;

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  bool open_ = false;
};

using Texts = std::vector<std::string>;

struct Peer {
  MemberId id() const { return channel->self().id; }
  Channel* operator->() { return &*channel; }

  Journal<std::string> messages;
  Journal<View> views;
  Journal<std::string> errors;
  std::optional<Channel> channel;
};

/// Runs after the message has been noted in `messages`.
using Handler = std::function<void(Peer&, const Message&)>;

/// A founder does not wait for others, and a joiner never gives up on the founder. So the order of
/// members is that of their starts, however busy the machine is.
inline std::string loopback_stack(bool founder, const std::string& layers = {}) {
  return "SHARED_LOOPBACK:PING:FD_ALL(timeout=120s;interval=200ms):GMS(view_bundling=false;"
         "leave_timeout=30s;join_timeout=" +
         std::string(founder ? "10ms)" : "30s)") + layers;
}

/// Channels of one cluster in this process.
class Peers {
 public:
  explicit Peers(std::string layers = {}) : layers_(std::move(layers)) {}
  ~Peers() {
    for (Peer& peer : peers_) peer.channel.reset();
  }

  const std::string& cluster() const { return cluster_; }

  /// Returns once every open channel has the new member in its view.
  Peer& join(ChannelOptions options = {}, Handler handler = {}) {
    Peer& peer = peers_.emplace_back();
    options.stack = loopback_stack(peers_.size() == 1, layers_);
    options.cluster = cluster_;
    options.name = "m" + std::to_string(peers_.size());
    options.on_view = [&peer](const View& view) { peer.views.add(view); };
    options.on_message = [&peer, handler = std::move(handler)](const Message& message) {
      peer.messages.add(std::string(message.data));
      if (handler) handler(peer, message);
    };
    options.log = [&peer](LogLevel level, std::string_view text) {
      if (level == LogLevel::error) peer.errors.add(std::string(text));
    };
    peer.channel.emplace(std::move(options)).connect(patience);
    REQUIRE(eventually([&] {
      return std::ranges::all_of(peers_, [&](Peer& other) {
        return !other.channel || other->view()->contains(peer.id());
      });
    }));
    return peer;
  }

 private:
  static inline int clusters_ = 0;

  std::string layers_;
  std::string cluster_ = "test" + std::to_string(++clusters_);
  std::deque<Peer> peers_;
};

inline void answer_with_name(Peer& peer, const Message& message) {
  peer->reply(message.reply_to, peer->self().name);
}

inline bool mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

}  // namespace covey::test

template <>
struct doctest::StringMaker<covey::Status> {
  static String convert(covey::Status status) { return std::string(to_string(status)).c_str(); }
};
