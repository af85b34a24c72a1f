#include "node/instances.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "node/store_access.h"
#include "process/move.h"
#include "process/stored_data.h"
#include "store/attributes.h"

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

constexpr std::size_t ids_per_query = 500;
constexpr Duration longest_poll = std::chrono::milliseconds(50);

std::optional<store::WallTime> store_time(std::optional<WallTime> time) {
  return time ? std::optional(time->time_since_epoch().count()) : std::nullopt;
}

store::Filter store_filter(const InstanceFilter& filter) {
  store::check_attributes(filter.attributes);
  store::Filter result{.ids = filter.ids,
                       .process = filter.process,
                       .key = filter.key,
                       .owner = filter.node,
                       .queue = filter.queue,
                       .updated_before = store_time(filter.updated_before),
                       .updated_since = store_time(filter.updated_since),
                       .label = filter.label,
                       .order_key = filter.order_key,
                       .attributes = filter.attributes,
                       .submitted_before = store_time(filter.submitted_before),
                       .submitted_since = store_time(filter.submitted_since)};
  for (const InstanceState state : filter.states) {
    result.states.push_back(static_cast<store::State>(state));
    if (state != InstanceState::waiting) continue;
    result.states.insert(result.states.end(),
                         {store::State::sleeping, store::State::held, store::State::limited});
  }
  return result;
}

/// Changes nothing, so that a refusal by `edit` comes before any instance has changed.
void rehearse(store::Store& store, const store::Filter& filter, const scheduler::Editor& edit) {
  scheduler::edit_all(store, filter, {}, [&](const store::Instance& row) {
    edit(row);
    return std::nullopt;
  });
}

/// Finished instances are selected only by their ids or states.
store::Filter unfinished_unless_named(const InstanceFilter& filter,
                                      std::vector<store::State> states) {
  store::Filter matches = store_filter(filter);
  if (matches.ids.empty() && matches.states.empty()) matches.states = std::move(states);
  return matches;
}

}  // namespace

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
  StoredVersions::Misses misses;
  for (const InstanceId id : ids) {
    if (const auto row = rows.find(id); row != rows.end())
      result.push_back(describe(row->second, misses));
  }
  return result;
}

Instance Instances::describe(store::Instance row, StoredVersions::Misses& misses) {
  const StoredVersions::Version* version = versions_.of(row, misses);
  const process::Position position = process::decode_position(row.position);
  const int step = process::own_step(position);
  const bool named = version != nullptr && version->graph.misfit(position).empty();
  const bool has_time =
      row.state <= store::State::waiting && row.not_before > 0 && row.not_before < store::never;
  return {row.id,
          std::move(row.process),
          std::move(row.key),
          std::move(row.label),
          shown_state(row.state),
          std::move(row.owner),
          row.queue,
          step,
          named ? version->graph.nodes[step].title() : std::string(),
          std::move(row.error),
          wall_time_of(row.submitted),
          wall_time_of(row.updated),
          row.document_bytes,
          version != nullptr ? version->number : 0,
          {},
          store::links_of(row).parent,
          std::move(row.order_key),
          std::move(row.attributes),
          has_time ? std::optional(wall_time_of(row.not_before)) : std::nullopt,
          row.original_bytes};
}

std::vector<std::string> Instances::why_waiting(const std::vector<store::Instance>& rows) {
  if (std::ranges::none_of(rows,
                           [](const auto& row) { return row.state <= store::State::waiting; }))
    return std::vector<std::string>(rows.size());
  std::vector<std::string> reasons =
      loop_.with_scheduler([&](Scheduler& scheduler) { return scheduler.why_waiting(rows); });
  std::set<std::string> keys;
  for (const store::Instance& row : rows) {
    if (row.state == store::State::held) keys.insert(row.order_key);
  }
  store::Filter firsts;
  for (const auto& [key, each] : store_.order_keys(keys, false)) firsts.ids.push_back(each.first);
  if (firsts.ids.empty()) return reasons;
  std::map<std::string, std::string> behind;
  for (const store::Instance& first : store_.list(firsts, {.limit = keys.size()})) {
    if (first.state == store::State::held) continue;
    behind[first.order_key] = fmt::format(", behind instance {}, which is {}", first.id,
                                          to_string(shown_state(first.state)));
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].state == store::State::held) reasons[i] += behind[rows[i].order_key];
  }
  return reasons;
}

std::vector<Instance> Instances::list(const InstanceFilter& filter, const InstancePage& page) {
  const store::Page asked = store_page(page);
  auto rows = using_store([&] { return store_.list(store_filter(filter), asked); });
  std::vector<std::string> reasons = using_store([&] { return why_waiting(rows); });
  std::vector<Instance> result;
  StoredVersions::Misses misses;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    result.push_back(describe(std::move(rows[i]), misses));
    result.back().waits_because = std::move(reasons[i]);
  }
  return result;
}

std::map<InstanceState, std::int64_t> Instances::count(const InstanceFilter& filter) {
  std::map<InstanceState, std::int64_t> counts;
  for (const auto& tally : using_store([&] { return store_.tally(store_filter(filter)); })) {
    counts[shown_state(tally.state)] += tally.count;
  }
  return counts;
}

