#include "store/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

namespace covey::store {
namespace {

class Planner {
 public:
  Planner(const Transaction& transaction, const Stored& stored)
      : transaction_(transaction), stored_(stored) {
    // Rows point into the outcomes, which therefore must not move.
    plan_.outcomes.submissions.reserve(transaction.submissions.size());
    plan_.outcomes.changes.reserve(transaction.changes.size());
    plan_.rows.reserve(transaction.submissions.size() + transaction.changes.size());
  }

  void submit(const Submission& submission, const Document& document, const Document& original) {
    auto& outcomes = plan_.outcomes.submissions;
    const KeyUse use = key_use(submission);
    if (auto refusal = refuse(submission, use)) return outcomes.push_back(std::move(*refusal));
    Instance& row = outcomes.emplace_back(Outcome{Verdict::applied, submission.instance}).instance;
    if (row.id == 0) {
      row.id = stored_.next_id();
      row.epoch = 0;
      row.submitted = 0;
    }
    if (row.epoch == 0) row.epoch = 1;
    if (row.submitted == 0) row.submitted = now_;
    row.updated = now_;
    row.original = row.document = add(document);
    row.original_bytes = row.document_bytes = static_cast<std::int64_t>(document.bytes.size());
    if (submission.original) {
      row.original = add(original);
      row.original_bytes = static_cast<std::int64_t>(original.bytes.size());
    }
    if (!row.key.empty()) {
      keys_[{row.process, row.key, submission.digest}] = row.id;
      keys_[{row.process, row.key, ""}] = row.id;
      plan_.keys.push_back({&row, submission.digest, use.any == 0});
    }
    plan_.rows[row.id] = {.instance = &row, .created = true};
    record(row, submission.events);
  }

  void change(const Change& change, const Document& document) {
    auto& outcomes = plan_.outcomes.changes;
    const Instance* old = find(change.instance.id);
    if (!old) {
      outcomes.push_back({Verdict::missing, {.id = change.instance.id}});
      return;
    }
    // After a failover, the id of a row that was read but never confirmed may be another's.
    const bool other =
        change.instance.submitted != 0 && change.instance.submitted != old->submitted;
    if (other || old->epoch != change.instance.epoch ||
        (transaction_.owner && old->owner != *transaction_.owner)) {
      outcomes.push_back({Verdict::conflict, *old});
      return;
    }
    Instance& row = outcomes.emplace_back(Outcome{Verdict::applied, *old}).instance;
    take_edits(row, change.instance);
    if (change.erase) {
      replace_document(row, row.original, 0);
      if (row.original != 0) plan_.dropped.push_back(row.original);
    } else if (change.document) {
      replace_document(row, add(document), static_cast<std::int64_t>(document.bytes.size()));
    } else if (change.rewind) {
      replace_document(row, row.original, row.original_bytes);
    }
    Plan::Row& planned = plan_.rows[row.id];
    planned.instance = &row;
    planned.erased = change.erase;
    record(row, change.events);
  }

  Plan finish() {
    auto& submissions = plan_.outcomes.submissions;
    if (std::ranges::count(submissions, Verdict::changed, &Outcome::verdict) == 0) {
      return std::move(plan_);
    }
    for (auto* outcomes : {&submissions, &plan_.outcomes.changes}) {
      for (Outcome& outcome : *outcomes) {
        if (outcome.verdict != Verdict::changed) outcome = {Verdict::withheld};
        // The other document was in this transaction, and so has no instance.
        if (plan_.rows.contains(outcome.instance.id)) outcome.instance = {};
      }
    }
    return {std::move(plan_.outcomes)};
  }

 private:
  const Instance* find(InstanceId id) const {
    const auto planned = plan_.rows.find(id);
    if (planned == plan_.rows.end()) return stored_.row(id);
    return planned->second.erased ? nullptr : planned->second.instance;
  }

