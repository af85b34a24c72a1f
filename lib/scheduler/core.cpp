#include "scheduler/core.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace covey::scheduler {
namespace {

constexpr Duration audit_interval = std::chrono::seconds(1);
/// How long a draining node waits for an absent store to take its last results.
constexpr Duration drain_patience = std::chrono::seconds(60);

}  // namespace

Core::Core(Settings settings, Catalog catalog, const std::string& holder, Host& host)
    : settings_(std::move(settings)),
      catalog_(std::move(catalog)),
      host_(host),
      table_(settings_, catalog_, host),
      peers_(settings_),
      backlog_(settings_, table_, host),
      runner_(settings_, table_, host),
      sender_(settings_, table_, peers_, host),
      receiver_(settings_, table_, host, abilities(catalog_, settings_.node)),
      tenure_(settings_, holder, table_, host, [this] { backlog_.rescan(); }),
      purger_(settings_, host) {}

void Core::open() {
  if (phase_ == Phase::claimed) phase_ = Phase::open;
}

void Core::drain() {
  if (phase_ >= Phase::draining) return;
  phase_ = Phase::draining;
  runner_.wind_down();
  next_reschedule_ = {};
}

void Core::advance() {
  if (phase_ == Phase::stopped) return;
  if (host_.now() >= next_tick_) tick();
  if (phase_ == Phase::claiming && tenure_.established() && purger_.proposed()) {
    phase_ = Phase::claimed;
  }
  if (tenure_.released()) report_abandoned();
  if (!failure().empty() || tenure_.released()) phase_ = Phase::stopped;
  if (phase_ != Phase::open && phase_ != Phase::draining) return;

  if (host_.now() >= next_reschedule_) reschedule();
  // Work in a memory store ends with its node, so a drain runs what no peer takes.
  const bool starts = state() == NodeState::active ||
                      (phase_ == Phase::draining && !settings_.shared_store && !throttled_);
  do {
    place_arrivals();
    if (starts) runner_.dispatch();
  } while (table_.journal.flush());
  sender_.flush();
  if (phase_ == Phase::open || !settings_.shared_store || !runner_.idle()) backlog_.refill();
  announce_if_due();
  if (phase_ == Phase::draining) finish_drain();
}

void Core::tick() {
  next_tick_ = host_.now() + tick_interval;
  tenure_.tick();
  if (tenure_.fence()) purger_.propose();
  if (phase_ == Phase::open) purger_.tick();
  report_store_trouble();
  table_.wake_delayed();
  runner_.tick();
  sender_.expire();
  receiver_.expire();
  if (phase_ >= Phase::open && host_.now() >= next_audit_) audit();
}

bool Core::keeps(int queue) const {
  return state() == NodeState::active && !settings_.queues.of(queue).paused;
}

void Core::place_arrivals() {
  for (Job* job : table_.take_arrivals()) {
    const store::Instance& row = job->row;
    if (job->process != nullptr && !job->process->has(row.step)) {
      store::Change change{row};
      change.instance.state = store::State::halted;
      change.instance.error = fmt::format("the process no longer has a step {}", row.step + 1);
      table_.commit_and_release(*job, std::move(change));
    } else if (peers_.empty() || !store_trouble().empty() ||
               !sender_.consider(*job, own_prospect(row.queue), keeps(row.queue))) {
      table_.enqueue(*job);
    }
  }
}

void Core::reschedule() {
  next_reschedule_ = host_.now() + settings_.reschedule_interval;
  if (peers_.empty() || !store_trouble().empty()) return;
  pass_on_delayed();
  for (int queue = 1; queue <= queue_count; ++queue) {
    const bool may_stay = keeps(queue);
    const Prospect own = own_prospect(queue);
    table_.take_stranded(queue, [&](Job& job) { return sender_.consider(job, own, false); });
    table_.queues.take_from_back(
        queue, [&](Job& job, Prospect left) { return sender_.consider(job, left, may_stay); }, own);
  }
}

void Core::audit() {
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
        if (result.ok()) runner_.audit(*rows);
      });
}

/// Work that backs off in a shared store is taken over. In a memory store it would end here.
void Core::pass_on_delayed() {
  if (phase_ != Phase::draining || settings_.shared_store) return;
  table_.take_delayed([&](Job& job) { return sender_.consider(job, {}, false); });
}

bool Core::drained() const {
  for (int queue = 1; queue <= queue_count && !settings_.shared_store && !throttled_; ++queue) {
    if (backlog_.stored(queue) > 0 && !settings_.queues.of(queue).paused) return false;
  }
  return runner_.idle() && table_.journal.idle() && sender_.idle() && receiver_.idle() &&
         !table_.has_arrivals() && std::ranges::count(reserved_, 0) == queue_count;
}

void Core::finish_drain() {
  if (trouble_since_ && host_.now() - *trouble_since_ > drain_patience) {
    host_.log(LogLevel::warning, "stopping without the store; the last results are not recorded");
    phase_ = Phase::stopped;
    return;
  }
  // The last step may have failed since the last rescheduling.
  if (drained()) pass_on_delayed();
  if (drained()) tenure_.release();
}

