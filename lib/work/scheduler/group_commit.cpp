#include "scheduler/group_commit.h"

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
/// If a commit takes longer than this, another node may have taken its rows over since, so its
/// starts are checked again. This is less than the shortest lease allowed.
constexpr Duration outcome_valid_for = std::chrono::milliseconds(400);

std::size_t bulk(const store::Change& change) {
  std::size_t bytes = 256 + change.instance.error.size();
  for (const store::Event& event : change.events) bytes += 128 + event.detail.size();
  bytes += change.document ? change.document->size() : 0;
  if (!change.effects) return bytes;
  const store::Effects& effects = *change.effects;
  for (const store::Signal& signal : effects.signals) bytes += signal.data.size();
  if (effects.child) bytes += effects.child->document.size();
  if (!effects.attachments) return bytes;
  for (const store::NewAttachment& each : *effects.attachments)
    bytes += each.kept ? 0 : each.bytes.size();
  return bytes;
}

}  // namespace

void GroupCommit::set_fence(const store::Fence& fence) {
  fence_ = fence;
}

void GroupCommit::add(store::Change change, bool read_document, Done done, Declined declined) {
  queued_.push_back(
      {std::move(change), read_document, std::move(done), std::move(declined), host_.now()});
}

void GroupCommit::flush() {
  if (!fence_ || submitted_ || host_.now() < retry_at_) return;
  if (!pending_ && !queued_.empty()) gather();
  if (pending_) submit();
}

std::optional<TimePoint> GroupCommit::ready_since() const {
  if (pending_ || queued_.empty()) return std::nullopt;
  return queued_.front().added;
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
  pending_->transaction.now = std::max<store::WallTime>(host_.wall_time(), 1);
  host_.with_store(
      Lane::commits, [pending = pending_](store::Store& store) { commit(*pending, store); },
      [this](const StoreResult& result) { finish(result); });
}

void GroupCommit::commit(PendingCommit& pending, store::Store& store) {
  if (pending.late) return confirm_starts(pending, store);
  if (!pending.outcomes) {
    pending.outcomes = store.commit(pending.transaction);
  }
  read_documents(pending, store);
}

void GroupCommit::read_documents(PendingCommit& pending, store::Store& store) {
  const std::vector<store::Outcome>& outcomes = pending.outcomes->changes;
  std::vector<std::size_t> places;
  std::vector<store::DocumentId> ids;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (!pending.read_document[i] || !outcomes[i].applied() ||
        outcomes[i].instance.state == store::State::limited)
      continue;
    ids.push_back(outcomes[i].instance.document);
    for (const store::Attachment& each : store::links_of(outcomes[i].instance).attachments)
      ids.push_back(each.id);
    places.resize(ids.size(), i);
  }
  pending.documents.assign(outcomes.size(), {});
  if (ids.empty()) return;
  const std::vector<std::optional<Bytes>> documents = store.documents(ids);
  for (std::size_t i = 0; i < ids.size(); ++i)
    pending.documents[places[i]].push_back(documents[i].value_or(Bytes()));
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (!documents[i]) pending.documents[places[i]].clear();
  }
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
  if (result.kind == StoreResult::Kind::rejected || result.kind == StoreResult::Kind::no_room)
    return split(result);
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
  if (!pending->late) typical_time_ += (host_.now() - pending->began - typical_time_) / 8;
  limit_ = 2 * std::min(limit_, batch_changes);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].done(pending->outcomes->changes[i], pending->documents[i]);
  }
  for (store::Instance& row : pending->outcomes->readied) {
    if (on_readied) on_readied(std::move(row));
  }
}

void GroupCommit::split(const StoreResult& why) {
  trouble_.clear();
  std::vector<store::Change> changes = std::move(std::exchange(pending_, {})->transaction.changes);
  std::vector<Entry> entries = std::exchange(pending_entries_, {});
  if (entries.size() == 1) {
    if (entries[0].declined) entries[0].declined(std::move(changes[0]), why);
    return;
  }
  for (std::size_t i = 0; i < entries.size(); ++i) entries[i].change = std::move(changes[i]);
  limit_ = entries.size() / 2;
  std::ranges::move(entries | std::views::reverse, std::front_inserter(queued_));
}

}  // namespace covey::scheduler
