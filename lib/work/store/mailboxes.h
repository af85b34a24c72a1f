#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/store.h"

// The kept signals, the sleepers and the locks that one transaction reads and writes.
namespace covey::store {

struct HeldLock {
  std::string user;
  InstanceId instance = 0;
  WallTime expires = 0;
};

struct MailboxesWanted {
  /// By key: how many of its oldest kept signals, and of its first sleepers, may be needed.
  std::map<std::string, std::int64_t> kept;
  std::map<std::string, std::int64_t> sleepers;
  std::set<std::string> locks;
  /// Whether the transaction reads or writes any of this, and so must take turns with its like.
  bool any = false;
};
MailboxesWanted mailboxes_wanted(const Transaction& transaction);

struct Mailboxes {
  std::map<std::string, std::deque<KeptSignal>> kept;
  std::map<std::string, std::deque<InstanceId>> sleepers;
  std::map<std::string, HeldLock> locks;
  std::int64_t last_signal = 0;
  std::optional<WallTime> server_time;
};

struct MailboxWrites {
  std::map<std::int64_t, KeptSignal> kept;
  std::vector<std::int64_t> taken;
  std::map<std::string, std::optional<HeldLock>> locks;  ///< Empty for one that is released.
};

/// Changes what has been read, and notes what must be written.
class MailboxEditor {
 public:
  MailboxEditor(Mailboxes& read, MailboxWrites& writes) : read_(read), writes_(writes) {}

  void keep(KeptSignal signal);
  std::optional<KeptSignal> take_kept(const std::string& key);
  void add_sleeper(const std::string& key, InstanceId id) { read_.sleepers[key].push_back(id); }
  /// Returns zero if there is none.
  InstanceId take_sleeper(const std::string& key);
  /// Returns the answer.
  std::string carry_out(const LockRequest& request, InstanceId instance);

 private:
  Mailboxes& read_;
  MailboxWrites& writes_;
};

}  // namespace covey::store
