#include "store/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "store/attributes.h"

namespace covey::store {
namespace {

using Documents = std::span<const Document>;

/// The first `count` of the documents, which are then left without them.
Documents take(Documents& documents, std::size_t count) {
  return std::exchange(documents, documents.subspan(count)).first(count);
}

// These two give the order of the documents. `Planner` takes them in the same order.
template <typename Visit>
void each_document(const Submission& submission, const Visit& visit) {
  visit(submission.document);
  visit(submission.original.value_or(Bytes()));
  for (const NewAttachment& each : submission.attachments) visit(each.bytes);
}

template <typename Visit>
void each_document(const Change& change, const Visit& visit) {
  visit(change.document.value_or(Bytes()));
  if (!change.effects) return;
  const Effects& effects = *change.effects;
  if (effects.attachments) {
    for (const NewAttachment& each : *effects.attachments) visit(each.kept ? Bytes() : each.bytes);
  }
  for (const Signal& signal : effects.signals) visit(signal.data);
  if (effects.child) each_document(*effects.child, visit);
}

template <typename Item>
Documents take_those_of(const Item& item, Documents& documents) {
  std::size_t count = 0;
  each_document(item, [&](const Bytes&) { ++count; });
  return take(documents, count);
}

class Planner {
 public:
  Planner(const Transaction& transaction, Stored& stored)
      : transaction_(transaction),
        stored_(stored),
        mailboxes_(stored.mailboxes, plan_.mailboxes),
        order_(stored.order, plan_.order),
        limits_(stored.limits, plan_.limits, transaction.now) {
    // Rows point into the outcomes, which therefore must not move.
    plan_.outcomes.submissions.reserve(transaction.submissions.size());
    plan_.outcomes.changes.reserve(transaction.changes.size());
    plan_.rows.reserve(transaction.submissions.size() + transaction.changes.size());
  }

  void submit(const Submission& submission, Documents documents) {
    auto& outcomes = plan_.outcomes.submissions;
    const KeyUse use = key_use(submission);
    if (auto refusal = refuse(submission, use)) return outcomes.push_back(std::move(*refusal));
    Instance& row = outcomes.emplace_back(Outcome{Verdict::applied, submission.instance}).instance;
    create(row, submission, documents);
    order_.join(row);
    if (row.key.empty()) return;
    keys_[{row.process, row.key, submission.digest}] = row.id;
    keys_[{row.process, row.key, ""}] = row.id;
    plan_.keys.push_back({&row, submission.digest, use.any == 0});
  }

  void change(const Change& change, Documents documents) {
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
    order_.change(*old, row, change);
    limits_.change(*old, row, change);
    const bool keeps_input = change.keeps_input && !change.events.empty() && !change.erase;
    record(row, change.events, keeps_input ? row.document : -1);
    change_document(row, change, take(documents, 1).front(), keeps_input);
    Plan::Row& planned = plan_.rows[row.id];
    planned.instance = &row;
    planned.erased = change.erase;
    if (change.erase) {
      index(row, false);
    } else if (change.effects && change.effects->attributes) {
      index(row, false);
      row.attributes = *change.effects->attributes;
      index(row, true);
    }
    if (change.effects || !row.links.empty()) change_links(row, change, documents);
  }

  /// Gives the signal to an instance that sleeps for it, or else keeps it.
  void send(const Signal& signal, const Document& data) {
    const Attachment attachment{signal_attachment(signal.key), add(data), std::ssize(data.bytes)};
    while (const InstanceId id = mailboxes_.take_sleeper(signal.key)) {
      const Instance* sleeper = find(id);
      if (sleeper == nullptr) continue;
      Links links = links_of(*sleeper);
      // Another signal or change of this transaction may have woken it.
      if (std::ranges::count(links.awaits, signal.key) == 0) continue;
      Instance& row = wake(*sleeper, sleeper->owner);
      receive(row, links, attachment);
      row.links = encode(links);
      plan_.rows[id].awaits_changed = true;
      return;
    }
    mailboxes_.keep({0, signal.key, signal.addressee, attachment.id, attachment.bytes, now_});
  }

