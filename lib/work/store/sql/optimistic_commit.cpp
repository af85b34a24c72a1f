#include "store/sql/optimistic_commit.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <utility>

#include "store/sql/tables.h"

namespace covey::store {

// The settings are those of `Connection::begin` on PostgreSQL, and the checks before the UPDATE are
// those of `Committer::attempt`. The UPDATE has no join, whose cached plan could go on reading a
// whole table. Instead `width_bucket` finds each row's place in the sorted ids by binary search.
const char* const OptimisticCommit::definition = R"(
CREATE OR REPLACE FUNCTION covey_commit_changes(
  known_identity text, lease_name text, lease_token bigint, known_renewals bigint, committer text,
  receipt bigint, spent bigint[], dropped bigint[], moment bigint,
  ids bigint[], old_epochs bigint[], old_submitted bigint[], old_documents bigint[],
  states bigint[], owners text[], queues bigint[], weights bigint[], recoveries bigint[],
  versions bigint[], attempt_counts bigint[], not_befores bigint[], documents bigint[],
  document_sizes bigint[], errors bytea[], positions bytea[],
  event_instances bigint[], event_epochs bigint[], event_numbers bigint[], event_times bigint[],
  event_nodes text[], event_steps text[], event_outcomes text[], event_micros bigint[],
  event_details bytea[], event_inputs bigint[],
  part_ids bigint[], part_totals bigint[], parts bytea[])
RETURNS integer LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET max_parallel_workers_per_gather = 0 SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  ignored text;
  changed bigint;
BEGIN
  ignored := set_config('client_min_messages', 'warning', true)
    || set_config('tcp_keepalives_idle', '2', true)
    || set_config('tcp_keepalives_interval', '1', true)
    || set_config('tcp_user_timeout', '5000', true);
  IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;

  IF pg_is_in_recovery() THEN RETURN 0; END IF;
  PERFORM FROM covey_leases
    WHERE name = lease_name AND token = lease_token AND holder <> '' AND renewals >= known_renewals
      AND EXISTS (SELECT FROM covey_cluster WHERE identity = known_identity)
    FOR KEY SHARE;
  IF NOT FOUND THEN RETURN 0; END IF;
  INSERT INTO covey_commit_receipts VALUES (receipt, 0, moment) ON CONFLICT DO NOTHING;
  IF NOT FOUND THEN RETURN 0; END IF;

  UPDATE covey_instances
    SET epoch = epoch + 1, updated = moment,
      (state, owner, queue, weight, recovery, version, attempts, not_before, document,
        document_bytes, error, position) =
      (SELECT states[n], owners[n], queues[n], weights[n], recoveries[n], versions[n],
        attempt_counts[n], not_befores[n], documents[n], document_sizes[n], errors[n], positions[n]
       FROM width_bucket(id, ids) n)
    WHERE id = ANY(ids) AND owner = committer
      AND (SELECT epoch = old_epochs[n] AND submitted = old_submitted[n]
             AND document = old_documents[n]
           FROM width_bucket(id, ids) n);
  GET DIAGNOSTICS changed = ROW_COUNT;
  IF changed < cardinality(ids) THEN RAISE SQLSTATE 'CV001'; END IF;
  IF cardinality(event_instances) > 0 THEN
    INSERT INTO covey_history
      SELECT event_instances[n], event_epochs[n], event_numbers[n], event_times[n], event_nodes[n],
        event_steps[n], event_outcomes[n], event_micros[n], event_details[n], event_inputs[n]
      FROM generate_series(1, cardinality(event_instances)) n;
  END IF;
  IF cardinality(part_ids) > 0 THEN
    INSERT INTO covey_documents SELECT * FROM unnest(part_ids, part_totals, parts);
  END IF;
  IF cardinality(dropped) > 0 THEN DELETE FROM covey_documents WHERE id = ANY(dropped); END IF;
  IF cardinality(spent) > 0 THEN DELETE FROM covey_commit_receipts WHERE id = ANY(spent); END IF;
  RETURN 1;
EXCEPTION WHEN SQLSTATE 'CV001' THEN
  RETURN 0;
END $$;
)";

bool OptimisticCommit::suits(const Transaction& transaction, const RestoreDetector::Marks& known) {
  const std::optional<Fence>& fence = transaction.fence;
  if (!fence || !transaction.owner || transaction.vacant || !transaction.submissions.empty() ||
      transaction.changes.empty() || !transaction.signals.empty() || !transaction.discarded.empty())
    return false;
  if (!limits_wanted(transaction).empty() || !order_keys_wanted(transaction).empty()) return false;
  if (!known.verdict.empty() || known.lease.name != fence->name ||
      known.lease.token != fence->token)
    return false;
  std::vector<InstanceId> ids;
  for (const Change& change : transaction.changes) {
    // The function removes only the first part of a document.
    const bool drops_parts = (change.document || change.rewind) &&
                             change.instance.document != change.instance.original &&
                             std::cmp_greater(change.instance.document_bytes, tables::part_bytes);
    if (change.erase || drops_parts || change.effects || !change.instance.links.empty())
      return false;
    ids.push_back(change.instance.id);
  }
  std::ranges::sort(ids);
  return std::ranges::adjacent_find(ids) == ids.end();
}

OptimisticCommit::OptimisticCommit(const Transaction& transaction,
                                   const std::vector<Document>& documents)
    : transaction_(transaction) {
  std::unordered_map<InstanceId, Instance> expected;
  for (const Change& change : transaction.changes)
    expected.emplace(change.instance.id, change.instance).first->second.owner = *transaction.owner;
  plan_ = plan_transaction(transaction, documents,
                           {.row = [&](InstanceId id) { return &expected.at(id); }});
}

/// The function needs the rows in order of id.
sql::Table OptimisticCommit::changed_rows() const {
  std::map<InstanceId, const Instance*> old_rows;
  for (const Change& change : transaction_.changes) old_rows[change.instance.id] = &change.instance;
  sql::Table table(
      "id, old_epoch, old_submitted, old_document, state, owner, queue, weight, recovery, version, "
      "attempts, not_before, document, document_bytes, error, position");
  for (const auto& [id, old] : old_rows) {
    const Instance& row = *plan_.rows.at(id).instance;
    table.add({id, old->epoch, old->submitted, old->document, static_cast<int>(row.state),
               row.owner, row.queue, row.weight, static_cast<int>(row.recovery), row.version,
               row.attempts, row.not_before, row.document, row.document_bytes, sql::Blob{row.error},
               sql::Blob{row.position}});
  }
  return table;
}

bool OptimisticCommit::apply(sql::Connection& db, const RestoreDetector::Marks& known,
                             std::int64_t receipt, const std::vector<std::int64_t>& spent) const {
  const WallTime moment = plan_.outcomes.changes.front().instance.updated;
  const std::array<sql::Value, 9> values{known.identity,
                                         transaction_.fence->name,
                                         transaction_.fence->token,
                                         known.lease.renewals,
                                         *transaction_.owner,
                                         receipt,
                                         spent,
                                         plan_.dropped,
                                         moment};
  std::vector<sql::Table> parts = tables::cut_documents(plan_.added);
  const std::array rows{changed_rows(), tables::history_rows(plan_),
                        parts.empty() ? sql::Table(tables::part_columns) : std::move(parts[0])};
  return db.call("covey_commit_changes", values, rows) == 1;
}

}  // namespace covey::store
