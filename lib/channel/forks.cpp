#include "channel/forks.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "channel/fork_engine.h"
#include "config/text.h"

namespace covey {

void Forks::start(const ResolvedStack& stack) {
  const ResolvedLayer* relay = stack.find(Rank::relay);
  if (relay != nullptr && relay->attributes.boolean("relay_multicasts")) {
    refusal_ = "a fork stays within its site, so it needs RELAY2(relay_multicasts=false)";
  }
  if (stack.find(Rank::fork) == nullptr) refusal_ = "a fork needs FORK in the channel's stack";
}

void Forks::add(const std::shared_ptr<ForkEngine>& fork) {
  if (!refusal_.empty()) throw ConfigError(refusal_);
  const std::lock_guard lock(mutex_);
  if (stopped_) throw Error("the channel is closed");
  if (open_.contains(fork->name())) {
    throw Error(fmt::format("the fork {} is open already", config::excerpt(fork->name())));
  }
  if (open_.size() == limits::forks) {
    throw Error(fmt::format("the channel has its limit of {} forks open", limits::forks));
  }
  fork->set_quorate(quorate_);
  if (view_) fork->start_in(view_);
  if (const auto left = blocked_.find(fork->name()); left != blocked_.end()) {
    for (const auto& [destination, bytes] : left->second)
      fork->outboxes().inherit(destination, bytes);
  }
  open_.emplace(fork->name(), fork);
}

void Forks::remove(const std::shared_ptr<ForkEngine>& fork) {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(fork->name());
  if (found == open_.end() || found->second != fork) return;
  if (const auto left = blocked_.find(fork->name()); left != blocked_.end()) {
    for (auto& [destination, bytes] : left->second) bytes = fork->outboxes().queued(destination);
  }
  // Under the lock, so that this comes before the channel's leaving, and before the first message
  // of the next fork with this name.
  loop_.post([this] { send_last_messages(); });
  closing_.push_back(fork);
  open_.erase(found);
}

/// Takes one fork, for which `remove` has posted one call.
void Forks::send_last_messages() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ForkEngine> fork = std::move(closing_.front());
  closing_.pop_front();
  lock.unlock();
  fork->send_last_messages();
}

void Forks::clear() {
  std::unique_lock lock(mutex_);
  const auto open = std::exchange(open_, {});
  const auto closing = std::exchange(closing_, {});
  lock.unlock();
}

void Forks::stop_sending() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  for (const auto& [name, fork] : open_) fork->outboxes().close();
}

void Forks::close_all() {
  for (const auto& fork : all()) fork->begin_close();
}

void Forks::admit(const std::shared_ptr<const View>& view) {
  const std::lock_guard lock(mutex_);
  view_ = view;
  for (const auto& [name, fork] : open_) fork->admit(view);
}

void Forks::announce(const std::shared_ptr<const View>& view) {
  for (const auto& fork : all()) fork->announce(view);
}

void Forks::set_quorate(bool quorate) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(quorate_, quorate) == quorate) return;
  for (const auto& [name, fork] : open_) fork->set_quorate(quorate);
}

void Forks::fail_all(const std::shared_ptr<const View>& view, const ErrorReport& cause) {
  for (const auto& fork : all()) fork->fail(view, cause);
}

bool Forks::handle(const Event& event) {
  if (const auto* arrived = builtin_if<ForkBatch>(event)) {
    const auto fork = find(arrived->fork);
    fork ? fork->deliver(Batch(arrived->batch)) : decline(*arrived);
  } else if (const auto* change = builtin_if<ForkFlow>(event)) {
    set_flow(*change);
  } else {
    return false;
  }
  return true;
}

void Forks::set_flow(const ForkFlow& change) {
  const auto [destination, blocked] = change.flow;
  std::unique_lock lock(mutex_);
  auto& destinations = blocked_[change.fork];
  blocked ? void(destinations.try_emplace(destination)) : void(destinations.erase(destination));
  if (destinations.empty()) blocked_.erase(change.fork);
  lock.unlock();
  if (const auto fork = find(change.fork)) fork->outboxes().set_blocked(destination, blocked);
}

/// Answers each request in the batch at once, so that its sender does not wait for this member.
void Forks::decline(const ForkBatch& unopened) {
  std::string declines;
  bool has_messages = false;
  std::string_view rest = unopened.batch.body.view();
  for (Record record; record.read(rest);) {
    has_messages |= !record.responds();
    if (record.kind != Record::Kind::request) continue;
    const Record answer{Record::Kind::decline, record.request};
    declines.resize(declines.size() + answer.size());
    answer.write(declines.data() + declines.size() - answer.size());
  }
  if (!declines.empty()) {
    Batch answers{.destination = unopened.batch.origin, .body = Bytes(std::move(declines))};
    send_down_(builtin_signal(ForkBatch{unopened.fork, std::move(answers), true}));
  }
  if (!has_messages) return;
  ++unopened_batches_;
  if (!unopened_warning_.allow(Clock::now())) return;
  log_(LogLevel::warning, fmt::format("dropped messages for the fork {}, which is not open here",
                                      config::excerpt(unopened.fork)));
}

std::shared_ptr<ForkEngine> Forks::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(name);
  return found != open_.end() ? found->second : nullptr;
}

std::vector<std::shared_ptr<ForkEngine>> Forks::all() const {
  std::vector<std::shared_ptr<ForkEngine>> forks;
  const std::lock_guard lock(mutex_);
  forks.reserve(open_.size());
  for (const auto& [name, fork] : open_) forks.push_back(fork);
  return forks;
}

}  // namespace covey
