#include "scheduler/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "scheduler/explanations.h"

namespace covey::scheduler {
namespace {

constexpr Duration audit_interval = std::chrono::seconds(1);
/// How long a draining node waits for an absent store to take its last results.
constexpr Duration drain_patience = std::chrono::seconds(60);
/// Instances that no node can run are logged once they have waited this long.
constexpr Duration stranded_patience = std::chrono::seconds(5);

}  // namespace

Scheduler::Scheduler(Settings settings, Catalog catalog, runtime::LeaseKeeper& lease, Host& host)
    : settings_(std::move(settings)),
      lease_(lease),
      host_(host),
      definitions_(settings_, std::move(catalog), lease, host,
                   [this] {
                     redefined_ = true;
                     pins_ = pins_of(*definitions_.versions.catalog());
                     rules_.set_catalog(definitions_.versions.catalog());
                     obstacles_.watch(definitions_.versions.programs());
                   }),
      obstacles_(host,
                 [this] {
                   redefined_ = true;
                   definitions_.versions.set_missing_programs(obstacles_.missing_programs());
                 }),
      pauses_(settings_, host, [this](int queue, bool paused) { pause(queue, paused); }),
      rules_(settings_, host,
             [this](TimePoint read) {
               pauses_.follow(rules_.stored(), read);
               definitions_.versions.set_overrides(process::overrides_in(rules_.stored()));
             }),
      limiter_(rules_, lease, host,
               [this](store::Instance row) { backlog_.add(std::move(row), std::nullopt); }),
      windows_(settings_, host),
      policy_faults_(host),
      table_(settings_, host),
      peers_(settings_),
      backlog_(settings_, table_, host),
      prefetcher_(settings_, table_, host),
      dispatcher_(settings_, table_, obstacles_, limiter_, policy_faults_, host),
      sender_(settings_, table_, peers_, policy_faults_, host),
      receiver_(settings_, table_, definitions_.versions, host),
      takeovers_(settings_, lease, table_, host, [this] { backlog_.rescan(); }),
      purger_(settings_, host),
      waker_(settings_, table_, backlog_, host) {
  table_.commits.on_readied = [this](store::Instance row) {
    backlog_.add(std::move(row), std::nullopt);
  };
  dispatcher_.describe_node = [this](process::Task& task) {
    task.one_store = has_one_store();
    for (int queue = 1; task.library && queue <= queue_count; ++queue)
      task.full_queues[queue] = depth(queue) >= settings_.queues.of(queue).depth;
  };
  dispatcher_.bind = [this](const store::Instance& row) { return definitions_.bind(row); };
  table_.rebind = [this](LocalInstance& instance) { rebind(instance); };
}

void Scheduler::open() {
  if (phase_ == Phase::claimed) phase_ = Phase::open;
}

void Scheduler::drain() {
  if (phase_ >= Phase::draining) return;
  phase_ = Phase::draining;
  declined_since_ = host_.now();
  dispatcher_.wind_down();
  next_reschedule_ = {};
}

void Scheduler::advance() {
  if (phase_ == Phase::stopped) return;
  const bool ticks = host_.now() >= next_tick_;
  if (ticks) tick();
  if (lease_.fence()) definitions_.advance();
  if (phase_ == Phase::claiming && takeovers_.recovered_own() && lease_.knows_peers() &&
      purger_.proposed() && definitions_.declared() && obstacles_.checked() && rules_.known()) {
    phase_ = Phase::claimed;
  }
  if (!failure().empty() || lease_.released()) phase_ = Phase::stopped;
  if (phase_ != Phase::open && phase_ != Phase::draining) return;

  if (std::exchange(redefined_, false)) redefine();
  if (ticks || host_.now() >= next_reschedule_) reschedule();
  place_arrivals();
  if (may_start()) dispatcher_.dispatch();
  dispatcher_.flush_commits();
  if (may_start()) prefetcher_.advance();
  sender_.flush();
  // A draining node stops reading its backlog, and leaves it to a takeover. It goes on reading if
  // its store is in memory, or while steps or agents keep it running anyway.
  if (phase_ == Phase::open || !settings_.store_outlives_node || !dispatcher_.idle() ||
      was_drained_)
    backlog_.refill();
  announce_if_due();
  if (phase_ == Phase::draining) finish_drain();
}

void Scheduler::tick() {
  next_tick_ = host_.now() + tick_interval;
  if (lease_.fence()) {
    purger_.propose();
    rules_.tick();
    pauses_.tick();
  }
  if (phase_ == Phase::open && settings_.store_outlives_node) limiter_.tick();
  obstacles_.tick();
  if (windows_.update()) next_announcement_ = next_reschedule_ = {};
  if (phase_ == Phase::open) purger_.tick();
  report_store_trouble();
  report_stranded();
  table_.log_further_halts();
  table_.declined.tick();
  table_.wake_delayed();
  if (phase_ == Phase::open) waker_.tick();
  if (phase_ == Phase::draining && !settings_.store_outlives_node) waker_.wake_all();
  dispatcher_.tick();
  sender_.expire();
  receiver_.expire();
  if (phase_ >= Phase::open && host_.now() >= next_audit_) audit();
}

Move Scheduler::move_from(int queue, bool can_run, Move if_kept) const {
  const bool starts = can_run && !settings_.queues.of(queue).stopped() && !throttled_;
  if (!starts && phase_ == Phase::draining && !settings_.store_outlives_node)
    return Move::before_loss;
  return starts && state() == NodeState::active ? if_kept : Move::away;
}

bool Scheduler::may_start() const {
  if (throttled_ || obstacles_.resting()) return false;
  // Work in a memory store ends with its node, so a drain runs what no peer takes.
  return phase_ == Phase::open ? store_trouble().empty() : !settings_.store_outlives_node;
}

void Scheduler::redefine() {
  table_.rearrive();
  dispatcher_.forget_times();
  next_announcement_ = {};
}

void Scheduler::rebind(LocalInstance& instance) {
  static_cast<Binding&>(instance) = definitions_.bind(instance.row);
}

void Scheduler::place_arrivals() {
  for (LocalInstance* instance : table_.take_arrivals()) {
    rebind(*instance);
    const store::Instance& row = instance->row;
    const Move if_kept =
        std::exchange(instance->rearrived, false) ? Move::for_preference : Move::for_load;
    // Only a row that is damaged, or from store version 1, can be out of step with its version.
    const bool doubtful =
        instance->process && (row.version == 0 || !instance->process->has(instance->step));
    const std::string misfit = doubtful ? definitions_.versions.graph(row.process, row.version)
                                              ->misfit(process::decode_position(row.position))
                                        : "";
    if (!misfit.empty()) {
      store::Change change{row};
      change.instance.state = store::State::halted;
      change.instance.error =
          fmt::format("{}; to go on, run: covey process move {} --at STEP", misfit, row.id);
      table_.commit_and_release(*instance, std::move(change));
    } else if (peers_.empty() || !store_trouble().empty() ||
               !sender_.consider(*instance, own_position(row.queue),
                                 move_from(row.queue, instance->can_run(), if_kept))) {
      table_.enqueue(*instance);
    }
  }
}

/// Work that cannot run here is looked at in every regular pass, whatever its queue's keys say.
void Scheduler::reschedule() {
  const TimePoint now = host_.now();
  const bool regular = now >= next_reschedule_;
  if (regular) next_reschedule_ = now + settings_.reschedule_interval;
  const bool can_move = !peers_.empty() && store_trouble().empty();
  if (regular && can_move) pass_on_delayed();
  for (int queue = 1; queue <= queue_count; ++queue) {
    const QueueSettings& limits = settings_.queues.of(queue);
    const std::optional<Duration>& interval = limits.reschedule_interval;
    const bool balances =
        limits.rescheduling && (interval ? now - balanced_at_.of(queue) >= *interval : regular);
    if (balances) balanced_at_.of(queue) = now;
    if (!can_move || !(regular || balances)) continue;
    reconsider(queue, balances ? Move::for_load : Move::for_preference);
  }
}

void Scheduler::reconsider(int queue, Move if_kept) {
  const QueuePosition own = own_position(queue);
  table_.take_stranded(queue, [&](LocalInstance& instance) {
    return sender_.consider(instance, own, move_from(queue, false, if_kept));
  });
  const Move move = move_from(queue, true, if_kept);
  table_.queues.take_from_back(
      queue,
      [&](LocalInstance& instance, QueuePosition left) {
        return sender_.consider(instance, left, move);
      },
      own);
}

void Scheduler::audit() {
  next_audit_ = TimePoint::max();
  const auto rows = std::make_shared<std::vector<store::Instance>>();
  host_.with_store(
      Lane::commits,
      [rows, node = settings_.node](store::Store& store) {
        const store::Filter filter{.states = {store::State::running}, .owner = node};
        for (store::Page page; rows->size() % page.limit == 0; page.after = rows->back().id) {
          const std::vector<store::Instance> more = store.list(filter, page);
          if (more.empty()) return;
          rows->insert(rows->end(), more.begin(), more.end());
        }
      },
      [this, rows](const StoreResult& result) {
        next_audit_ = host_.now() + audit_interval;
        if (result.ok()) dispatcher_.audit(*rows);
      });
}

/// Hands off the instances that wait for a retry, when a node with a memory store drains. They
/// would otherwise be lost. With a shared store, a takeover moves them.
void Scheduler::pass_on_delayed() {
  if (phase_ != Phase::draining || settings_.store_outlives_node) return;
  table_.take_delayed([&](LocalInstance& instance) {
    rebind(instance);
    return sender_.consider(instance, {}, Move::before_loss);
  });
}

bool Scheduler::may_have_unread_work() const {
  for (int queue = 1; queue <= queue_count; ++queue) {
    // The rest of a paused or closed queue is worth reading only while peers take all that is read.
    const bool stuck = settings_.queues.of(queue).stopped() && table_.held(queue) > 0;
    if (backlog_.incomplete(queue) && !stuck) return true;
  }
  return waker_.may_have_sleepers() || !takeovers_.idle() || !definitions_.idle() || redefined_ ||
         (obstacles_.resting() && !table_.queues.empty());
}

bool Scheduler::drained() const {
  if (phase_ != Phase::draining) return false;
  if (!settings_.store_outlives_node && !throttled_ && may_have_unread_work()) return false;
  return dispatcher_.idle() && table_.commits.idle() && table_.declined.empty() && sender_.idle() &&
         receiver_.idle() && !table_.has_arrivals() &&
         std::ranges::count(reserved_, 0) == queue_count;
}

void Scheduler::finish_drain() {
  if (!dispatcher_.idle() || table_.declined.empty()) declined_since_ = host_.now();
  if (host_.now() - std::min(trouble_since_.value_or(declined_since_), declined_since_) >
      drain_patience) {
    host_.log(LogLevel::warning, "stopping without the store; the last results are not recorded");
    phase_ = Phase::stopped;
    return;
  }
  // The last step may have failed since the last rescheduling.
  if (drained()) pass_on_delayed();
  was_drained_ = was_drained_ || drained();
}

void Scheduler::report_stranded() {
  const TimePoint now = host_.now();
  if (stranded() == 0) {
    report_stranded_at_ = TimePoint::max();
  } else if (report_stranded_at_ == TimePoint::max()) {
    report_stranded_at_ = now + stranded_patience;
  } else if (now >= report_stranded_at_) {
    report_stranded_at_ = now + std::chrono::hours(1);
    host_.log(LogLevel::warning, stranded_warning());
  }
}

void Scheduler::report_store_trouble() {
  const std::string& trouble = store_trouble();
  if (trouble.empty() != trouble_since_.has_value() || !failure().empty()) return;
  if (trouble.empty()) {
    trouble_since_.reset();
    return host_.log(LogLevel::info, "the store is back; work goes on");
  }
  trouble_since_ = host_.now();
  host_.log(LogLevel::warning,
            fmt::format("the store is unreachable, so nothing new starts: {}", trouble));
}

void Scheduler::stored(std::vector<store::Instance> rows, std::vector<Bytes> documents) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    backlog_.add(std::move(rows[i]),
                 documents.empty() ? std::nullopt : std::optional(std::move(documents[i])));
  }
}