void Core::report_abandoned() {
  std::int64_t left = 0;
  for (int queue = 1; queue <= queue_count; ++queue) left += depth(queue) + table_.delayed(queue);
  if (settings_.shared_store || left == 0) return;
  host_.log(LogLevel::warning,
            fmt::format("{} waiting instances that no peer took end with this memory store", left));
}

void Core::report_store_trouble() {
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

int Core::reserve(const PerQueue<std::int64_t>& counts) {
  for (int queue = 1; queue <= queue_count; ++queue) {
    const std::int64_t used = depth(queue) + reserved_.of(queue);
    const bool fits = used == 0 || used + counts.of(queue) <= settings_.queues.of(queue).depth;
    if (counts.of(queue) > 0 && !fits) return queue;
  }
  std::ranges::transform(reserved_, counts, reserved_.begin(), std::plus());
  return 0;
}

void Core::unreserve(const PerQueue<std::int64_t>& counts) {
  std::ranges::transform(reserved_, counts, reserved_.begin(), std::minus());
}

void Core::stored(std::vector<store::Instance> rows, std::vector<Bytes> documents) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    backlog_.add(std::move(rows[i]),
                 documents.empty() ? std::nullopt : std::optional(std::move(documents[i])));
  }
}

void Core::revived(const std::vector<store::Instance>& rows) {
  // Without a shared store a job needs its document at hand, which the scan brings.
  if (!settings_.shared_store) return backlog_.rescan();
  stored(rows, {});
}

void Core::terminated(const std::vector<store::Instance>& rows) {
  std::map<std::string, Recall> by_owner;
  for (const store::Instance& row : rows) by_owner[row.owner].ids.push_back(row.id);
  for (auto& [owner, recall] : by_owner) {
    if (owner == settings_.node) {
      recalled(owner, recall);
    } else {
      host_.send(owner, encode(std::move(recall)));
    }
  }
}

void Core::recalled(const std::string& from, const Recall& recall) {
  receiver_.on_recall(from, recall);
  backlog_.rescan();
  if (next_audit_ != TimePoint::max()) next_audit_ = {};
}

void Core::retune(const Settings& settings) {
  settings_.threads = settings.threads;
  settings_.threshold = settings.threshold;
  settings_.site_threshold = settings.site_threshold;
  settings_.announce_interval = settings.announce_interval;
  settings_.reschedule_interval = settings.reschedule_interval;
  settings_.switch_interval = settings.switch_interval;
  for (int queue = 1; queue <= queue_count; ++queue) {
    const bool paused = settings_.queues.of(queue).paused;
    settings_.queues.of(queue) = settings.queues.of(queue);
    settings_.queues.of(queue).paused = paused;
  }
  next_announcement_ = next_reschedule_ = {};
}

void Core::pause(int queue, bool paused) {
  settings_.queues.of(queue).paused = paused;
  next_announcement_ = next_reschedule_ = {};
}

void Core::set_throttled(std::optional<std::string> reason) {
  if (reason.has_value() != throttled_.has_value()) next_reschedule_ = {};
  throttled_ = std::move(reason);
}

void Core::on_announcement(const std::string& from, std::string_view data) {
  std::optional<Load> report = decode_load(data);
  if (!report) {
    ++table_.counters.malformed;
    return;
  }
  if (!peers_.knows(from)) {
    // The newcomer needs this node's abilities, and may be what stranded work is waiting for.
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
  peers_.announced(from, std::move(*report), host_.now());
}

void Core::on_message(const std::string& from, std::string_view data) {
  std::optional<PeerMessage> message = decode_message(data);
  if (!message) {
    ++table_.counters.malformed;
  } else if (const auto* offer = std::get_if<Offer>(&*message)) {
    Answer answer{offer->id, receiver_.on_offer(from, *offer, load())};
    answer.load = load();
    answer.load.sequence = ++sequence_;
    answered_ = answer.load;
    host_.send(from, encode(std::move(answer)));
  } else if (auto* answer = std::get_if<Answer>(&*message)) {
    sender_.on_answer(from, std::move(*answer));
  } else if (auto* go = std::get_if<Go>(&*message)) {
    receiver_.on_go(from, std::move(*go));
  } else if (auto* relay = std::get_if<Relay>(&*message)) {
    receiver_.on_relay(from, std::move(*relay));
  } else {
    recalled(from, std::get<Recall>(*message));
  }
}

void Core::on_load_view(const std::vector<std::string>& departed) {
  for (const std::string& name : departed) peers_.forget(name);
  if (!departed.empty()) tenure_.prompt();
  next_announcement_ = {};
}

void Core::on_distribution_view(std::set<std::string> members,
                                const std::vector<std::string>& departed) {
  peers_.set_reachable(std::move(members));
  for (const std::string& name : departed) {
    sender_.expire(&name);
    receiver_.departed(name);
    if (!settings_.shared_store && name != settings_.node) tenure_.write_off(name);
  }
  next_reschedule_ = {};
}

void Core::cancel_all() {
  table_.for_each([](Job& job) { job.cancelled = true; });
}

}  // namespace covey::scheduler
