#include "protocols/failure/socket_watch.h"

namespace covey {
namespace {

/// A dying process may still accept a connection or two before its listener closes.
constexpr int prompt_reconnects = 3;
constexpr Duration reconnect_pause = std::chrono::seconds(1);
constexpr int prompt_claims = 10;
constexpr Duration claim_pause = std::chrono::milliseconds(100);

}  // namespace

SocketWatch::SocketWatch(StackEnvironment& environment, const Endpoint& port, bool just_heard,
                         Handlers handlers)
    : environment_(environment),
      port_(port),
      handlers_(std::move(handlers)),
      evidence_(just_heard ? Evidence::was_alive : Evidence::none) {
  connect();
}

void SocketWatch::connect() {
  token_ = handlers_.claim ? environment_.random() | 1 : 0;
  const auto report = [&environment = environment_,
                       alive = std::weak_ptr(alive_)](WatchEvent event) {
    environment.enter([alive, event] {
      if (const auto watch = alive.lock()) (*watch)->on_event(event);
    });
  };
  socket_ = environment_.host().watch(environment_.wire().bound, port_, token_, report);
}

void SocketWatch::on_event(WatchEvent event) {
  claim_timer_.stop();
  if (event == WatchEvent::connected) {
    evidence_ = Evidence::was_connected;
    claims_ = 0;
    if (handlers_.claim) claim();
    return;
  }
  if (event == WatchEvent::closed && reconnects_++ < prompt_reconnects) return connect();
  const Evidence evidence = std::exchange(evidence_, Evidence::none);
  reconnects_ = 0;
  reconnect_timer_.start(reconnect_pause);
  if (event != WatchEvent::refused) return;
  // A port that was never open may be behind a firewall, so it justifies one suspicion and no more.
  if (!std::exchange(reported_, true) || evidence != Evidence::none) handlers_.lost(evidence);
}

void SocketWatch::claim() {
  handlers_.claim(token_);
  claim_timer_.start(++claims_ < prompt_claims ? claim_pause : reconnect_pause);
  // The member confirmed an earlier connection but not this one, so another process may have taken
  // over its port.
  if (claims_ == prompt_claims && std::exchange(was_confirmed_, false)) {
    handlers_.lost(Evidence::none);
  }
}

void SocketWatch::confirm(std::uint64_t token) {
  if (token != token_) return;
  claim_timer_.stop();
  was_confirmed_ = true;
  reconnects_ = 0;
}

}  // namespace covey
