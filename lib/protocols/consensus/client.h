#pragma once

#include <functional>
#include <map>
#include <set>

#include "consensus/peers.h"
#include "stack/rate_limit.h"
#include "stack/timer.h"

namespace covey::raft {

/// Finds the leader, and sends it this member's requests until each is answered or given up.
class Client {
 public:
  using Done = std::function<void(wire::Outcome&&)>;

  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void granted(const wire::Claim& claim) = 0;
    /// Word of a grant may have been lost with the old leader.
    virtual void leader_changed() = 0;
  };

  Client(Environment& environment, Peers& peers, Listener& listener)
      : environment_(environment), peers_(peers), listener_(listener) {}

  /// `done` runs once, later, as the layer. Writes take effect in the order of these calls.
  std::uint64_t submit(wire::Operation operation, TimePoint deadline, Done done);
  /// Gives a request up, without a call of its `done`.
  void cancel(std::uint64_t id) { pending_.erase(id); }
  bool knows_leader() const { return leader_ != MemberId{}; }
  /// Why requests get no answer, as far as that is known.
  std::string trouble() const;

  void receive(MemberId from, wire::Message& message);
  void view_changed();

 private:
  struct Pending {
    wire::Request request;
    TimePoint deadline;
    Done done;
    TimePoint late_at;    ///< From then on the leader may have changed.
    TimePoint resend_at;  ///< Unless the leader changes first.
    int sends = 0;
  };

  void flush();
  void prepare(Pending& pending);
  std::uint64_t session_floor() const;
  void resend_all();
  void tick();
  void inquire();
  void give_up(Pending&& pending, const std::string& reason);
  void hear_standing(MemberId from, const wire::Message& message);
  void change_cluster(ClusterId cluster);
  void take_outcome(wire::Outcome& outcome);
  void begin_session(Index since);

  Environment& environment_;
  Peers& peers_;
  Listener& listener_;
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t last_id_ = 0;

  ClusterId cluster_ = 0;
  std::set<MemberId> cluster_members_;  ///< Those in the view that are known to have its logs.
  Term term_ = 0;
  MemberId leader_{};
  std::string reason_;
  std::optional<TimePoint> troubled_since_;
  TimePoint next_inquiry_;
  RateLimit trouble_warning_{std::chrono::seconds(30)};

  std::uint64_t session_ = 0;
  Index since_ = 0;
  std::uint64_t last_sequence_ = 0;

  Timer flush_timer_{environment_, [this] { flush(); }};
  Timer tick_timer_{environment_, [this] { tick(); }};
};

}  // namespace covey::raft
