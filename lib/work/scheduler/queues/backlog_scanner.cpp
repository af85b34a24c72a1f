#include "scheduler/queues/backlog_scanner.h"

#include <algorithm>
#include <utility>

namespace covey::scheduler {
namespace {

constexpr Duration sweep_interval = std::chrono::seconds(2);
constexpr Duration read_retry_pause = std::chrono::milliseconds(200);

}  // namespace

void BacklogScanner::add(store::Instance row, std::optional<Bytes> document) {
  if (row.state != store::State::waiting || row.owner != settings_.node) return;
  Scan& scan = scans_.of(row.queue);
  const bool ahead_of_scan = !scan.active || row.id > scan.after;
  if (table_.held(row.queue) < settings_.window && (scan.stored == 0 || !ahead_of_scan)) {
    table_.admit(std::move(row), std::move(document));
    return;
  }
  if (table_.find(row.id) != nullptr) return;
  if (!scan.active) {
    scan.active = true;
    scan.after = row.id - 1;
    scan.began = scan.next = host_.now();
  }
  scan.grew = true;
  ++scan.stored;
  scan.weight += row.weight;
}

void BacklogScanner::rescan() {
  for (Scan& scan : scans_) {
    scan.again = true;
    scan.next = {};
  }
}

std::int64_t BacklogScanner::stored_weight() const {
  std::int64_t weight = 0;
  for (int queue = 1; queue <= queue_count; ++queue) {
    if (!settings_.queues.of(queue).stopped()) weight += scans_.of(queue).weight;
  }
  return weight;
}

bool BacklogScanner::incomplete(int queue) const {
  const Scan& scan = scans_.of(queue);
  const bool has_room = table_.held(queue) + page_size() <= settings_.window;
  return scan.stored > 0 || scan.reading || (scan.again && has_room);
}

void BacklogScanner::refill() {
  const TimePoint now = host_.now();
  for (int queue = 1; queue <= queue_count; ++queue) {
    Scan& scan = scans_.of(queue);
    if (scan.reading || now < scan.next || table_.held(queue) + page_size() > settings_.window) {
      continue;
    }
    if (std::exchange(scan.again, false) || !scan.active) {
      scan.active = true;
      scan.after = 0;
      scan.began = now;
    }
    read(queue);
  }
}

void BacklogScanner::read(int queue) {
  Scan& scan = scans_.of(queue);
  scan.reading = true;
  scan.grew = false;
  const store::Filter filter{
      .states = {store::State::waiting}, .owner = settings_.node, .queue = queue};
  const store::Page page{scan.after, static_cast<std::size_t>(page_size())};
  const auto result = std::make_shared<Read>();
  // Reading in the lane of the commits ensures that the page includes every commit whose outcome
  // is already known.
  host_.with_store(
      Lane::commits,
      [result, filter, page](store::Store& store) {
        result->rows = store.list(filter, page);
        if (page.after == 0 && result->rows.size() == page.limit) {
          for (const store::Tally& tally : store.tally(filter)) result->total = tally;
        }
      },
      [this, queue, result](const StoreResult& outcome) {
        scans_.of(queue).reading = false;
        if (outcome.ok()) return take(queue, *result);
        scans_.of(queue).next = host_.now() + read_retry_pause;
      });
}

void BacklogScanner::take(int queue, Read& read) {
  Scan& scan = scans_.of(queue);
  if (read.total) {
    const std::int64_t in_memory =
        table_.held(queue) + table_.stranded(queue) + table_.delayed(queue);
    scan.stored = std::max<std::int64_t>(read.total->count - in_memory, 0);
    scan.weight = scan.stored * read.total->weight / read.total->count;
  }
  if (scan.after == 0) {
    // Forget the instances that this node cannot run, so that the scan reads them again. Nothing
    // else would notice that one has been terminated.
    table_.take_stranded(queue, [&](LocalInstance& instance) {
      table_.forget(instance);
      return true;
    });
  }
  const bool last = std::ssize(read.rows) < page_size() && !scan.grew;
  for (std::size_t i = 0; i < read.rows.size(); ++i) {
    scan.after = read.rows[i].id;
    if (table_.find(scan.after) != nullptr) continue;
    const int weight = read.rows[i].weight;
    table_.admit(std::move(read.rows[i]), std::nullopt);
    if (scan.stored == 0) continue;
    --scan.stored;
    scan.weight = std::max<std::int64_t>(scan.weight - weight, 0);
  }
  if (!last) return;
  // Rows that were added behind the scan's position have not been read yet.
  const bool missed_some = scan.stored > 0;
  scan.active = false;
  scan.stored = scan.weight = 0;
  if (missed_some || scan.again) return;
  // A long scan over rows that cannot run here, or not yet, must not keep the store busy.
  const bool in_vain =
      table_.stranded(queue) > 0 || (table_.delayed(queue) > 0 && table_.delayed_fill_window());
  const Duration rest = in_vain ? host_.now() - scan.began : Duration{};
  scan.next = host_.now() + std::clamp<Duration>(4 * rest, sweep_interval, 15 * sweep_interval);
}

}  // namespace covey::scheduler
