#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "channel/record.h"
#include "channel/spin_lock.h"
#include "covey/batch.h"
#include "covey/channel.h"

namespace covey {

/// Messages on their way from the application's threads to the loop, packed into batches as they
/// are sent. Each destination has its own bounded queue. Thread-safe.
class Outboxes {
 public:
  /// A queue takes a message of any size while it holds less than this.
  static constexpr std::size_t capacity = std::size_t{512} << 10;
  static constexpr std::size_t overdraft = std::size_t{8} << 20;

  enum class WhenFull {
    wait,
    wait_until_behind,  ///< And then overdraw. It is for the thread that would have to catch up.
    refuse,
    overdraw,
  };

  /// `wake` asks for one call of `take`; it is called with no lock held. It is `urgent` for a
  /// request or reply, for which somebody is waiting.
  explicit Outboxes(std::function<void(bool urgent)> wake) : wake_(std::move(wake)) {}

  Status push(const Address& to, const Record& record, const SendOptions& options, WhenFull full);
  /// Refuses all further messages, and wakes those who wait.
  void close();

  /// Appends the batches of every destination that is not blocked, or with `all` of every one.
  void take(std::vector<Batch>& batches, bool all = false);
  /// While they gather, plain messages cause no `wake` until their queue is half full. The caller
  /// must call `take` soon by itself, and once more after it has ended the gathering.
  void set_gathering(bool gathering);

  void set_members(const View& view, MemberId self);
  void set_sites(std::vector<std::string> sites);
  void set_blocked(MemberId destination, bool blocked);
  /// How much waits for the destination.
  std::size_t queued(MemberId destination) const;
  /// Blocks the destination, with so much of its room taken by an earlier fork of the same name.
  void inherit(MemberId destination, std::size_t bytes);
  /// Holds back the messages that would be delivered to this member itself.
  void set_behind(bool behind);

 private:
  struct Outbox {
    void append(const Record& record);
    void seal();

    MemberId key{};
    std::vector<Batch> sealed;
    /// The destination and flags of the batch being filled, whose body is `chunk[begin, end)`.
    Batch open;
    /// Successive batches are slices of one chunk, so a small one costs no allocation.
    Bytes chunk;
    char* space = nullptr;  ///< The chunk, writable from `end` on, where no slice reaches yet.
    std::size_t begin = 0;
    std::size_t end = 0;
    std::size_t fetched = 0;
    std::size_t bytes = 0;
    bool blocked = false;
    bool listed = false;  ///< In `ready_`.
  };

  /// Returns null if the destination is not in the view.
  Outbox* find(const Address& to);
  bool held(MemberId key, const Outbox& outbox) const;
  /// Puts the outbox in line if it may send, unlocks, and wakes the loop if need be.
  void offer(MemberId key, Outbox& outbox, std::unique_lock<SpinLock>& lock, bool urgent = false);

  const std::function<void(bool urgent)> wake_;
  mutable SpinLock lock_;
  std::condition_variable_any room_;
  /// One for each member, one under `everyone`, and one under `other_sites`.
  std::unordered_map<MemberId, Outbox> outboxes_;
  /// The outbox used last. It is cached because most messages go where the one before went.
  Outbox* latest_ = nullptr;
  std::vector<MemberId> ready_;
  std::vector<std::string> sites_;
  MemberId self_{};
  bool woken_ = false;  ///< A call of `take` has been asked for.
  bool gathering_ = false;
  bool behind_ = false;
  bool closed_ = false;
};

}  // namespace covey