  void discard(const std::string& key) {
    const std::optional<KeptSignal> kept = mailboxes_.take_kept(key);
    if (!kept) return;
    ++plan_.outcomes.discarded;
    if (kept->document != 0) plan_.dropped.push_back(kept->document);
  }

  Plan finish() {
    auto& submissions = plan_.outcomes.submissions;
    if (std::ranges::count(submissions, Verdict::changed, &Outcome::verdict) == 0) {
      pass_turns();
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
  /// Begins a change that the store itself makes, after which the row waits for a thread.
  Instance& wake(const Instance& old, const std::string& owner) {
    Instance& row = plan_.others.emplace_back(old);
    ++row.epoch;
    row.updated = now_;
    row.state = State::waiting;
    row.owner = transaction_.owner.value_or(owner);
    plan_.rows[row.id].instance = &row;
    return row;
  }

  void pass_turns() {
    for (const OrderEditor::Next& next : order_.next()) {
      const Instance* held = find(next.id);
      if (held == nullptr || held->state != State::held) continue;
      Instance& row = wake(*held, next.owner);
      row.not_before = std::max(row.not_before, next.not_before);
      if (row.not_before != 0) row.state = State::sleeping;
    }
    limits_.wake_waiting([this](const std::string& limit, InstanceId id, const Instance* stored) {
      const Instance* row = plan_.rows.contains(id) ? find(id) : stored;
      if (row == nullptr || row->state != State::limited || row->limits != limit) return false;
      wake(*row, row->owner);
      return true;
    });
    for (const Instance& row : plan_.others) {
      if (row.state == State::waiting) plan_.outcomes.readied.push_back(row);
    }
  }

  void create(Instance& row, const Submission& submission, Documents documents) {
    if (row.id == 0) {
      row.id = stored_.next_id();
      row.epoch = 0;
      row.submitted = 0;
    }
    if (row.epoch == 0) row.epoch = 1;
    if (row.submitted == 0) row.submitted = now_;
    row.updated = now_;
    row.original = row.document = add(documents[0]);
    row.original_bytes = row.document_bytes = std::ssize(documents[0].bytes);
    if (submission.original) {
      row.original = add(documents[1]);
      row.original_bytes = std::ssize(documents[1].bytes);
    }
    if (!submission.attachments.empty()) {
      Links links = links_of(row);
      links.attachments.clear();
      attach(links, submission.attachments, documents.subspan(2));
      row.links = encode(links);
    }
    plan_.rows[row.id] = {.instance = &row, .created = true};
    record(row, submission.events, -1);
    index(row, true);
  }

  void change_links(Instance& row, const Change& change, Documents documents) {
    static const Effects none;
    const Effects& effects = change.effects ? *change.effects : none;
    Links links = links_of(row);
    if (effects.attachments) {
      attach(links, *effects.attachments, take(documents, effects.attachments->size()));
    } else if (change.erase) {
      attach(links, {}, {});
    } else if (change.rewind) {
      attach(links, {{start_attachment, {}, true}}, {});
    }
    for (const Signal& signal : effects.signals) {
      if (signal.key == links.reply_key) links.reply_key.clear();
      send(signal, take(documents, 1).front());
    }
    if (is_finished(row.state) && !links.reply_key.empty())
      send({std::exchange(links.reply_key, {}), {}, links.parent}, {});
    if (effects.child) links.answer = std::to_string(start_child(row, *effects.child, documents));
    if (effects.lock) links.answer = mailboxes_.carry_out(*effects.lock, row.id);
    const std::vector<std::string> before = links.awaits;
    await(row, links, effects.awaits);
    if (links.awaits != before) plan_.rows[row.id].awaits_changed = true;
    row.links = encode(links);
  }

  /// Replaces the attachments, and drops those that are not kept.
  void attach(Links& links, const std::vector<NewAttachment>& wanted, Documents documents) {
    std::map<std::string, Attachment> old;
    for (Attachment& each : std::exchange(links.attachments, {})) old[each.name] = each;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i].kept) {
        links.attachments.push_back(
            {wanted[i].name, add(documents[i]), std::ssize(documents[i].bytes)});
      } else if (auto kept = old.extract(wanted[i].name)) {
        links.attachments.push_back(std::move(kept.mapped()));
      }
    }
    for (const auto& [name, each] : old) {
      if (each.id != 0) plan_.dropped.push_back(each.id);
    }
  }

