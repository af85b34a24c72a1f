#pragma once

#include <deque>
#include <optional>
#include <set>

#include "protocols/relay/push_context.h"
#include "stack/site_control.h"

namespace covey::relay {

/// The member that pushes its state to another site.
class PushSender {
 public:
  explicit PushSender(PushContext& context) : context_(context) {}

  void start(const PushState& request);
  void receive(const Peer& from, const PushHeader& header, const Bytes& body);
  void on_snapshot(const Snapshot& snapshot);
  /// Takes an ACK or GONE.
  void on_answer(const Label& answer);
  /// A numbered multicast has been delivered here.
  void on_delivered(MemberId sender, Sequence sequence);
  void on_view();
  void on_site_down(const std::string& site);
  /// Does all that the last input has made possible.
  void settle();
  /// Ends the push, if there is one. An empty `failure` means success.
  void finish(const std::string& failure);

 private:
  enum class Phase {
    offering,     ///< Until the receiver keeps multicasts.
    catching_up,  ///< Until this member has delivered all that the receiver will not have again.
    reading,      ///< Until the application has given the state.
    sending,
    awaiting_end,
  };

  struct Push {
    PushState request;
    std::uint64_t id = 0;
    TimePoint began;
    Phase phase = Phase::offering;
    MemberId receiver{};  ///< Zero while the offer is for the site's master.
    bool site_seen = false;
    /// The senders in whose multicasts the receiver was ahead of this member.
    std::map<MemberId, Position> ahead = {};
    std::set<MemberId> gone = {};
    std::set<MemberId> marked = {};
    std::uint64_t transfer = 0;
    Positions cut = {};
    std::deque<Bytes> parts = {};
    std::size_t bytes_sent = 0;
  };

  std::string objection_to(const PushState& request) const;
  Peer receiver() const;
  void tick();
  void offer();
  void take_ready(MemberId from, const Bytes& body);
  void call_for_markers();
  bool is_awaited(MemberId sender, const Position& position);
  /// A sender whose multicasts the state must yet contain, or none.
  std::optional<Peer> awaited_sender();
  void cut();
  void send_parts();
  std::string delay_reason();

  PushContext& context_;
  std::optional<Push> push_;
  /// Multicasts that the last push took to be lost for good, and the site that it went to.
  Positions written_off_;
  std::string written_off_for_;
  Timer timer_{context_.environment, [this] { tick(); }};
  std::uint64_t& pushed_ = context_.environment.counter("states_pushed");
};

}  // namespace covey::relay
