#include "node/instances.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "config/text.h"

namespace covey {

// The two enums list the same states in the same order.
static_assert(static_cast<int>(InstanceState::terminated) ==
              static_cast<int>(store::State::terminated));

std::string_view to_string(InstanceState state) {
  return store::to_string(static_cast<store::State>(state));
}

std::optional<InstanceState> parse_instance_state(std::string_view text) {
  const std::optional<store::State> state = store::parse_state(text);
  return state ? std::optional(static_cast<InstanceState>(*state)) : std::nullopt;
}

namespace node {
namespace {

using scheduler::Scheduler;

constexpr std::size_t most_at_once = 10'000;
constexpr std::size_t ids_per_query = 500;
constexpr Duration longest_poll = std::chrono::milliseconds(50);
constexpr Duration store_retry_pause = std::chrono::milliseconds(200);
/// A node that has just joined may not have heard yet what the others can run.
constexpr Duration announcement_patience = std::chrono::seconds(1);

WallTime wall_time_of(store::WallTime time) {
  return WallTime(WallTime::duration(time));
}

store::Filter store_filter(const InstanceFilter& filter) {
  store::Filter result{filter.ids, {}, filter.process, filter.key, filter.node, filter.queue};
  for (const InstanceState state : filter.states) {
    result.states.push_back(static_cast<store::State>(state));
  }
  if (filter.updated_before)
    result.updated_before = filter.updated_before->time_since_epoch().count();
  if (filter.updated_since) result.updated_since = filter.updated_since->time_since_epoch().count();
  return result;
}

store::Page store_page(const InstancePage& page) {
  if (page.limit == 0 || page.limit > most_at_once) {
    throw ConfigError(fmt::format("a page holds 1 to {} items", most_at_once));
  }
  return {page.after, page.limit, page.newest_first};
}

template <typename Call>
auto using_store(Call call) {
  try {
    return call();
  } catch (const store::Unreachable& error) {
    throw Unavailable(fmt::format("the store is unreachable: {}", error.what()));
  }
}

std::string process_names(const process::Catalog& catalog) {
  std::vector<std::string> names;
  for (const auto& [name, process] : catalog) names.push_back(name);
  return names.empty() ? "none" : config::join(names);
}

void refuse_changed_documents(const store::Transaction& transaction,
                              const store::Outcomes& outcomes) {
  std::vector<KeyConflict::Item> items;
  for (std::size_t i = 0; i < outcomes.submissions.size(); ++i) {
    const store::Outcome& outcome = outcomes.submissions[i];
    if (outcome.verdict != store::Verdict::changed) continue;
    items.push_back({i, transaction.submissions[i].instance.key, outcome.instance.id});
  }
  if (items.empty()) return;
  const KeyConflict::Item& first = items.front();
  const std::string text = fmt::format(
      "the key '{}' belongs to {}, which has other content{}", config::excerpt(first.key),
      first.id != 0 ? fmt::format("instance {}", first.id) : "an earlier document of this batch",
      items.size() > 1 ? fmt::format(", and so it is with {} more keys", items.size() - 1) : "");
  throw KeyConflict(text, std::move(items));
}

Receipt receipt_of(const store::Outcome& outcome) {
  Receipt receipt{outcome.instance.id, !outcome.applied()};
  if (outcome.purged) receipt.purged = static_cast<InstanceState>(outcome.instance.state);
  return receipt;
}

}  // namespace

store::Submission Instances::prepare(Submission submission) const {
  const auto found = loop_.catalog().find(submission.process);
  if (found == loop_.catalog().end()) {
    throw ConfigError(fmt::format("{} has no process named {}; it has {}", node_,
                                  config::excerpt(submission.process),
                                  process_names(loop_.catalog())));
  }
  store::Submission result{.document = std::move(submission.document),
                           .run_if_changed = submission.run_if_changed};
  store::Instance& row = result.instance;
  row.process = std::move(submission.process);
  row.key = std::move(submission.key);
  row.label = std::move(submission.label);
  row.owner = node_;
  row.queue = found->second.queue;
  row.weight = found->second.weight;
  row.recovery = found->second.recovery;
  store::Store::check(result);
  return result;
}

void Instances::reserve(const Counts& counts, TimePoint deadline) {
  bool reserved = false;
  int full = 0;
  Scheduler::Phase phase{};
  std::string standby;
  loop_.wait(
      [&](Scheduler& scheduler) {
        phase = scheduler.phase();
        standby = scheduler.standby();
        if (phase != Scheduler::Phase::open)
          return phase > Scheduler::Phase::open || !standby.empty();
        full = scheduler.reserve(counts);
        return reserved = full == 0;
      },
      deadline);
  if (reserved) return;
  if (phase > Scheduler::Phase::open || loop_.ended()) {
    throw Unavailable(fmt::format("{} is stopping, and takes no more work", node_));
  }
  if (!standby.empty()) throw Unavailable(fmt::format("{} is {}", node_, standby));
  if (full == 0) throw Unavailable(fmt::format("{} has not started yet", node_));
  throw Unavailable(fmt::format("queue {0} of {1} is full (QueueDepth.{0})", full, node_));
}

/// Work that no node can run would wait for ever, most likely because of a misspelt step.
void Instances::check_served(const store::Transaction& transaction, TimePoint deadline) {
  std::set<std::string_view> processes;
  for (const auto& submission : transaction.submissions)
    processes.insert(submission.instance.process);
  for (const std::string_view name : processes) {
    const process::ProcessDefinition& process = loop_.catalog().find(name)->second;
    const process::StepDefinition* step = nullptr;
    const auto served = [&](Scheduler& scheduler) {
      return (step = scheduler.unserved_step(process)) == nullptr;
    };
    if (loop_.wait(served, std::min(deadline, Clock::now() + announcement_patience))) continue;
    const std::string& lacking =
        step->service && step->on_fault ? step->on_fault->name : step->name;
    throw ConfigError(fmt::format(
        "no running node has step {0} of process {1}; set step.{0}.command", lacking, name));
  }
}

store::Outcomes Instances::commit(store::Transaction& transaction, TimePoint deadline) {
  for (;;) {
    try {
      return using_store([&] { return store_.commit(transaction); });
    } catch (const Unavailable&) {
      if (!pause(store_retry_pause, deadline)) throw;
    }
  }
}

std::vector<Receipt> Instances::submit(std::vector<Submission> submissions, TimePoint deadline) {
  if (submissions.size() > most_at_once) {
    throw ConfigError(fmt::format("at most {} instances can be submitted at once", most_at_once));
  }
  if (submissions.empty()) return {};
  store::Transaction transaction;
  Counts counts;
  for (Submission& submission : submissions) {
    ++counts.of(
        transaction.submissions.emplace_back(prepare(std::move(submission))).instance.queue);
  }
  reserve(counts, deadline);
  store::Outcomes outcomes;
  try {
    check_served(transaction, deadline);
    outcomes = commit(transaction, deadline);
    refuse_changed_documents(transaction, outcomes);
  } catch (...) {
    loop_.post([counts](Scheduler& scheduler) { scheduler.unreserve(counts); });
    throw;
  }

  std::vector<Receipt> receipts;
  std::vector<store::Instance> rows;
  std::vector<Bytes> documents;
  for (std::size_t i = 0; i < outcomes.submissions.size(); ++i) {
    store::Outcome& outcome = outcomes.submissions[i];
    receipts.push_back(receipt_of(outcome));
    if (!outcome.applied()) continue;
    rows.push_back(std::move(outcome.instance));
    documents.push_back(transaction.submissions[i].document);
  }
  loop_.post([counts, rows = std::move(rows),
              documents = std::move(documents)](Scheduler& scheduler) mutable {
    scheduler.unreserve(counts);
    scheduler.stored(std::move(rows), std::move(documents));
  });
  return receipts;
}

bool Instances::pause(Duration time, TimePoint deadline) {
  if (loop_.ended() || Clock::now() >= deadline) return false;
  std::this_thread::sleep_until(std::min(deadline, Clock::now() + time));
  return true;
}

// An instance may end on any node, so the store is polled. Only the first unfinished ids are asked
// about, which keeps the cost of a poll the same however many there are.
std::vector<Instance> Instances::wait(const std::vector<InstanceId>& ids, TimePoint deadline) {
  std::unordered_map<InstanceId, store::Instance> rows;
  Duration interval = std::chrono::microseconds(250);
  bool waiting = true;
  const auto unfinished = [&](const std::vector<InstanceId>& asked) {
    std::vector<InstanceId> active;
    for (const InstanceId id : asked) rows.erase(id);
    for (store::Instance& row : using_store([&] { return store_.list({.ids = asked}); })) {
      if (store::is_active(row.state)) active.push_back(row.id);
      rows[row.id] = std::move(row);
    }
    return active;
  };
  for (auto from = ids.begin(); from != ids.end();) {
    const auto to = from + std::min<std::ptrdiff_t>(ids_per_query, ids.end() - from);
    for (std::vector<InstanceId> asked(std::exchange(from, to), to);;) {
      try {
        asked = unfinished(asked);
        if (asked.empty() || !waiting) break;
      } catch (const Unavailable&) {
        if (!waiting) throw;
      }
      waiting = pause(interval, deadline);
      interval = std::min(2 * interval, longest_poll);
    }
  }
  std::vector<Instance> result;
  for (const InstanceId id : ids) {
    if (const auto row = rows.find(id); row != rows.end()) result.push_back(describe(row->second));
  }
  return result;
}

Instance Instances::describe(store::Instance row) const {
  const auto process = loop_.catalog().find(row.process);
  const bool known = process != loop_.catalog().end() && process->second.has(row.step);
  return {row.id,
          std::move(row.process),
          std::move(row.key),
          std::move(row.label),
          static_cast<InstanceState>(row.state),
          std::move(row.owner),
          row.queue,
          row.step,
          known ? process->second.steps[row.step].name : std::string(),
          std::move(row.error),
          wall_time_of(row.submitted),
          wall_time_of(row.updated),
          row.document_bytes};
}

std::vector<Instance> Instances::list(const InstanceFilter& filter, const InstancePage& page) {
  const store::Page asked = store_page(page);
  std::vector<Instance> result;
  for (auto& row : using_store([&] { return store_.list(store_filter(filter), asked); })) {
    result.push_back(describe(std::move(row)));
  }
  return result;
}

std::map<InstanceState, std::int64_t> Instances::count(const InstanceFilter& filter) {
  std::map<InstanceState, std::int64_t> counts;
  for (const auto& tally : using_store([&] { return store_.tally(store_filter(filter)); })) {
    counts[static_cast<InstanceState>(tally.state)] += tally.count;
  }
  return counts;
}

std::vector<InstanceEvent> Instances::history(InstanceId id) {
  std::vector<InstanceEvent> events;
  for (store::Event& event : using_store([&] { return store_.history(id); })) {
    events.push_back({wall_time_of(event.time), std::move(event.node), std::move(event.step),
                      std::move(event.outcome), std::chrono::microseconds(event.microseconds),
                      std::move(event.detail)});
  }
  return events;
}

std::optional<Bytes> Instances::document(InstanceId id,
                                         store::DocumentId store::Instance::* which) {
  return using_store([&]() -> std::optional<Bytes> {
    // A step may replace the document between the two reads.
    for (std::optional<store::DocumentId> tried;;) {
      const std::optional<store::Instance> row = store_.find(id);
      if (!row || tried == (*row).*which) return std::nullopt;
      tried = (*row).*which;
      if (auto found = store_.documents({&*tried, 1}).front()) return found;
    }
  });
}

std::size_t Instances::control(const InstanceFilter& filter, scheduler::Action action) {
  const scheduler::Editor edit = [&](const auto& row) {
    return scheduler::control(row, action, node_);
  };
  const scheduler::Edited tell = [&](const std::vector<store::Instance>& rows) {
    loop_.post([rows, action](Scheduler& scheduler) {
      if (action == scheduler::Action::terminate) return scheduler.terminated(rows);
      scheduler.revived(rows);
    });
  };
  store::Filter matches = store_filter(filter);
  if (action == scheduler::Action::restart && matches.ids.empty() && matches.states.empty()) {
    matches.states = {store::State::halted, store::State::interrupted};
  }
  return using_store([&] { return scheduler::edit_all(store_, matches, {}, edit, tell); });
}

std::int64_t Instances::write_audit(AuditEntry entry) {
  entry.node = node_;
  return using_store([&] { return store_.write_audit(entry); });
}

std::vector<AuditEntry> Instances::audit(const InstancePage& page) {
  return using_store([&] { return store_.read_audit(store_page(page)); });
}

}  // namespace node
}  // namespace covey