  InstanceId start_child(const Instance& parent, const Submission& child, Documents documents) {
    Instance& row = plan_.others.emplace_back(child.instance);
    row.owner = parent.owner;
    create(row, child, documents);
    return row.id;
  }

  /// Gives the row a kept signal with one of the keys. If there is none and the row is to sleep, it
  /// gets the next that is sent.
  void await(Instance& row, Links& links, const std::vector<std::string>& keys) {
    if (row.state != State::sleeping) links.awaits.clear();
    if (!is_active(row.state) || keys.empty()) return;
    for (const std::string& key : keys) {
      if (const std::optional<KeptSignal> kept = mailboxes_.take_kept(key))
        return receive(row, links, {signal_attachment(key), kept->document, kept->bytes});
    }
    if (row.state != State::sleeping) return;
    links.awaits = keys;
    for (const std::string& key : keys) mailboxes_.add_sleeper(key, row.id);
  }

  static void receive(Instance& row, Links& links, Attachment signal) {
    links.attachments.push_back(std::move(signal));
    links.awaits.clear();
    if (row.state == State::sleeping) row.state = State::waiting;
    row.not_before = 0;
  }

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

  void change_document(Instance& row, const Change& change, const Document& next, bool keeps_old) {
    if (!change.erase && !change.document && !change.rewind) return;
    if (row.document != 0 && row.document != row.original && !keeps_old)
      plan_.dropped.push_back(row.document);
    if (change.erase && row.original != 0) plan_.dropped.push_back(row.original);
    const bool is_new = change.document && !change.erase;
    row.document = is_new ? add(next) : row.original;
    row.document_bytes = is_new ? std::ssize(next.bytes) : row.original_bytes;
  }

  void index(const Instance& row, bool present) {
    for (auto& [name, value] : terms_of(row.label, row.attributes))
      plan_.terms[{std::move(name), std::move(value), row.id}] = present;
  }

  void record(const Instance& row, const std::vector<Event>& events, DocumentId input) {
    std::int64_t number = 0;
    for (const Event& event : events) {
      plan_.history.push_back({row.id, row.epoch, number++, event});
      plan_.history.back().event.input = std::exchange(input, -1);
      if (event.time == 0) plan_.history.back().event.time = now_;
    }
  }

  const Transaction& transaction_;
  Stored& stored_;
  WallTime now_ = wall_time();
  Plan plan_;
  MailboxEditor mailboxes_;
  OrderEditor order_;
  LimitEditor limits_;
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
  for (const Submission& submission : transaction.submissions) each_document(submission, add);
  for (const Change& change : transaction.changes) each_document(change, add);
  for (const Signal& signal : transaction.signals) add(signal.data);
  return documents;
}

std::int64_t ids_needed(const Transaction& transaction) {
  return std::ssize(transaction.submissions) +
         std::ranges::count_if(transaction.changes, [](const Change& change) {
           return change.effects && change.effects->child;
         });
}

Plan plan_transaction(const Transaction& transaction, const std::vector<Document>& documents,
                      Stored stored) {
  Planner planner(transaction, stored);
  Documents left = documents;
  for (const Submission& each : transaction.submissions)
    planner.submit(each, take_those_of(each, left));
  for (const Change& each : transaction.changes) planner.change(each, take_those_of(each, left));
  for (const Signal& each : transaction.signals) planner.send(each, take(left, 1).front());
  for (const std::string& key : transaction.discarded) planner.discard(key);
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
