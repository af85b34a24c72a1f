#include "simulated/member.h"

#include <fmt/core.h>

#include <algorithm>

#include "simulated/previous_release.h"
#include "stack/profile.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey::sim {

SimulatedMember::SimulatedMember(Network& network, Promises& promises, Machine machine,
                                 MemberSetup setup, StackIdentity identity)
    : timeline_(network.timeline()),
      promises_(promises),
      machine_(machine),
      self_{.name = identity.name},
      state_delay_(setup.state_delay),
      profile_(setup.profile),
      profile_in_stack_(setup.profile),
      fork_(setup.fork),
      stack_kind_(setup.stack_kind),
      join_only_(setup.connect.join_only),
      most_members_(setup.stack.find(Rank::gms)->attributes.size("max_members")),
      lease_(setup.stack.find(Rank::fd_all)->attributes.duration("timeout")),
      host_(std::make_unique<SimulatedHost>(network, machine)) {
  identity.log = [this](LogLevel level, std::string_view text) { log(level, text); };
  if (setup.previous_release) {
    identity.level = 1;
    act_as_previous_release(setup.stack);
  }
  const bool flushes = has_flush(setup.stack);
  stack_ = std::make_unique<Stack>(*host_, std::move(setup.stack), std::move(identity),
                                   static_cast<Application&>(*this));
  self_ = stack_->self();
  if (profile_ != Profile{}) {
    self_ = with_profile(self_, profile_, 0);
    stack_->send(builtin_signal(profile_));
    log(LogLevel::info, profile_.observer ? "is an observer" : "is not eligible");
  }
  promises_.on_start(self_, setup.stack_kind, setup.previous_release, setup.keeps_state);
  if (flushes) promises_.expect_synchrony(id());
  log(LogLevel::info, setup.previous_release ? "starts, as release 0.1" : "starts");
  if (setup.keeps_state) {
    state_.emplace(id(), [this](const WriteLog& before, const WriteLog& after) {
      log(LogLevel::info, fmt::format("takes over a state of {} writes", after.writes.size()));
      promises_.report(promises_.lead().on_replaced(self_, before, after));
    });
    stack_->send(builtin_signal(KeepState{}));
  }
  stack_->send(setup.connect);
}

void SimulatedMember::log(LogLevel level, std::string_view text) {
  timeline_.note(fmt::format("{} {}", self_.name, text));
  if (level >= LogLevel::warning) warnings_.emplace_back(text);
  if (level == LogLevel::error) promises_.report(fmt::format("{} logged: {}", self_.name, text));
}

std::size_t SimulatedMember::warnings(std::string_view words) const {
  return std::ranges::count_if(
      warnings_, [&](const std::string& text) { return text.find(words) != std::string::npos; });
}

const View& SimulatedMember::view() const {
  static const View none;
  return views_.empty() ? none : *views_.back();
}

void SimulatedMember::soon(std::function<void()> action) {
  if (running()) host_->start_timer({}, std::move(action));
}

void SimulatedMember::send(MemberId destination, std::size_t size, std::size_t count) {
  if (!running() || leaving_) return;
  outbox_[destination].push_back({size, count});
  soon([this] { flush(); });
}

void SimulatedMember::flush() {
  if (views_.empty()) return;
  for (auto& [destination, runs] : outbox_) {
    if (destination != everyone && !view().contains(destination)) runs.clear();
    while (!runs.empty() && !blocked_.contains(destination)) {
      Bytes body = promises_.make_message(id(), destination, runs.front().size);
      if (--runs.front().count == 0) runs.pop_front();
      Batch batch{.destination = destination, .body = std::move(body)};
      fork_.empty() ? stack_->send(std::move(batch))
                    : stack_->send(builtin_signal(ForkBatch{fork_, std::move(batch)}));
    }
  }
}

std::size_t SimulatedMember::unsent() const {
  std::size_t count = 0;
  for (const auto& [destination, runs] : outbox_) {
    for (const Run& run : runs) count += run.count;
  }
  return count;
}

void SimulatedMember::stall(bool stalled) {
  log(LogLevel::info, stalled ? "stops consuming" : "consumes again");
  soon([this, stalled] {
    stack_->send(fork_.empty() ? Event(Pause{stalled}) : builtin_signal(ForkPause{fork_, stalled}));
  });
}

void SimulatedMember::set_profile(const Profile& profile) {
  profile_ = profile;
  soon([this, profile] {
    if (leaving_) return;
    if (profile.resignations > profile_in_stack_.resignations && leading())
      resigned_term_ = leader_status_.term;
    profile_in_stack_ = profile;
    stack_->send(builtin_signal(profile));
    check_lead();
  });
}

void SimulatedMember::set_eligible(bool eligible) {
  log(LogLevel::info, eligible ? "becomes eligible" : "becomes ineligible");
  Profile profile = profile_;
  profile.eligible = eligible;
  set_profile(profile);
}

void SimulatedMember::resign() {
  log(LogLevel::info, "resigns");
  Profile profile = profile_;
  ++profile.resignations;
  set_profile(profile);
}

void SimulatedMember::pause(Duration duration) {
  if (!running() || paused()) return;
  log(LogLevel::info, "is paused");
  host_->pause();
  timeline_.after(duration, nullptr, [this, duration] {
    if (!running()) return;
    if (duration > 2 * lease_ && !views_.empty()) doubts_until_ = timeline_.now() + lease_ / 4;
    log(LogLevel::info, "is resumed");
    host_->resume();
  });
}

