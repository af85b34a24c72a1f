#include "node/submitter.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "config/text.h"
#include "node/not_taken.h"
#include "node/store_access.h"

namespace covey::node {
namespace {

using scheduler::Scheduler;

constexpr std::size_t most_submissions = 10'000;
constexpr Duration store_retry_pause = std::chrono::milliseconds(200);
/// A node that is not ready gets no submissions, which alone could show that the store is well
/// again.
constexpr Duration failure_memory = std::chrono::seconds(5);

std::string process_names(const std::vector<ProcessInfo>& processes) {
  constexpr std::size_t most_shown = 20;
  std::vector<std::string> names;
  for (const ProcessInfo& each : processes | std::views::take(most_shown))
    names.push_back(each.name);
  if (processes.size() > most_shown) names.emplace_back("others");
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

/// Work that no node can run would wait for ever, most likely because of a misspelt step.
[[noreturn]] void refuse_unserved(const std::string& process, const scheduler::Unserved& unserved) {
  if (!unserved.missing_program.empty()) {
    throw Unavailable(fmt::format("no running node can run step {} of process {}: {}",
                                  unserved.step, process, unserved.missing_program));
  }
  throw ConfigError(fmt::format("no running node has step {0} of process {1}; set step.{0}.command",
                                unserved.step, process));
}

/// Zero if it may start at once.
store::WallTime start_time(const Submission& submission) {
  const store::WallTime start =
      submission.not_before.value_or(WallTime()).time_since_epoch().count();
  if (start >= store::never) throw ConfigError("an instance's start is too far ahead");
  return start > store::wall_time() ? start : 0;
}

Receipt receipt_of(const store::Outcome& outcome) {
  Receipt receipt{outcome.instance.id, !outcome.applied()};
  if (outcome.purged) receipt.purged = static_cast<InstanceState>(outcome.instance.state);
  return receipt;
}

}  // namespace

void Submitter::require_deployed(const std::string& process) const {
  const auto declarations = using_store([&] { return store_.declarations(process); });
  if (std::ranges::count(declarations, "", &store::Declaration::node) > 0) return;
  throw ConfigError(fmt::format("{} has no process named {}; it has {}", node_,
                                config::excerpt(process), process_names(versions_.processes())));
}

store::Transaction Submitter::prepare(std::vector<Submission> submissions) const {
  const std::shared_ptr<const process::Catalog> catalog = loop_.catalog();
  store::Transaction transaction;
  std::set<std::string> deployed;
  for (Submission& submission : submissions) {
    if (!catalog->contains(submission.process) && deployed.insert(submission.process).second)
      require_deployed(submission.process);
    std::erase_if(submission.attributes, [](const auto& each) { return each.second.empty(); });
    const store::WallTime start = start_time(submission);
    transaction.submissions.push_back(
        {.instance = {.process = std::move(submission.process),
                      .key = std::move(submission.key),
                      .label = std::move(submission.label),
                      .state = start != 0 ? store::State::sleeping : store::State::waiting,
                      .owner = node_,
                      .not_before = start,
                      .order_key = std::move(submission.order_key),
                      .attributes = std::move(submission.attributes)},
         .document = std::move(submission.document),
         .run_if_changed = submission.run_if_changed});
    store::Store::check(transaction.submissions.back());
  }
  return transaction;
}

std::map<std::string, std::string> Submitter::choose_versions(store::Transaction& transaction,
                                                              TimePoint deadline) {
  std::map<std::string, process::Versions::Definition> chosen;
  std::map<std::string, std::string> warnings;
  for (store::Submission& submission : transaction.submissions) {
    store::Instance& row = submission.instance;
    process::Versions::Definition& process = chosen[row.process];
    if (!process) {
      scheduler::VersionChoice choice;
      insist([&] { choice = versions_.current(row.process); }, deadline);
      process = choice.version;
      if (!process)
        throw ConfigError(fmt::format("{} no longer has the process {}", node_, row.process));
      if (const scheduler::Unserved* step = choice.refusal()) refuse_unserved(row.process, *step);
      warnings[row.process] = loop_.with_scheduler(
          [&](Scheduler& scheduler) { return scheduler.submission_warning(*process); });
    }
    row.version = process->version;
    row.queue = process->queue;
    row.weight = process->weight;
    row.recovery = process->recovery;
  }
  return warnings;
}

bool Submitter::await_open(const std::function<bool(Scheduler&)>& done, TimePoint deadline) {
  bool succeeded = false;
  Scheduler::Phase phase{};
  std::string standby;
  std::string shortage;
  std::string trouble;
  loop_.wait(
      [&](Scheduler& scheduler) {
        phase = scheduler.phase();
        standby = scheduler.standby();
        if (phase != Scheduler::Phase::open)
          return phase > Scheduler::Phase::open || !standby.empty();
        shortage = scheduler.obstacles().shortage();
        if (!shortage.empty()) return true;
        // While a standby is away, each commit that was given up would keep a server's process.
        trouble = scheduler.store_trouble();
        return succeeded = trouble.empty() && done(scheduler);
      },
      deadline);
  if (succeeded) return true;
  if (phase > Scheduler::Phase::open || loop_.ended()) {
    throw Unavailable(fmt::format("{} is stopping, and takes no more work", node_));
  }
  if (!standby.empty()) throw Unavailable(fmt::format("{} is {}", node_, standby));
  if (!shortage.empty())
    throw Unavailable(fmt::format("{} cannot start steps: {}", node_, shortage));
  if (!trouble.empty()) throw NotTaken("the store is unreachable: " + trouble);
  if (phase == Scheduler::Phase::open) return false;
  throw NotTaken(fmt::format("{} has not started yet", node_));
}

void Submitter::reserve(const Counts& counts, TimePoint deadline) {
  int full = 0;
  const auto reserved = [&](Scheduler& scheduler) {
    full = scheduler.reserve(counts);
    return full == 0;
  };
  if (!await_open(reserved, deadline))
    throw NotTaken(fmt::format("queue {0} of {1} is full (QueueDepth.{0})", full, node_));
}

void Submitter::insist(const std::function<void()>& call, TimePoint deadline) {
  for (;;) {
    try {
      return call();
    } catch (const Unavailable& error) {
      if (!failing())
        log_(LogLevel::warning, fmt::format("a submission cannot be stored: {}", error.what()));
      failing_until_ = Clock::now() + failure_memory;
      if (loop_.ended() || Clock::now() >= deadline) throw;
      std::this_thread::sleep_until(std::min(deadline, Clock::now() + store_retry_pause));
    }
  }
}

std::vector<Receipt> Submitter::submit(std::vector<Submission> submissions, TimePoint deadline) {
  if (submissions.size() > most_submissions) {
    throw ConfigError(
        fmt::format("at most {} instances can be submitted at once", most_submissions));
  }
  if (submissions.empty()) return {};
  store::Transaction transaction = prepare(std::move(submissions));
  // The node knows its versions only once it has started.
  await_open([](Scheduler&) { return true; }, deadline);
  const std::map<std::string, std::string> warnings = choose_versions(transaction, deadline);
  if (std::ranges::any_of(transaction.submissions,
                          [](const auto& each) { return !each.instance.order_key.empty(); }))
    require_one_store(loop_, "order keys");
  Counts counts;
  for (const store::Submission& each : transaction.submissions) ++counts.of(each.instance.queue);
  reserve(counts, deadline);
  store::Outcomes outcomes;
  try {
    insist([&] { outcomes = using_store([&] { return store_.commit(transaction); }); }, deadline);
    failing_until_ = TimePoint();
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
    receipts.back().warning = warnings.at(outcome.instance.process);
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

}  // namespace covey::node
