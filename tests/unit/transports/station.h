#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "config/values.h"
#include "transports/layers.h"
#include "transports/sockets.h"

namespace covey::test {

using namespace std::chrono_literals;
using Settings = std::map<std::string, std::string>;

/// Runs the loop until the condition holds.
inline void run_until(Loop& loop, const std::function<bool()>& condition) {
  const TimePoint deadline = loop.now() + 60s;
  while (!condition()) {
    REQUIRE(loop.now() < deadline);
    loop.start_timer(1ms, [&] { loop.stop(); });
    loop.run();
  }
}

inline Endpoint loopback(std::uint16_t port = 0) {
  return *Endpoint::parse("127.0.0.1", port);
}

inline Frame frame(const std::string& text) {
  return {text.substr(0, 3), Bytes(text.substr(std::min<std::size_t>(3, text.size())))};
}

/// Bytes that differ by `seed` and by position.
inline std::string pattern(std::size_t size, std::size_t seed) {
  std::string text = std::to_string(seed) + ":0123456789abcdefghijklmnopqrstuvw";
  while (text.size() < size) text += text;
  return text.substr(0, size);
}

/// A wire, and all that a stack would put around it.
class Station final : public Environment, WireReceiver {
 public:
  Station(Loop& loop, std::string_view transport, Settings settings = {}, std::string group = "g")
      : loop_(loop), cluster_(std::move(group)) {
    self_.id = MemberId{loop.random()};
    const auto types = transport_layers();
    ResolvedLayer layer{
        std::make_shared<LayerType>(*std::ranges::find(types, transport, &LayerType::name)), {}};
    settings.emplace("bind_addr", "127.0.0.1");
    for (const Attribute& row : layer.type->attributes) {
      const bool written = settings.contains(row.name);
      layer.attributes.set(
          row.name,
          written ? config::parse_value(row, settings[row.name]) : config::default_value(row),
          written);
    }
    if (layer.type->validate) layer.type->validate(layer.attributes);
    wire = loop.open_wire(layer, *this, *this);
  }
  ~Station() override { wire.reset(); }

  Endpoint endpoint() const { return wire->info().advertised; }
  void send(const Station& to, const std::string& text) const {
    wire->send(to.endpoint(), to.self().id, frame(text));
  }
  bool got(const std::string& text) const { return std::ranges::count(frames, text) > 0; }
  bool logged(std::string_view text) const { return log_text.find(text) != std::string::npos; }

  /// Sends until it arrives, as a reliable layer would.
  void deliver(const Station& to, const std::string& text) const {
    run_until(loop_, [&] {
      if (!to.got(text)) send(to, text);
      return to.got(text);
    });
  }

  const Member& self() const override { return self_; }
  const std::string& cluster() const override { return cluster_; }
  TimePoint now() const override { return loop_.now(); }
  void log(LogLevel, std::string_view text) override { log_text += fmt::format("{}\n", text); }
  std::uint64_t& counter(std::string_view name) override { return counters_[std::string(name)]; }

  std::unique_ptr<Wire> wire;
  std::vector<std::string> frames;
  Endpoint last_source;
  std::string log_text;
  std::function<void()> on_frame;

 private:
  void receive(Bytes bytes, const Endpoint& source) override {
    frames.emplace_back(bytes.view());
    last_source = source;
    if (on_frame) on_frame();
  }

  // Wires use none of these.
  std::size_t max_payload() const override { return 0; }
  std::uint16_t tag() const override { return 0; }
  void pass_up(Batch&&) override {}
  void pass_down(Batch&&) override {}
  void pass_up(Event&&) override {}
  void pass_down(Event&&) override {}
  TimerId start_timer(Duration, std::function<void()>) override { return {}; }
  void cancel_timer(TimerId) override {}
  std::uint64_t random() override { return 0; }
  void resolve(const HostPort&, std::function<void(std::vector<Endpoint>)>) override {}
  void run_off_loop(std::function<void()>, std::function<void()>) override {}

  Loop& loop_;
  Member self_;
  std::string cluster_;
  std::map<std::string, std::uint64_t> counters_;
};

/// A plain connection, to play a peer that is not Covey.
class RawClient {
 public:
  RawClient(Loop& loop, const Endpoint& server) {
    const Dialer dialer(loop, {}, server, 60s, [&](std::optional<Descriptor> socket, int) {
      socket_ = std::move(socket);
    });
    run_until(loop, [&] { return socket_.has_value(); });
  }

  void write(std::string_view bytes) const {
    ::send(socket_->get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  /// Discards whatever has arrived.
  bool hung_up() const {
    const ssize_t count = recv(socket_->get(), nullptr, 1 << 20, MSG_TRUNC);
    return count == 0 || (count < 0 && errno != EAGAIN);
  }

 private:
  std::optional<Descriptor> socket_;
};

/// A port on which nobody listens, and which the kernel gives to no one else meanwhile.
class ReservedPort {
 public:
  explicit ReservedPort(Loop& loop)
      : socket_(*open_socket(loop, Endpoint::Family::v4, SOCK_STREAM)) {
    const SocketAddress any(loopback(), 0);
    REQUIRE(bind(socket_.get(), any.get(), any.size) == 0);
  }

  Endpoint endpoint() const { return local_endpoint(socket_); }
  std::string text() const { return std::to_string(endpoint().port); }

 private:
  Descriptor socket_;
};

}  // namespace covey::test