std::int64_t Instances::count_up_to(const InstanceFilter& filter, std::int64_t most) {
  return most <= 0 ? 0 : using_store([&] { return store_.count(store_filter(filter), most); });
}

std::vector<InstanceEvent> Instances::history(InstanceId id) {
  std::vector<InstanceEvent> events;
  for (store::Event& event : using_store([&] { return store_.history(id); })) {
    events.push_back({wall_time_of(event.time), std::move(event.node), std::move(event.step),
                      std::move(event.outcome), std::chrono::microseconds(event.microseconds),
                      std::move(event.detail), event.input >= 0});
  }
  return events;
}

std::optional<Bytes> Instances::input(InstanceId id, std::size_t event) {
  return using_store([&]() -> std::optional<Bytes> {
    const std::vector<store::Event> events = store_.history(id);
    if (event >= events.size() || events[event].input < 0) return std::nullopt;
    return store_.documents({&events[event].input, 1}).front();
  });
}

bool Instances::correct(InstanceId id, Bytes document) {
  const scheduler::Editor edit = [&](const store::Instance& row) {
    std::optional<store::Change> change = scheduler::control(row, scheduler::Action::resume, node_);
    if (!change) return change;
    process::check_correctable(store_, row);
    change->document = document;
    change->keeps_input = true;
    change->events.front().outcome = "corrected";
    if (row.recovery == store::Recovery::restart) {
      // A crash must not take it back to the document that was wrong.
      process::Position position = process::decode_position(row.position);
      position.has_only_copy = true;
      change->instance.position = encode(position);
    }
    return change;
  };
  return using_store([&] {
           return scheduler::edit_all(store_, {.ids = {id}}, {}, edit, [&](const auto& rows) {
             loop_.post([rows](Scheduler& scheduler) { scheduler.revived(rows); });
           });
         }) == 1;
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

std::optional<std::string> Instances::process_data(InstanceId id) {
  return using_store([&] { return process::stored_process_data(store_, id); });
}

std::size_t Instances::control(const InstanceFilter& filter, scheduler::Action action) {
  std::map<std::string, Duration> leases;
  const scheduler::Editor edit = [&](const auto& row) {
    std::optional<store::Change> change = scheduler::control(row, action, node_, store::wall_time(),
                                                             leases[store::node_lease(row.owner)]);
    if (!change || !change->rewind || !scheduler::restart_would_lose_work(row)) return change;
    throw ConfigError(fmt::format(
        "instance {} has the only copy of a file, a message or a correction, which a restart "
        "would lose; resume it, or terminate it first",
        row.id));
  };
  const bool ends = action == scheduler::Action::terminate || action == scheduler::Action::skip;
  const scheduler::Edited tell = [&](const std::vector<store::Instance>& rows) {
    loop_.post([rows, ends](Scheduler& scheduler) {
      if (ends) return scheduler.withdrawn(rows);
      scheduler.revived(rows);
    });
  };
  const store::Filter matches =
      action == scheduler::Action::restart
          ? unfinished_unless_named(filter, {store::State::halted, store::State::interrupted})
          : unfinished_unless_named(filter, scheduler::states_for(action));
  return using_store([&] {
    if (action == scheduler::Action::terminate && store_.shared()) {
      for (const store::Lease& lease : store_.leases(store::node_lease("")))
        leases[lease.name] = lease.length;
    }
    if (action == scheduler::Action::restart) rehearse(store_, matches, edit);
    // Ending the newest first keeps an order key's turn from passing to one that is to end too.
    return scheduler::edit_all(store_, matches, {}, edit, tell, {.newest_first = ends});
  });
}

std::size_t Instances::move(const InstanceFilter& filter, const MoveTarget& target) {
  if (filter.ids.empty() && !filter.process)
    throw ConfigError("name the instances by id or by process");
  std::map<std::string, const StoredVersions::Version*> targets;
  StoredVersions::Misses misses;
  const scheduler::Editor edit = [&](const store::Instance& row) -> std::optional<store::Change> {
    if (row.state == store::State::running) return std::nullopt;
    const StoredVersions::Version*& to = targets[row.process];
    if (to == nullptr) to = &versions_.numbered(row.process, target.version);
    if (row.version == to->id && target.step.empty()) return std::nullopt;
    const StoredVersions::Version* from = versions_.of(row, misses);
    const process::Position position = process::moved_position(
        row, from != nullptr ? &from->graph : nullptr, to->graph, target.step);
    store::Change change{row};
    store::Instance& moved = change.instance;
    moved.version = to->id;
    moved.position = encode(position);
    const ProcessOverride values = versions_.override_of(row.process);
    moved.queue = values.queue.value_or(to->graph.queue);
    moved.weight = values.weight.value_or(to->graph.weight);
    moved.recovery = to->graph.recovery;
    change.events.push_back(
        {.node = node_, .outcome = "moved", .detail = fmt::format("to version {}", to->number)});
    return change;
  };
  const store::Filter matches = unfinished_unless_named(
      filter, {store::State::limited, store::State::held, store::State::sleeping,
               store::State::waiting, store::State::halted, store::State::interrupted});
  return using_store([&] {
    rehearse(store_, matches, edit);
    return scheduler::edit_all(store_, matches, {}, edit, [&](const auto& rows) {
      loop_.post([rows](Scheduler& scheduler) { scheduler.withdrawn(rows); });
    });
  });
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
