#include "store/sql/committer.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "store/sql/mailbox_tables.h"
#include "store/sql/optimistic_commit.h"
#include "store/sql/tables.h"
#include "store/sql/turn_tables.h"

namespace covey::store {

struct CommitAttempts : Attempts {
  explicit CommitAttempts(std::int64_t number) : receipt(number) {}

  std::int64_t receipt;
  std::optional<std::vector<Document>> documents;
  std::optional<StagedDocuments> staged;  ///< Set if the documents are large.
  std::vector<Outcomes> outcomes;         ///< Of each attempt that may have been committed.
};

namespace {

constexpr std::int64_t numbers_per_block = tables::max_parts << 20;
/// An optimistic commit saves a statement by removing spent receipts this many at a time.
constexpr std::size_t receipts_per_removal = 32;
constexpr WallTime leftover_milliseconds = 7LL * 24 * 3600 * 1000;

/// An earlier attempt of the same transaction went through after all.
struct AlreadyCommitted : std::exception {};

/// The staged documents must be written again.
struct StagedTooLong : std::exception {};

std::vector<InstanceId> draw_instance_ids(sql::Connection& db, std::int64_t count) {
  std::vector<InstanceId> ids;
  if (count == 0) return ids;
  if (db.dialect() == sql::Dialect::postgres) {
    db.run("SELECT nextval('covey_instance_ids') FROM generate_series(1, $1)", {count},
           [&](const sql::Row& row) { ids.push_back(row.integer(0)); });
    return ids;
  }
  const auto end = db.integer(
      "UPDATE covey_cluster SET next_instance = next_instance + $1 RETURNING next_instance",
      {count});
  ids.resize(count);
  std::iota(ids.begin(), ids.end(), *end - count);
  return ids;
}

/// Locks what the transaction touches, in order of id so that writers cannot deadlock.
Plan lock_and_plan(sql::Connection& db, const Transaction& transaction,
                   const std::vector<Document>& documents,
                   const std::function<std::vector<InstanceId>()>& draw_ids) {
  const auto order_keys = order_keys_wanted(transaction);
  OrderRead order = tables::lock_order_keys(db, order_keys);
  const std::vector<InstanceId> fresh_ids = draw_ids();
  tables::KeyUses keys(db, transaction.submissions);
  LimitsRead limits = tables::lock_limits(db, limits_wanted(transaction));
  Mailboxes mailboxes = tables::lock_mailboxes(db, mailboxes_wanted(transaction));
  std::vector<InstanceId> touched = keys.repeated();
  for (const auto& [key, ids] : mailboxes.sleepers)
    touched.insert(touched.end(), ids.begin(), ids.end());
  for (const auto& [key, ids] : order.keys) {
    if (!order_keys.at(key).ending.empty()) touched.insert(touched.end(), ids.begin(), ids.end());
  }
  for (const Submission& submission : transaction.submissions) {
    if (submission.instance.id != 0) touched.push_back(submission.instance.id);
  }
  for (const Change& change : transaction.changes) touched.push_back(change.instance.id);
  std::vector<Instance> rows;
  if (!touched.empty()) {
    rows = tables::select_instances(
        db, "WHERE id" + db.among("$1") + " ORDER BY id" + db.locking("FOR UPDATE"),
        std::array<sql::Value, 1>{touched});
  }
  keys.read_endings(db);
  auto next = fresh_ids.begin();
  const auto find_row = [&](InstanceId id) {
    const auto at = std::ranges::lower_bound(rows, id, {}, &Instance::id);
    return at != rows.end() && at->id == id ? &*at : nullptr;
  };
  const auto find_key = [&](const Submission& submission) { return keys.of(submission); };
  return plan_transaction(transaction, documents,
                          {find_row, find_key, [&] { return *next++; }, std::move(mailboxes),
                           std::move(order), std::move(limits)});
}

}  // namespace

Outcomes Committer::commit(Transaction& transaction) {
  std::int64_t committed = 0;
  try {
    abandoned_->remove(std::bind_front(&Committer::write, this));
    if (!transaction.attempts)
      transaction.attempts = std::make_shared<CommitAttempts>(next_number());
    committed = commit_once(transaction, static_cast<CommitAttempts&>(*transaction.attempts));
  } catch (const sql::Refused& refusal) {
    if (refusal.caused_by_values) throw Rejected(refusal.what());
    throw Unreachable(database_.location() + " refuses writes: " + refusal.what());
  } catch (const ConfigError& read_only) {
    throw Unreachable(read_only.what());
  }
  auto& attempts = static_cast<CommitAttempts&>(*transaction.attempts);
  if (attempts.staged) attempts.staged->keep();
  Outcomes outcomes = std::move(attempts.outcomes.at(committed));
  for (const Outcome& outcome : outcomes.submissions) detector_.note_id(outcome.instance.id);
  const std::lock_guard lock(mutex_);
  // After several attempts the receipt is kept, since a delayed one may still arrive.
  if (attempts.outcomes.size() == 1) spent_receipts_.push_back(attempts.receipt);
  transaction.attempts.reset();
  return outcomes;
}

std::int64_t Committer::commit_once(const Transaction& transaction, CommitAttempts& attempts) {
  for (;;) {
    if (const auto committed = find_receipt(attempts)) return *committed;
    try {
      stage_documents(transaction, attempts);
      if (attempt_optimistically(transaction, attempts)) return 0;
      return attempt(transaction, attempts);
    } catch (const AlreadyCommitted&) {  // NOLINT(bugprone-empty-catch): the loop finds the receipt
    } catch (const StagedTooLong&) {     // NOLINT(bugprone-empty-catch): the loop stages them again
    } catch (const Fenced&) {
      // The lease may have been lost only after an earlier attempt went through.
      if (const auto committed = find_receipt(attempts)) return *committed;
      throw;
    }
  }
}

void Committer::sweep() {
  abandoned_->remove(std::bind_front(&Committer::write, this));
  write([](sql::Connection& db) {
    db.run("DELETE FROM covey_commit_receipts WHERE written < $1",
           {wall_time() - leftover_milliseconds});
    StagedDocuments::sweep(db);
  });
}

std::int64_t Committer::next_number() {
  const std::lock_guard lock(mutex_);
  if (next_number_ == block_end_) {
    std::int64_t end = 0;
    write([&](sql::Connection& db) {
      end =
          *db.integer("UPDATE covey_cluster SET next_block = next_block + 1 RETURNING next_block");
    });
    block_end_ = end * numbers_per_block;
    next_number_ = block_end_ - numbers_per_block;
  }
  return std::exchange(next_number_, next_number_ + tables::max_parts);
}

void Committer::write(const sql::Database::Work& work) {
  database_.write([&](sql::Connection& db) {
    detector_.check(db);
    work(db);
  });
}

void Committer::stage_documents(const Transaction& transaction, CommitAttempts& attempts) {
  if (!attempts.documents) {
    attempts.documents = number_documents(transaction, [this] { return next_number(); });
    if (tables::cut_documents(*attempts.documents).size() > 1)
      attempts.staged.emplace(*attempts.documents, abandoned_);
  }
  if (attempts.staged) attempts.staged->write(database_, std::bind_front(&Committer::write, this));
}

/// Finds the receipt with a write. A read could see a commit that the synchronous standby does not
/// have yet, whereas a later commit is confirmed only once the standby has both.
std::optional<std::int64_t> Committer::find_receipt(const CommitAttempts& attempts) {
  std::optional<std::int64_t> committed;
  if (attempts.outcomes.empty()) return committed;
  write([&](sql::Connection& db) {
    committed =
        db.integer("UPDATE covey_commit_receipts SET written = $2 WHERE id = $1 RETURNING attempt",
                   {attempts.receipt, wall_time()});
  });
  return committed;
}

std::vector<std::int64_t> Committer::take_spent_receipts(std::size_t at_least) {
  const std::lock_guard lock(mutex_);
  if (spent_receipts_.size() < at_least) return {};
  return std::exchange(spent_receipts_, {});
}

bool Committer::attempt_optimistically(const Transaction& transaction, CommitAttempts& attempts) {
  if (database_.dialect() != sql::Dialect::postgres || !attempts.outcomes.empty() ||
      attempts.staged)
    return false;
  if (optimistic_pause_ > 0) {
    --optimistic_pause_;
    return false;
  }
  const RestoreDetector::Marks known = detector_.marks();
  if (!OptimisticCommit::suits(transaction, known)) return false;
  const OptimisticCommit commit(transaction, *attempts.documents);
  const std::vector<std::int64_t> spent = take_spent_receipts(receipts_per_removal);
  bool applied = false;
  try {
    database_.read([&](sql::Connection& db) {
      attempts.outcomes.push_back(commit.outcomes());
      applied = commit.apply(db, known, attempts.receipt, spent);
      if (!applied) attempts.outcomes.clear();
    });
  } catch (const sql::Contended&) {  // NOLINT(bugprone-empty-catch): `attempt` tries again
  } catch (const sql::Refused& refusal) {
    // `attempt` finds the cause. If it lies in the function, as when its use has been revoked, then
    // most commits do without it.
    if (!refusal.caused_by_values) optimistic_pause_ = commits_between_optimistic_tries;
  }
  if (applied) return true;
  const std::lock_guard lock(mutex_);
  spent_receipts_.insert(spent_receipts_.end(), spent.begin(), spent.end());
  return false;
}

std::int64_t Committer::attempt(const Transaction& transaction, CommitAttempts& attempts) {
  const std::vector<std::int64_t> spent = take_spent_receipts();
  database_.write([&](sql::Connection& db) {
    const InstanceId committed = detector_.check(db);
    check_fences(transaction, [&](const std::string& name) { return tables::pin_lease(db, name); });
    // This insert waits for any earlier attempt that has neither committed nor rolled back yet.
    if (!db.integer("INSERT INTO covey_commit_receipts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
                    " RETURNING id",
                    {attempts.receipt, std::ssize(attempts.outcomes), wall_time()})) {
      throw AlreadyCommitted();
    }
    if (!spent.empty())
      db.run("DELETE FROM covey_commit_receipts WHERE id" + db.among("$1"), {spent});
    Plan plan = lock_and_plan(db, transaction, *attempts.documents, [&] {
      auto fresh_ids = draw_instance_ids(db, ids_needed(transaction));
      if (!fresh_ids.empty()) detector_.check_new_id(fresh_ids.front(), committed);
      return fresh_ids;
    });
    if (attempts.staged) {
      if (!attempts.staged->settle(db, plan)) throw StagedTooLong();
    } else {
      for (const auto& parts : tables::cut_documents(plan.added)) tables::write_parts(db, parts);
    }
    try {
      tables::write_plan(db, plan);
    } catch (const sql::Refused& refusal) {
      // Another node has just submitted one of these keys. The next try will see it.
      if (refusal.duplicate_key) throw sql::Contended(refusal.what());
      throw;
    }
    attempts.outcomes.push_back(std::move(plan.outcomes));
  });
  return std::ssize(attempts.outcomes) - 1;
}

}  // namespace covey::store
