#include "store/sql/committer.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "store/sql/tables.h"

namespace covey::store {

struct CommitAttempts : Attempts {
  explicit CommitAttempts(std::int64_t number) : receipt(number) {}

  std::int64_t receipt;
  std::optional<std::vector<Document>> documents;
  bool staged = false;             ///< The documents were written ahead of the transaction.
  std::vector<Outcomes> outcomes;  ///< Of each attempt that may have been committed.
};

namespace {

constexpr std::int64_t numbers_per_block = tables::max_parts << 20;
constexpr WallTime leftover_milliseconds = 7LL * 24 * 3600 * 1000;

/// An earlier attempt of the same transaction went through after all.
struct AlreadyCommitted : std::exception {};

std::vector<DocumentId> ids_of(const std::vector<Document>& documents) {
  std::vector<DocumentId> ids;
  for (const Document& document : documents) {
    if (document.id != 0) ids.push_back(document.id);
  }
  return ids;
}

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
                   const std::vector<InstanceId>& fresh_ids) {
  tables::KeyUses keys(db, transaction.submissions);
  std::vector<InstanceId> touched = keys.repeated();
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
  return plan_transaction(transaction, documents, {find_row, find_key, [&] { return *next++; }});
}

/// Keeps the documents that were written ahead if the plan uses them, and removes the rest.
void settle_staged(sql::Connection& db, const std::vector<Document>& staged, const Plan& plan) {
  const auto all = ids_of(staged);
  std::vector<DocumentId> unused;
  std::ranges::set_difference(all, ids_of(plan.added), std::back_inserter(unused));
  tables::erase_documents(db, unused);
  db.run("DELETE FROM covey_staged WHERE id" + db.among("$1"), {all});
}

}  // namespace

Outcomes Committer::commit(Transaction& transaction) {
  if (!transaction.attempts) transaction.attempts = std::make_shared<CommitAttempts>(next_number());
  auto& attempts = static_cast<CommitAttempts&>(*transaction.attempts);
  auto committed = find_receipt(attempts);
  if (!committed && !attempts.documents) stage_documents(transaction, attempts);
  while (!committed) {
    try {
      committed = attempt(transaction, attempts);
    } catch (const AlreadyCommitted&) {
      committed = find_receipt(attempts);
    } catch (const Fenced&) {
      // The lease may have been lost only after an earlier attempt went through.
      committed = find_receipt(attempts);
      if (!committed) throw;
    }
  }
  Outcomes outcomes = std::move(attempts.outcomes.at(*committed));
  for (const Outcome& outcome : outcomes.submissions) detector_.note_id(outcome.instance.id);
  const std::lock_guard lock(mutex_);
  // After several attempts the receipt is kept, since a delayed one may still arrive.
  if (attempts.outcomes.size() == 1) spent_receipts_.push_back(attempts.receipt);
  transaction.attempts.reset();
  return outcomes;
}

void Committer::sweep(sql::Connection& db) {
  const WallTime before = wall_time() - leftover_milliseconds;
  db.run("DELETE FROM covey_commit_receipts WHERE written < $1", {before});
  std::vector<DocumentId> abandoned;
  db.run("DELETE FROM covey_staged WHERE written < $1 RETURNING id", {before},
         [&](const sql::Row& row) { abandoned.push_back(row.integer(0)); });
  tables::erase_documents(db, abandoned);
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

/// Writes large documents ahead in short transactions, so that leases can be renewed in between.
void Committer::stage_documents(const Transaction& transaction, CommitAttempts& attempts) {
  auto documents = number_documents(transaction, [this] { return next_number(); });
  const auto parts = tables::cut_documents(documents);
  attempts.staged = parts.size() > 1;
  if (attempts.staged) {
    sql::Table marks("id, written");
    for (const DocumentId id : ids_of(documents)) marks.add({id, wall_time()});
    write([&](sql::Connection& db) {
      db.bulk("INSERT INTO covey_staged SELECT * FROM {rows}", marks, {});
    });
    for (const sql::Table& table : parts) {
      write([&](sql::Connection& db) { tables::write_parts(db, table); });
    }
  }
  attempts.documents = std::move(documents);
}

std::optional<std::int64_t> Committer::find_receipt(const CommitAttempts& attempts) {
  std::optional<std::int64_t> committed;
  if (attempts.outcomes.empty()) return committed;
  database_.read([&](sql::Connection& db) {
    committed =
        db.integer("SELECT attempt FROM covey_commit_receipts WHERE id = $1", {attempts.receipt});
  });
  return committed;
}

std::int64_t Committer::attempt(const Transaction& transaction, CommitAttempts& attempts) {
  std::vector<std::int64_t> spent;
  {
    const std::lock_guard lock(mutex_);
    spent.swap(spent_receipts_);
  }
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
    const auto fresh_ids = draw_instance_ids(db, std::ssize(transaction.submissions));
    if (!fresh_ids.empty()) detector_.check_new_id(fresh_ids.front(), committed);
    Plan plan = lock_and_plan(db, transaction, *attempts.documents, fresh_ids);
    if (attempts.staged) {
      settle_staged(db, *attempts.documents, plan);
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
