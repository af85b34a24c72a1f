#include "scheduler/intake/starter.h"

#include <fmt/core.h>

namespace covey::intake {

bool Starter::ready() const {
  return scheduler_.phase() == scheduler::Scheduler::Phase::open && lease_.fence() &&
         scheduler_.store_trouble().empty() && scheduler_.obstacles().shortage().empty();
}

void Starter::choose(const std::string& process, std::function<void(const Choice&)> done) {
  const store::VersionId own = scheduler_.definitions().versions.own(process);
  const auto newer = std::make_shared<std::optional<store::Version>>();
  host_.with_store(
      runtime::Lane::unordered,
      [=](store::Store& store) { *newer = process::newer_version(store, process, own); },
      [this, process, own, newer, done = std::move(done)](const runtime::StoreResult& result) {
        if (!result.ok()) return done({nullptr, store_fault(result)});
        const scheduler::VersionChoice choice = scheduler_.choose_version(process, own, *newer);
        if (!choice.version)
          return done({nullptr, "no running node has a process named " + process, true});
        const scheduler::Unserved* step = choice.refusal();
        if (step == nullptr) return done({choice.version});
        done({nullptr,
              fmt::format("no running node can run step {} of process {}{}{}", step->step, process,
                          step->missing_program.empty() ? "" : ": ", step->missing_program)});
      });
}

std::int64_t Starter::room(const process::ProcessDefinition& version) const {
  return scheduler_.settings().queues.of(version.queue).depth - scheduler_.depth(version.queue);
}

std::string Starter::why_full(const process::ProcessDefinition& version) const {
  return fmt::format("queue {0} is full (QueueDepth.{0})", version.queue);
}

void Starter::start(const process::ProcessDefinition& version,
                    std::vector<store::Submission> submissions, Sequel sequel,
                    std::function<void(const std::string&)> done) {
  scheduler::PerQueue<std::int64_t> counts;
  counts.of(version.queue) = std::ssize(submissions);
  if (!ready()) return done("this node takes no work at present");
  if (scheduler_.reserve(counts) != 0) return done(why_full(version));
  for (store::Submission& submission : submissions) {
    store::Instance& row = submission.instance;
    row.process = version.name;
    row.owner = lease_.node();
    row.version = version.version;
    row.queue = version.queue;
    row.weight = version.weight;
    row.recovery = version.recovery;
    // Otherwise one key with another document would keep all from being stored, for ever.
    submission.run_if_changed = true;
  }
  const auto transaction = std::make_shared<store::Transaction>();
  transaction->fence = lease_.fence();
  transaction->submissions = std::move(submissions);
  const auto outcomes = std::make_shared<std::vector<store::Outcome>>();
  host_.with_store(
      runtime::Lane::unordered,
      [transaction, outcomes, sequel = std::move(sequel)](store::Store& store) {
        *outcomes = store.commit(*transaction).submissions;
        sequel(store, *outcomes);
      },
      [this, counts, transaction, outcomes,
       done = std::move(done)](const runtime::StoreResult& result) {
        std::vector<store::Instance> rows;
        std::vector<Bytes> documents;
        for (std::size_t index = 0; index < outcomes->size(); ++index) {
          if (!(*outcomes)[index].applied()) continue;
          rows.push_back(std::move((*outcomes)[index].instance));
          documents.push_back(transaction->submissions[index].document);
        }
        scheduler_.unreserve(counts);
        scheduler_.stored(std::move(rows), std::move(documents));
        done(result.ok() ? "" : store_fault(result));
      });
}

std::string store_fault(const runtime::StoreResult& result) {
  const bool away = result.kind == runtime::StoreResult::Kind::unreachable;
  return (away ? "the store is unreachable: " : "the store refuses it: ") + result.error;
}

}  // namespace covey::intake
