#include "channel/coordination/watcher.h"

#include <fmt/core.h>

#include "config/text.h"
#include "consensus/operations.h"

namespace covey::coordination {

using raft::wire::Outcome;

Watcher::Watcher(std::shared_ptr<Calls> calls, std::string prefix,
                 std::function<void(const MapUpdate&)> on_update)
    : calls_(std::move(calls)), prefix_(std::move(prefix)), on_update_(std::move(on_update)) {
  constexpr std::size_t most = 4096;
  if (++calls_->watches <= most) return;
  --calls_->watches;
  throw_if_failed(
      raft::make_failure(
          Outcome::REFUSED,
          fmt::format("the channel has its limit of {} watches; watch a shorter prefix", most)),
      "watch");
}

void Watcher::start(Outcome listing) {
  calls_->post([self = shared_from_this(), first = std::move(listing)](const raft::Parts& parts) {
    self->take(parts.claims.client(), Outcome(first));
  });
}

void Watcher::cancel() {
  if (!cancelled_.exchange(true)) --calls_->watches;
  const std::lock_guard lock(delivering_);
}

void Watcher::ask(raft::Client& client) {
  if (cancelled_) return;
  auto operation = raft::make_operation(raft::wire::Operation::CHANGES, prefix_);
  operation.set_number(static_cast<std::int64_t>(revision_));
  client.submit(std::move(operation), TimePoint::max(),
                [self = shared_from_this(), &client](Outcome&& outcome) {
                  self->take(client, std::move(outcome));
                });
}

void Watcher::take(raft::Client& client, Outcome&& outcome) {
  if (outcome.failure() == Outcome::REFUSED) {
    const std::string text =
        fmt::format("the watch on '{}' has ended: {}", config::excerpt(prefix_), outcome.reason());
    return calls_->hooks().report({text, std::make_exception_ptr(Error(text))});
  }
  // A revision means nothing to voters with another history.
  const bool follows = outcome.listing() || outcome.cluster() == cluster_;
  revision_ = follows ? outcome.revision() : 0;
  cluster_ = outcome.cluster();
  if (!follows || (!outcome.listing() && outcome.changes().empty())) return ask(client);

  const std::size_t bytes = outcome.ByteSizeLong();
  MapUpdate update{outcome.listing()};
  for (raft::wire::Change& change : *outcome.mutable_changes()) {
    update.changes.push_back({change.key(), {}, change.revision()});
    if (change.has_value()) update.changes.back().value = std::move(*change.mutable_value());
  }
  calls_->hooks().enqueue(
      [self = shared_from_this(), update = std::move(update)] { self->deliver(update); }, bytes);
}

void Watcher::deliver(const MapUpdate& update) {
  // Asked first, so that the watch goes on if the callback throws.
  calls_->post(
      [self = shared_from_this()](const raft::Parts& parts) { self->ask(parts.claims.client()); });
  const std::lock_guard lock(delivering_);
  if (!cancelled_) on_update_(update);
}

}  // namespace covey::coordination
