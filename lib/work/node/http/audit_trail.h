#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "covey/node.h"

namespace covey::http {

/// Writes the API's changes to the node's audit log. An entry is stored before its change is made,
/// with the outcome `unknown`, so a crash cannot leave a change without an entry. What cannot be
/// stored at once is logged, and stored when the store is back. Thread-safe.
class AuditTrail {
 public:
  AuditTrail(Node& node, LogSink log);
  /// Tries once more to store what is waiting, and logs what it cannot.
  ~AuditTrail();
  AuditTrail(const AuditTrail&) = delete;
  AuditTrail& operator=(const AuditTrail&) = delete;

  /// Stores the entry of a change that is about to be made, or throws `Unavailable`.
  void begin(AuditEntry& entry);
  /// The same for a change that is made even if the store is away.
  void begin_or_defer(AuditEntry& entry);
  /// Stores the outcome of an entry that has been begun, now if it can.
  void finish(AuditEntry entry);
  /// The same, but without waiting for the store.
  void finish_later(AuditEntry entry);

  /// Calls `submit`. The submissions of one caller to one process within a second share an entry,
  /// so a stream of them does not wait for the store twice as often.
  std::vector<Receipt> record_submission(const std::string& who, const std::string& process,
                                         const std::function<std::vector<Receipt>()>& submit);

  /// Stores all that is waiting, unless the store is away.
  void flush();

 private:
  struct Submissions {
    std::string who;
    std::string process;
    std::once_flag begun;
    AuditEntry entry;
    bool open = true;  ///< Whether further requests may join.
    int under_way = 0;
    std::vector<InstanceId> stored;
    std::size_t duplicates = 0;
    std::size_t refused = 0;
    std::string last_refusal;
    bool failed = false;  ///< The node was unavailable, so a refused request may have been stored.

    std::string outcome();
  };

  Submissions& join(const std::string& who, const std::string& process);
  void close_submissions();
  void give_up(const AuditEntry& entry) const;

  Node& node_;
  const LogSink log_;
  std::mutex flush_mutex_;  ///< Keeps the entries in order. It is taken before `mutex_`.
  std::atomic<std::uint64_t> failed_flushes_ = 0;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  std::list<Submissions> submissions_;
  std::deque<AuditEntry> waiting_;
  std::thread writer_;
};

}  // namespace covey::http
