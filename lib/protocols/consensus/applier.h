#pragma once

#include <map>

#include "base/expiry_watch.h"
#include "consensus/node.h"
#include "consensus/state/state.h"
#include "consensus/waiting_reads.h"

namespace covey::raft {

/// Applies committed entries to the state, answers the requests that wait for them, ends expired
/// leases and takes snapshots. Whatever may be slow runs off the loop, one job at a time.
class Applier {
 public:
  Applier(const Context& context, Node& node, std::shared_ptr<State> state);

  /// Answers the client once the entry that this leader has just proposed is applied.
  void await_entry(Index index, MemberId client);
  /// Whether this leader has proposed that request, and not yet applied it. Proposing repeats too
  /// would give a slow leader ever more to do.
  bool awaits(MemberId client, std::uint64_t request) const {
    return proposed_.contains({node_.term(), client, request});
  }
  /// Answers once the lead is confirmed in that round, and all that was committed then is applied.
  void await_read(MemberId client, wire::Request request, std::uint64_t round);
  /// Whether so much is waiting that new requests should come back later.
  bool overloaded() const;
  /// Does what has become possible. Call it whenever the node has changed, and at every tick.
  void advance();

 private:
  struct Awaited {
    Term term;
    MemberId client;
    std::uint64_t request;

    auto operator<=>(const Awaited&) const = default;
  };
  /// What one job does, and what it finds.
  struct Work {
    void run(State& state);

    Term term = 0;  ///< In which its reads came.
    Index first = 0;
    std::vector<Log::EntryPointer> entries;
    std::vector<Read> reads;
    std::vector<std::optional<wire::Outcome>> written;
    std::vector<wire::Outcome> read;  ///< For the first of `reads`, or for all if they are small.
    std::vector<wire::Claim> granted;
  };

  void run(bool off_loop, std::function<void(State&)> job, std::function<void()> done);
  void restore();
  void take_snapshot();
  bool snapshot_due() const;
  void forget_applied();
  void choose_reads(Work& work, bool look);
  void finish(Work& work);
  void finish_reads(Work& work);
  void answer(MemberId client, std::uint64_t id, wire::Outcome&& outcome);
  void end_expired_leases();

  const Context& context_;
  const Log& log_ = context_.storage.log();
  Node& node_;
  const std::shared_ptr<State> state_;  ///< A job's alone while `busy_`.
  bool busy_ = false;
  Index applied_ = 0;
  std::map<Index, Awaited> awaited_;
  std::set<Awaited> proposed_;
  Term reads_term_ = 0;
  WaitingReads reads_;
  std::map<MemberId, wire::Message> answers_;
  ExpiryWatch<std::uint64_t, std::uint64_t> leases_;
  TimePoint next_look_;
  /// Voters differ in this, so that they do not all write a snapshot at the same moment.
  const std::size_t snapshot_percent_ = 100 + context_.environment.random() % 25;
};

}  // namespace covey::raft
