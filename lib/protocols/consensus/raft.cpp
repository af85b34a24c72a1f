#include "consensus/raft.h"

#include <fmt/core.h>

#include "consensus/claims.h"
#include "consensus/server.h"
#include "protocols/control.h"
#include "stack/registry.h"
#include "stack/signals.h"

namespace covey::raft {
namespace {

/// A leaver waits this long at most for its locks to be released. They expire otherwise.
constexpr Duration longest_release = std::chrono::seconds(2);

/// Every member with this layer is a client. One that `members` names is also a server.
class Raft final : public ControlProtocol {
 public:
  Raft(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment), settings_(attributes, environment.self().name) {}

  void start() override {
    peers_.emplace(stack(),
                   [this](MemberId from, wire::Message& message) { receive(from, message); });
    claims_.emplace(env(), *peers_);
    if (!settings_.keeps_log()) return;
    if (settings_.folder.empty()) {
      throw ConfigError(fmt::format("RAFT needs log_dir, as {} is a voter", settings_.name));
    }
    storage_.emplace(env(), stack().host().open_disk(settings_.folder), settings_.name,
                     [this](const std::string& error) { fail(error); });
    env().log(LogLevel::info, "the log is in " + storage_->location());
  }

  void handle_up(Batch&& batch) override {
    if (!peers_->take(batch)) env().pass_up(std::move(batch));
  }

  void notify_up(Event&& event) override {
    if (const auto* change = std::get_if<ViewChange>(&event)) {
      peers_->install(*change);
      claims_->client().view_changed();
      if (serving()) server_->view_changed();
    }
    env().pass_up(std::move(event));
  }

  void notify_down(Event&& event) override {
    if (const auto* call = signal_if<Call>(event)) {
      return call->action(
          {*claims_, serving() ? &server_->node() : nullptr, serving() ? &*storage_ : nullptr});
    }
    if (const auto* setup = signal_if<Setup>(event)) {
      setup_ = *setup;
      return;
    }
    if (const auto* leave = std::get_if<Leave>(&event)) return hold(*leave);
    if (std::holds_alternative<Connect>(event) && storage_ && !start_server()) return;
    env().pass_down(std::move(event));
  }

 private:
  bool serving() const { return server_ && !failed_; }

  bool start_server() {
    const auto report = [this](const std::string& text) {
      setup_.report ? setup_.report("RAFT: " + text) : env().log(LogLevel::error, text);
    };
    try {
      server_.emplace(Context{env(),
                              settings_,
                              *peers_,
                              *storage_,
                              {},
                              [this](const std::string& reason) { fail(reason); },
                              report},
                      std::make_shared<State>(setup_.machine));
    } catch (const ConfigError& error) {
      env().pass_up(builtin_signal(Fatal{error.what(), Fatal::Kind::misconfigured}));
    }
    return server_.has_value();
  }

  void receive(MemberId from, wire::Message& message) {
    if (message.has_answers() || message.has_standing()) claims_->client().receive(from, message);
    if (serving() && !message.has_answers()) server_->receive(from, message);
  }

  /// The server's timers and jobs may still end, but none of its messages leaves any more.
  void fail(const std::string& reason) {
    if (std::exchange(failed_, true)) return;
    peers_->silence();
    env().pass_up(builtin_signal(Fatal{"RAFT: " + reason}));
  }

  void hold(const Leave& leave) {
    leave_ = leave;
    const bool worth_waiting = claims_->client().knows_leader() && !failed_;
    const Duration left = leave.deadline ? *leave.deadline - env().now() : longest_release;
    leave_timer_.start(worth_waiting ? std::min(left, longest_release) : Duration{});
    claims_->after_releases([this] { pass_leave(); });
  }

  void pass_leave() {
    if (leave_) env().pass_down(*std::exchange(leave_, {}));
  }

  const Settings settings_;
  Setup setup_;
  std::optional<Peers> peers_;
  std::optional<Claims> claims_;
  std::optional<Storage> storage_;
  std::optional<Server> server_;
  bool failed_ = false;
  std::optional<Leave> leave_;
  Timer leave_timer_{env(), [this] { pass_leave(); }};
};

}  // namespace

LayerType raft_layer() {
  return {.name = "RAFT",
          .summary = "Consensus among named voters: locks, counters, a map and state machines",
          .rank = Rank::raft,
          .attributes = Settings::table(),
          .create = create_layer<Raft>,
          .validate = [](const Attributes& attributes) { std::ignore = Settings(attributes, ""); }};
}

}  // namespace covey::raft
