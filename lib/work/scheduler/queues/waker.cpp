#include "scheduler/queues/waker.h"

namespace covey::scheduler {
namespace {

constexpr Duration wake_interval = std::chrono::milliseconds(250);
/// An instance is woken this much early, and spends the rest in memory, so that it starts on time.
constexpr store::WallTime wake_lead_ms = 500;
constexpr std::size_t wake_page = 2000;

}  // namespace

void Waker::tick() {
  if (busy_ == 0 && host_.now() >= next_) read(host_.wall_time() + wake_lead_ms);
}

void Waker::wake_all() {
  if (busy_ == 0 && host_.now() >= next_ && may_have_sleepers()) read(store::never - 1);
}

void Waker::read(store::WallTime due_by) {
  ++busy_;
  const auto rows = std::make_shared<std::vector<store::Instance>>();
  const store::Filter filter{
      .states = {store::State::sleeping}, .owner = settings_.node, .due_by = due_by};
  host_.with_store(
      Lane::chores,
      [rows, filter](store::Store& store) { *rows = store.list(filter, {.limit = wake_page}); },
      [this, rows, due_by, slept = table_.counters.slept](const StoreResult& result) {
        --busy_;
        const std::size_t woken = wake(*rows);
        next_ = woken == wake_page ? TimePoint() : host_.now() + wake_interval;
        if (result.ok() && woken == 0 && due_by == store::never - 1) all_woken_at_ = slept;
      });
}

std::size_t Waker::wake(const std::vector<store::Instance>& rows) {
  std::size_t count = 0;
  for (const store::Instance& row : rows) {
    // One that is awake gets no signal, so it must sleep until its very deadline.
    if (row.not_before > host_.wall_time() && !store::links_of(row).awaits.empty()) continue;
    store::Change change{row};
    change.instance.state = store::State::waiting;
    ++busy_;
    ++count;
    table_.commits.add(
        std::move(change), false,
        [this](store::Outcome& outcome, std::vector<Bytes>&) {
          --busy_;
          if (outcome.applied()) backlog_.add(std::move(outcome.instance), std::nullopt);
        },
        [this](const store::Change&, const StoreResult&) { --busy_; });
  }
  return count;
}

}  // namespace covey::scheduler
