#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "store/mailboxes.h"
#include "store/store.h"
#include "store/turns.h"

// Works out the writes and outcomes of a transaction, in the same way for every kind of store.
namespace covey::store {

struct Document {
  DocumentId id = 0;
  Bytes bytes;
};

/// A transaction's documents, in the order in which `plan_transaction` takes them. Those that are
/// absent or empty have the id zero.
std::vector<Document> number_documents(const Transaction& transaction,
                                       const std::function<DocumentId()>& next);

/// The instances, purged or not, that have a submission's process and key. Zero stands for none.
struct KeyUse {
  InstanceId same = 0;  ///< The one that had the same document too.
  InstanceId any = 0;
  State ended_as = State::completed;  ///< The state of `same`, if it has been purged.
};

/// What the store holds, as far as the transaction touches it.
struct Stored {
  std::function<const Instance*(InstanceId)> row;
  std::function<KeyUse(const Submission&)> key_use;
  std::function<InstanceId()> next_id;
  Mailboxes mailboxes;  ///< As far as `mailboxes_wanted` asks.
  OrderRead order;      ///< As far as `order_keys_wanted` asks.
  LimitsRead limits;    ///< As far as `limits_wanted` asks.
};

/// How many ids the transaction may take from `Stored::next_id`.
std::int64_t ids_needed(const Transaction& transaction);

struct Plan {
  struct Row {
    const Instance* instance = nullptr;  ///< Points into `outcomes` or `others`.
    bool created = false;
    bool erased = false;
    bool awaits_changed = false;  ///< The keys for which it sleeps are others than before.
  };
  struct Entry {
    InstanceId instance = 0;
    std::int64_t epoch = 0;
    std::int64_t number = 0;
    Event event;
  };
  struct Key {
    const Instance* instance = nullptr;  ///< Points into `outcomes`.
    std::string_view digest;             ///< Points into the transaction.
    bool first = true;                   ///< No other instance has this key.
  };

  Outcomes outcomes;
  std::deque<Instance> others;  ///< The rows that change without having an outcome.
  std::vector<Key> keys;
  std::unordered_map<InstanceId, Row> rows;
  /// A backend writes these three in this order, before it erases any row.
  std::vector<Entry> history;
  std::vector<Document> added;
  std::vector<DocumentId> dropped;
  MailboxWrites mailboxes;
  OrderWrites order;
  LimitUses limits;
  /// Whether an instance now has each name and value by which it can be found.
  std::map<std::tuple<std::string, std::string, InstanceId>, bool> terms;
};

/// If any submission is `changed`, the plan writes nothing.
Plan plan_transaction(const Transaction& transaction, const std::vector<Document>& documents,
                      Stored stored);

/// Throws `Fenced` unless the transaction's conditions hold.
void check_fences(const Transaction& transaction,
                  const std::function<Lease(const std::string&)>& lease);

}  // namespace covey::store