void Scheduler::revived(const std::vector<store::Instance>& rows) {
  stored(rows, {});
}

void Scheduler::withdrawn(const std::vector<store::Instance>& rows) {
  std::map<std::string, Terminated> by_owner;
  for (const store::Instance& row : rows) by_owner[row.owner].ids.push_back(row.id);
  for (auto& [owner, notice] : by_owner) {
    if (owner == settings_.node) {
      on_terminated(notice);
    } else {
      host_.send(runtime::Topic::scheduler, owner, encode(std::move(notice)));
    }
  }
}

void Scheduler::on_terminated(const Terminated& terminated) {
  table_.drop_queued(terminated.ids);
  backlog_.rescan();
  if (next_audit_ != TimePoint::max()) next_audit_ = {};
}

void Scheduler::retune(const Settings& settings) {
  settings_.threads = settings.threads;
  settings_.threshold = settings.threshold;
  settings_.site_threshold = settings.site_threshold;
  settings_.announce_interval = settings.announce_interval;
  settings_.reschedule_interval = settings.reschedule_interval;
  settings_.switch_interval = settings.switch_interval;
  for (int queue = 1; queue <= queue_count; ++queue) {
    QueueSettings& own = settings_.queues.of(queue);
    const QueueSettings before = std::exchange(own, settings.queues.of(queue));
    own.paused = before.paused;
    own.closed = before.closed;
  }
  windows_.changed();
  windows_.update();
  next_announcement_ = next_reschedule_ = {};
}

