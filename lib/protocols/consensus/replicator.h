#pragma once

#include <map>
#include <set>

#include "consensus/context.h"

namespace covey::raft {

/// The leader's part in Raft, for one term: it copies the log to the followers, decides what is
/// committed, and confirms for reads that it still leads.
class Replicator {
 public:
  /// Appends the term's first entry. It raises `commit`, and calls `Context::changed` if it has.
  Replicator(const Context& context, Index& commit);

  /// Returns the entry's index.
  Index propose(wire::Entry entry);
  /// Whether so much awaits its commit that more would hold up the renewal of leases.
  bool lags() const { return log_.bytes_between(commit_, log_.last()) > 8 * window_bytes_; }
  /// Whether a new list of voters may be proposed. It may differ from the last by one voter.
  bool may_change_voters() const;
  /// These replicas get the log too, so that they can become voters.
  void set_learners(std::set<LogId> learners);
  /// Whether that replica has answered lately, and lacks little.
  bool is_in_step(LogId log) const;
  bool hears(LogId log) const;
  bool hears_majority() const;

  /// Starts a round of heartbeats, and returns its number. Once `confirmed_round` has reached that,
  /// the commit index covers every entry that was committed before this call.
  std::uint64_t confirm_lead();
  std::uint64_t confirmed_round() const;

  void receive(LogId from, const wire::Message& message);
  void tick();

 private:
  struct Follower {
    Index next = 0;
    Index matched = 0;
    Index window_start = 0;  ///< The entries after this and before `next` are on their way.
    std::uint64_t attempt = 0;
    std::uint64_t round = 0;
    TimePoint heard;
    TimePoint moved;  ///< When it last made progress, or was asked why not.
    std::shared_ptr<const Snapshot> snapshot;  ///< While it is being sent.
    std::size_t snapshot_sent = 0;
  };

  bool has_committed() const { return commit_ >= first_; }
  wire::Entry first_entry() const;
  void list_followers();
  void flush();
  void send_heartbeats();
  void send_entries(MemberId to, Follower& follower);
  void send_append(MemberId to, Follower& follower, Index last);
  void send_part(MemberId to, Follower& follower, std::size_t length);
  void probe(MemberId to, Follower& follower);
  void take_progress(MemberId from, Follower& follower, const wire::Progress& progress);
  void advance_commit();

  const Context& context_;
  const Log& log_ = context_.storage.log();
  const LogId self_ = context_.storage.id();
  const std::size_t window_bytes_ = context_.settings.window_bytes();
  Index& commit_;
  const Index first_ = log_.last() + 1;
  Index durable_ = 0;
  Index flushed_ = 0;
  std::map<LogId, Follower> followers_;
  std::set<LogId> learners_;
  std::uint64_t round_ = 0;
  bool round_wanted_ = false;
  Timer flush_timer_{context_.environment, [this] { flush(); }};
  /// Lets a sync that ends after this object know that it is gone.
  const std::shared_ptr<Replicator*> alive_ = std::make_shared<Replicator*>(this);
};

}  // namespace covey::raft