  KeyUse key_use(const Submission& submission) const {
    const Instance& row = submission.instance;
    if (row.key.empty()) return {};
    KeyUse use = stored_.key_use(submission);
    const auto planned = [&](std::string_view digest, InstanceId stored) {
      const auto found = keys_.find({row.process, row.key, digest});
      return stored != 0 || found == keys_.end() ? stored : found->second;
    };
    use.same = planned(submission.digest, use.same);
    use.any = planned("", use.any);
    return use;
  }

  /// The outcome of a submission that is not to be stored.
  std::optional<Outcome> refuse(const Submission& submission, const KeyUse& use) const {
    for (const InstanceId id : {submission.instance.id, use.same}) {
      if (const Instance* twin = id != 0 ? find(id) : nullptr) {
        return Outcome{Verdict::duplicate, *twin};
      }
    }
    if (use.same != 0) {
      return Outcome{Verdict::duplicate, {.id = use.same, .state = use.ended_as}, true};
    }
    if (use.any == 0 || submission.run_if_changed) return std::nullopt;
    return Outcome{Verdict::changed, {.id = use.any}};
  }

  void take_edits(Instance& row, const Instance& edited) const {
    ++row.epoch;
    row.updated = now_;
    row.state = edited.state;
    row.owner = edited.owner;
    row.queue = edited.queue;
    row.weight = edited.weight;
    row.recovery = edited.recovery;
    row.version = edited.version;
    row.attempts = edited.attempts;
    row.not_before = edited.not_before;
    row.error = edited.error;
    row.position = edited.position;
  }

  DocumentId add(const Document& document) {
    if (document.id != 0) plan_.added.push_back(document);
    return document.id;
  }

  void replace_document(Instance& row, DocumentId next, std::int64_t bytes) {
    if (row.document != 0 && row.document != row.original) plan_.dropped.push_back(row.document);
    row.document = next;
    row.document_bytes = bytes;
  }

  void record(const Instance& row, const std::vector<Event>& events) {
    std::int64_t number = 0;
    for (const Event& event : events) {
      plan_.history.push_back({row.id, row.epoch, number++, event});
      if (event.time == 0) plan_.history.back().event.time = now_;
    }
  }

  const Transaction& transaction_;
  const Stored& stored_;
  WallTime now_ = wall_time();
  Plan plan_;
  /// This transaction's own instances by process, key and digest. The empty digest stands for any.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, InstanceId> keys_;
};

}  // namespace

std::vector<Document> number_documents(const Transaction& transaction,
                                       const std::function<DocumentId()>& next) {
  std::vector<Document> documents;
  documents.reserve(2 * transaction.submissions.size() + transaction.changes.size());
  const auto add = [&](Bytes bytes) {
    const DocumentId id = bytes.empty() ? 0 : next();
    documents.push_back({id, std::move(bytes)});
  };
  for (const Submission& submission : transaction.submissions) {
    add(submission.document);
    add(submission.original.value_or(Bytes()));
  }
  for (const Change& change : transaction.changes) add(change.document.value_or(Bytes()));
  return documents;
}

Plan plan_transaction(const Transaction& transaction, const std::vector<Document>& documents,
                      const Stored& stored) {
  Planner planner(transaction, stored);
  auto document = documents.begin();
  for (const Submission& submission : transaction.submissions) {
    planner.submit(submission, document[0], document[1]);
    document += 2;
  }
  for (const Change& change : transaction.changes) planner.change(change, *document++);
  return planner.finish();
}

void check_fences(const Transaction& transaction,
                  const std::function<Lease(const std::string&)>& lease) {
  if (transaction.fence) {
    const Lease held = lease(transaction.fence->name);
    if (held.holder.empty() || held.token != transaction.fence->token) {
      throw Fenced(fmt::format("the lease {} has been lost", transaction.fence->name));
    }
  }
  if (transaction.vacant && !lease(*transaction.vacant).holder.empty()) {
    throw Fenced(fmt::format("the lease {} is held", *transaction.vacant));
  }
}

}  // namespace covey::store