void Scheduler::pause(int queue, bool paused) {
  settings_.queues.of(queue).paused = paused;
  next_announcement_ = next_reschedule_ = {};
}

std::vector<std::string> Scheduler::rule_warnings() const {
  std::vector<std::string> lines = rules_.warnings();
  std::ranges::move(purger_.process_warnings(*definitions_.versions.catalog()),
                    std::back_inserter(lines));
  return lines;
}

void Scheduler::set_throttled(std::optional<std::string> reason) {
  if (reason.has_value() != throttled_.has_value()) next_reschedule_ = {};
  throttled_ = std::move(reason);
}

void Scheduler::on_announcement(const std::string& from, std::string_view data) {
  std::optional<Load> report = decode_load(data);
  if (!report) {
    ++table_.counters.malformed;
    return;
  }
  if (!peers_.knows(from)) {
    // The new peer needs to know which steps this node can run. It may also be able to run
    // instances that this node cannot.
    next_announcement_ = std::min(next_announcement_, announced_at_ + 5 * tick_interval);
    next_reschedule_ = {};
    if (report->by_weight != settings_.by_weight) {
      host_.log(
          LogLevel::warning,
          fmt::format(
              "{} has DistributionOnWeight={}, unlike this node, so work is shared less evenly",
              from, report->by_weight));
    }
  }
  for (const store::VersionId id : report->stranded_versions) definitions_.want(id);
  peers_.announced(from, std::move(*report), host_.now());
}

