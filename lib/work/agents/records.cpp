#include "agents/records.h"

#include <algorithm>
#include <iterator>

#include "agents/messages.h"
#include "store/error.h"

namespace covey::agents {

AgentState state_of(const store::AgentRow& row) {
  const bool locked = !row.lock.holder.empty();
  AgentState state{row.triggers,
                   row.replays,
                   row.paused,
                   row.lock.holder,
                   locked ? row.lock.token : 0,
                   decode_record(row.record)};
  // A post to the store's queue updates `last_key` and `posted` without saving the record.
  state.record.cursor = row.last_key;
  state.record.pending += row.posted - state.record.posted;
  state.record.posted = row.posted;
  return state;
}

store::AgentRow row_of(const PassRecord& record) {
  return {.pass = record.passes,
          .posted = record.posted,
          .last_key = record.cursor,
          .record = encode_record(record)};
}

store::LetterRow row_of(const DeadLetter& letter) {
  return {letter.job.key, letter.job.data,    letter.error,
          letter.node,    letter.job.attempt, to_milliseconds(letter.time)};
}

DeadLetter letter_of(store::LetterRow row) {
  return {{std::move(row.key), std::move(row.data), static_cast<int>(row.attempts)},
          std::move(row.error),
          std::move(row.node),
          from_milliseconds(row.failed)};
}

void require_lock(store::AgentTables& tables, std::int64_t token) {
  require_token(tables.pin_lock(), token);
}

void require_token(const store::Lease& lock, std::int64_t token) {
  if (lock.holder.empty() || lock.token != token) throw store::Fenced("the lock has been lost");
}

std::vector<Job> queued_jobs(store::AgentTables& tables) {
  std::vector<Job> jobs;
  for (const store::JobRow& row : tables.list_jobs(true)) {
    std::ranges::move(decode_jobs(row.jobs), std::back_inserter(jobs));
  }
  return jobs;
}

void queue_jobs(store::AgentTables& tables, store::JobRow row, std::span<const Job> jobs) {
  if (jobs.empty()) return;
  row.size = std::ssize(jobs);
  row.jobs = encode_jobs(jobs);
  tables.insert_jobs(row);
}

}  // namespace covey::agents
