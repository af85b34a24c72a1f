#include "scheduler/group_commit.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "base/invariant.h"

namespace covey::scheduler {
namespace {

constexpr std::size_t batch_changes = 4096;
/// A transaction is closed once its documents reach this size.
constexpr std::size_t batch_document_bytes = std::size_t{32} << 20;
constexpr Duration commit_retry_pause = std::chrono::milliseconds(200);
constexpr Duration rejected_retry_pause = std::chrono::seconds(2);
/// If a commit takes longer than this, another node may have taken its rows over since, so its
/// starts are checked again. This is less than the shortest lease allowed.
constexpr Duration outcome_valid_for = std::chrono::milliseconds(400);

std::size_t bulk(const store::Change& change) {
  std::size_t bytes = 256 + change.instance.error.size();
  for (const store::Event& event : change.events) bytes += 128 + event.detail.size();
  return bytes + (change.document ? change.document->size() : 0);
}

}  // namespace

void GroupCommit::set_fence(const store::Fence& fence) {
  fence_ = fence;
}

void GroupCommit::add(store::Change change, const store::Instance* row, bool read_document,
                      Done done) {
  queued_.push_back({std::move(change), row, read_document, std::move(done)});
}

void GroupCommit::flush() {
  if (!fence_ || submitted_ || host_.now() < retry_at_) return;
  if (host_.now() >= postponed_until_)
    std::ranges::move(std::exchange(postponed_, {}), std::back_inserter(queued_));
  if (!pending_ && !queued_.empty()) gather();
  if (pending_) submit();
}

void GroupCommit::gather() {
  pending_ = std::make_shared<PendingCommit>();
  pending_->began = host_.now();
  pending_->transaction.owner = node_;
  std::size_t bytes = 0;
  while (!queued_.empty() && pending_entries_.size() < std::min(limit_, batch_changes) &&
         bytes < batch_document_bytes) {
    Entry& entry = pending_entries_.emplace_back(std::move(queued_.front()));
    queued_.pop_front();
    bytes += bulk(entry.change);
    pending_->transaction.changes.push_back(std::move(entry.change));
    pending_->read_document.push_back(entry.read_document);
  }
}

void GroupCommit::submit() {
  submitted_ = true;
  pending_->transaction.fence = fence_;
  host_.with_store(
      Lane::commits, [pending = pending_](store::Store& store) { commit(*pending, store); },
      [this](const StoreResult& result) { finish(result); });
}

void GroupCommit::commit(PendingCommit& pending, store::Store& store) {
  if (pending.late) return confirm_starts(pending, store);
  if (!pending.outcomes) {
    pending.outcomes = store.commit(pending.transaction);
  }
  const std::vector<store::Outcome>& outcomes = pending.outcomes->changes;
  std::vector<std::size_t> places;
  std::vector<store::DocumentId> ids;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (!pending.read_document[i] || !outcomes[i].applied()) continue;
    places.push_back(i);
    ids.push_back(outcomes[i].instance.document);
  }
  pending.documents.assign(outcomes.size(), std::nullopt);
  if (ids.empty()) return;
  std::vector<std::optional<Bytes>> documents = store.documents(ids);
  for (std::size_t i = 0; i < ids.size(); ++i)
    pending.documents[places[i]] = std::move(documents[i]);
}

void GroupCommit::confirm_starts(PendingCommit& pending, store::Store& store) {
  std::map<store::InstanceId, store::Outcome*> starts;
  store::Filter filter{.states = {store::State::running}, .owner = pending.transaction.owner};
  for (store::Outcome& outcome : pending.outcomes->changes) {
    if (!outcome.applied() || outcome.instance.state != store::State::running) continue;
    starts[outcome.instance.id] = &outcome;
    filter.ids.push_back(outcome.instance.id);
  }
  if (starts.empty()) return;
  for (store::Instance& row : store.list(filter, {.limit = starts.size()})) {
    store::Outcome& outcome = *starts.extract(row.id).mapped();
    if (row.epoch != outcome.instance.epoch) outcome = {store::Verdict::conflict, std::move(row)};
  }
  for (const auto& [id, outcome] : starts) outcome->verdict = store::Verdict::missing;
}

void GroupCommit::finish(const StoreResult& result) {
  submitted_ = false;
  if (result.kind == StoreResult::Kind::rejected) return split_rejected(result.error);
  trouble_ = result.error;
  if (!result.ok()) {
    // A fenced transaction is repeated under the next lease. The epochs then show which of its rows
    // are still this node's.
    const bool same_fence = fence_ && fence_->token == pending_->transaction.fence->token;
    if (result.kind == StoreResult::Kind::fenced && same_fence) fence_.reset();
    retry_at_ = host_.now() + commit_retry_pause;
    return;
  }
  if (!pending_->late && host_.now() - pending_->began > outcome_valid_for) {
    pending_->late = true;
    return;
  }
  const std::shared_ptr<PendingCommit> pending = std::move(pending_);
  std::vector<Entry> entries = std::exchange(pending_entries_, {});
  invariant(entries.size() == pending->outcomes->changes.size(), "every change has an outcome");
  limit_ = 2 * std::min(limit_, batch_changes);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    store::Outcome& outcome = pending->outcomes->changes[i];
    if (entries[i].rejected && outcome.applied()) {
      outcome.verdict = store::Verdict::conflict;
      host_.log(
          LogLevel::warning,
          fmt::format("instance {0} has halted, because the store rejects a change to it; see: "
                      "covey process show {0}",
                      outcome.instance.id));
    }
    entries[i].done(outcome, pending->documents[i]);
  }
}

void GroupCommit::split_rejected(const std::string& error) {
  trouble_.clear();
  std::vector<store::Change> changes = std::move(std::exchange(pending_, {})->transaction.changes);
  std::vector<Entry> entries = std::exchange(pending_entries_, {});
  for (std::size_t i = 0; i < entries.size(); ++i) entries[i].change = std::move(changes[i]);
  limit_ = std::max<std::size_t>(entries.size() / 2, 1);
  if (Entry& entry = entries.front(); entries.size() == 1) {
    if (entry.rejected || entry.row == nullptr) {
      if (std::exchange(rejection_, error) != error)
        host_.log(LogLevel::warning, "the store rejects every change to some instances: " + error);
      return give_up(std::move(entry));
    }
    entry.rejected = std::exchange(entry.change, {*entry.row});
    entry.change.instance.state = store::State::halted;
    entry.change.instance.attempts = 0;
    entry.change.instance.error = "the store rejects its next change: " + error;
  }
  std::ranges::move(entries | std::views::reverse, std::front_inserter(queued_));
}

/// A step's result is kept for another try. Any other change is dropped, and is made again when the
/// row is next read.
void GroupCommit::give_up(Entry entry) {
  if (entry.rejected && entry.row->state == store::State::running) {
    entry.change = *std::exchange(entry.rejected, std::nullopt);
    postponed_.push_back(std::move(entry));
    postponed_until_ = host_.now() + rejected_retry_pause;
    return;
  }
  store::Outcome outcome{store::Verdict::missing, {.id = entry.change.instance.id}};
  std::optional<Bytes> document;
  entry.done(outcome, document);
}

}  // namespace covey::scheduler