void Scheduler::on_message(const std::string& from, std::string_view data) {
  std::optional<PeerMessage> message = decode_message(data);
  if (!message) {
    ++table_.counters.malformed;
  } else if (const auto* offer = std::get_if<Offer>(&*message)) {
    OfferReply answer{offer->id, receiver_.on_offer(from, *offer, load())};
    answer.load = load();
    answer.load.sequence = ++sequence_;
    answered_ = answer.load;
    host_.send(runtime::Topic::scheduler, from, encode(std::move(answer)));
  } else if (auto* answer = std::get_if<OfferReply>(&*message)) {
    sender_.on_answer(from, std::move(*answer));
  } else if (auto* go = std::get_if<Go>(&*message)) {
    receiver_.on_go(from, std::move(*go));
  } else {
    on_terminated(std::get<Terminated>(*message));
  }
}

void Scheduler::on_load_view(const std::vector<std::string>& departed) {
  for (const std::string& name : departed) peers_.forget(name);
  if (!departed.empty()) lease_.prompt();
  next_announcement_ = {};
}

void Scheduler::on_distribution_view(std::set<std::string> members,
                                     const std::vector<std::string>& departed) {
  peers_.set_reachable(std::move(members));
  if (!departed.empty()) lease_.prompt();
  for (const std::string& name : departed) {
    sender_.expire(&name);
    receiver_.departed(name);
  }
  next_reschedule_ = {};
}

void Scheduler::cancel_all() {
  table_.for_each([](LocalInstance& instance) { instance.cancelled = true; });
}

}  // namespace covey::scheduler
