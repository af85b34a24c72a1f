#include "scheduler/journal.h"

#include <map>
#include <utility>

namespace covey::scheduler {
namespace {

constexpr std::size_t batch_changes = 4096;
/// A batch is closed once its documents reach this size.
constexpr std::size_t batch_document_bytes = std::size_t{32} << 20;
constexpr Duration commit_retry_pause = std::chrono::milliseconds(200);
/// Under the shortest lease. After this, a batch's rows may have been taken over since its commit.
constexpr Duration outcome_shelf_life = std::chrono::milliseconds(400);

std::size_t bulk(const store::Change& change) {
  std::size_t bytes = 256 + change.instance.error.size();
  for (const store::Event& event : change.events) bytes += 128 + event.detail.size();
  return bytes + (change.document ? change.document->size() : 0);
}

}  // namespace

void Journal::set_fence(const store::Fence& fence) {
  fence_ = fence;
}

void Journal::add(store::Change change, bool read_document, Done done) {
  queued_.push_back({std::move(change), read_document, std::move(done)});
}

void Journal::relay(const std::string& home, store::Change change, Done done) {
  relayed_.push_back({home, std::move(change), std::move(done)});
}

void Journal::then(std::function<void()> next) {
  queued_.push_back({std::nullopt, false, [next = std::move(next)](auto&, auto&) { next(); }});
}

bool Journal::flush() {
  if (fence_ && !submitted_ && host_.now() >= retry_at_) {
    if (!flight_ && !queued_.empty()) gather();
    if (flight_) submit();
  }
  return flush_relayed();
}

bool Journal::flush_relayed() {
  if (relayed_.empty()) return false;
  std::vector<Relayed> entries = std::exchange(relayed_, {});
  std::map<std::string, std::pair<Relay, std::size_t>> by_home;
  for (const Relayed& entry : entries) {
    if (entry.home.empty()) continue;
    auto& [relay, bytes] = by_home[entry.home];
    relay.changes.push_back(entry.change);
    bytes += bulk(entry.change);
    if (bytes < batch_document_bytes) continue;
    host_.send(entry.home, encode(std::move(relay)));
    by_home.erase(entry.home);
  }
  for (auto& [home, rest] : by_home) host_.send(home, encode(std::move(rest.first)));
  for (Relayed& entry : entries) {
    store::Outcome outcome{store::Verdict::applied, std::move(entry.change.instance)};
    ++outcome.instance.epoch;
    std::optional<Bytes> none;
    entry.done(outcome, none);
  }
  return true;
}

void Journal::gather() {
  flight_ = std::make_shared<Flight>();
  flight_->began = host_.now();
  flight_->batch.owner = node_;
  std::size_t bytes = 0;
  while (!queued_.empty() && in_flight_.size() < batch_changes && bytes < batch_document_bytes) {
    Entry& entry = in_flight_.emplace_back(std::move(queued_.front()));
    queued_.pop_front();
    if (!entry.change) continue;
    bytes += bulk(*entry.change);
    flight_->batch.changes.push_back(std::move(*entry.change));
    flight_->read_document.push_back(entry.read_document);
  }
}

void Journal::submit() {
  submitted_ = true;
  flight_->batch.fence = fence_;
  host_.with_store(
      Lane::commits, [flight = flight_](store::Store& store) { commit(*flight, store); },
      [this](const StoreResult& result) { finish(result); });
}

void Journal::commit(Flight& flight, store::Store& store) {
  if (flight.late) return confirm_starts(flight, store);
  if (!flight.outcomes) {
    flight.outcomes = flight.batch.changes.empty() ? store::Outcomes{} : store.commit(flight.batch);
  }
  const std::vector<store::Outcome>& outcomes = flight.outcomes->changes;
  std::vector<std::size_t> places;
  std::vector<store::DocumentId> ids;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (!flight.read_document[i] || !outcomes[i].applied()) continue;
    places.push_back(i);
    ids.push_back(outcomes[i].instance.document);
  }
  flight.documents.assign(outcomes.size(), std::nullopt);
  if (ids.empty()) return;
  std::vector<std::optional<Bytes>> documents = store.documents(ids);
  for (std::size_t i = 0; i < ids.size(); ++i)
    flight.documents[places[i]] = std::move(documents[i]);
}

void Journal::confirm_starts(Flight& flight, store::Store& store) {
  std::map<store::InstanceId, store::Outcome*> starts;
  store::Filter filter;
  for (store::Outcome& outcome : flight.outcomes->changes) {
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

void Journal::finish(const StoreResult& result) {
  submitted_ = false;
  trouble_ = result.error;
  if (!result.ok()) {
    // After a refusal the batch goes again under the next lease. The epochs then tell which of its
    // rows are still this node's.
    const bool same_fence = fence_ && fence_->token == flight_->batch.fence->token;
    if (result.kind == StoreResult::Kind::fenced && same_fence) fence_.reset();
    retry_at_ = host_.now() + commit_retry_pause;
    return;
  }
  if (!flight_->late && host_.now() - flight_->began > outcome_shelf_life) {
    flight_->late = true;
    return;
  }
  const std::shared_ptr<Flight> flight = std::move(flight_);
  std::vector<Entry> entries = std::exchange(in_flight_, {});
  std::size_t next = 0;
  for (Entry& entry : entries) {
    if (entry.change) {
      entry.done(flight->outcomes->changes[next], flight->documents[next]);
      ++next;
    } else {
      store::Outcome no_outcome;
      std::optional<Bytes> no_document;
      entry.done(no_outcome, no_document);
    }
  }
}

}  // namespace covey::scheduler