void SimulatedMember::signal(Signal value) {
  soon([this, value = std::move(value)] { stack_->send(Event(value)); });
}

void SimulatedMember::leave(const Leave& request) {
  log(LogLevel::info, "leaves");
  if (!leaving_) promises_.on_end(id());
  leaving_ = true;
  check_lead();
  soon([this, request] {
    outbox_.clear();
    stack_->send(request);
  });
}

void SimulatedMember::kill() {
  if (!running()) return;
  log(LogLevel::info, "ends");
  // A leaving member is missing from its last views, so whether the group was free of faults is
  // judged when it begins to leave.
  if (!leaving_) promises_.on_end(id());
  stack_.reset();
  host_.reset();
  check_lead();
}

void SimulatedMember::deliver(Batch&& batch) {
  ++delivered_;
  if (!state_ || batch.destination != everyone) return promises_.on_delivery(self_, batch);
  state_->apply(promises_.on_write(self_, batch));
}

void SimulatedMember::notify(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    check_view(*change->view);
    if (!change->view->transitional.empty())
      log(LogLevel::info, fmt::format("installs view {}", change->view->id.number));
    views_.push_back(change->view);
    promises_.on_view(self_, *change->view);
    if (!outbox_.empty()) soon([this] { flush(); });
  } else if (const auto* flow = std::get_if<Flow>(&event)) {
    if (fork_.empty()) set_flow(*flow);
  } else if (const auto* suspicion = std::get_if<Suspicion>(&event)) {
    suspicions_.push_back(*suspicion);
  } else if (std::holds_alternative<Left>(event)) {
    if (undelivered_bytes_ == 0) promises_.synchrony().on_clean_leave(id());
    timeline_.after({}, nullptr, [this] { kill(); });
  } else if (!handle_fork_signal(event)) {
    handle_signal(event);
  }
}

bool SimulatedMember::handle_fork_signal(const Event& event) {
  if (const auto* arrived = builtin_if<ForkBatch>(event)) {
    arrived->fork == fork_ ? deliver(Batch(arrived->batch))
                           : void(other_forks_[arrived->fork] += arrived->batch.body.size());
    return true;
  }
  const auto* change = builtin_if<ForkFlow>(event);
  if (change != nullptr && change->fork == fork_) set_flow(change->flow);
  return change != nullptr;
}

void SimulatedMember::set_flow(const Flow& flow) {
  if (flow.blocked) return void(blocked_.insert(flow.destination));
  blocked_.erase(flow.destination);
  soon([this] { flush(); });
}

void SimulatedMember::handle_signal(const Event& event) {
  if (const auto* status = builtin_if<LeaderChange>(event)) {
    if (status->term != leader_status_.term) {
      log(LogLevel::info, status->term != 0 ? "leads" : "no longer leads");
    }
    const bool founds_group = views_.empty() && status->view.creator == id();
    if (founds_group) promises_.lead().set_owed(false);
    leader_status_ = *status;
    promises_.on_leader_known(id(), leader_status_.led);
    check_lead();
  } else if (const auto* fatal = builtin_if<Fatal>(event); fatal != nullptr && !leaving_) {
    failure_ = *fatal;
    log(LogLevel::info, "fails: " + fatal->reason);
    leave({timeline_.now()});
  } else if (const auto* undelivered = builtin_if<Undelivered>(event)) {
    if (leaving_) undelivered_bytes_ += undelivered->bytes;
  } else if (state_) {
    const bool fail = builtin_if<StateReceived>(event) != nullptr && state_failures_ > 0;
    const auto answer = state_->handle(event, fail);
    if (answer && fail) --state_failures_;
    const Duration delay = builtin_if<StateWanted>(event) != nullptr ? state_delay_ : Duration{};
    if (answer && running())
      host_->start_timer(delay, [this, answer] { stack_->send(Event(*answer)); });
    promises_.synchrony().on_state(id(), state_->current());
    check_state();
  }
}

void SimulatedMember::check_view(const View& view) {
  if (view.members.size() > most_members_)
    promises_.report(fmt::format("{} installed a view above max_members", self_.name));
  if (join_only_ && views_.empty() && view.members.size() == 1)
    promises_.report(fmt::format("{} is join-only, and founded a group", self_.name));
}

void SimulatedMember::check_state() {
  if (join_only_ && state_->current() && state_->log().founder == id())
    promises_.report(fmt::format("{} is join-only, and went on with an empty state", self_.name));
}

void SimulatedMember::check_lead() {
  if (leading() && timeline_.now() < doubts_until_)
    promises_.report(fmt::format("{} led at once after a long pause", self_.name));
  if (leading() && (profile_in_stack_.observer || !profile_in_stack_.eligible))
    promises_.report(fmt::format("{} leads, though it is not eligible", self_.name));
  if (leading() && leader_status_.term == resigned_term_)
    promises_.report(fmt::format("{} leads in the term that it resigned", self_.name));
  const TimePoint until = leading() ? leader_status_.until : TimePoint{};
  promises_.report(promises_.lead().on_lead(self_, until, timeline_.now()));
}

}  // namespace covey::sim
