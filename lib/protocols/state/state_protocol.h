#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "group/state_transfer.pb.h"
#include "protocols/control.h"
#include "protocols/order/delivered_sequences.h"
#include "protocols/state/lineage.h"
#include "protocols/state/state_chooser.h"
#include "protocols/state/state_control.h"
#include "stack/rate_limit.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {

/// Each member numbers its multicasts, so that a state can say which of them it contains.
///
/// A joiner keeps back all multicasts, and asks every member how far it has sent: whatever comes
/// later is sure to reach the joiner. The provider waits until it has delivered that much, keeps
/// multicasts back too, and streams the state. The joiner then delivers those that the state lacks.
/// The request is itself a multicast, so under a total order the state also contains all that was
/// ordered before the joiner came, even from senders that have died since. The provider marks the
/// state's place in that order, and the joiner waits for the mark. Otherwise a provider that dies
/// could leave the joiner with multicasts that nobody else has, or has in another order.
///
/// After a merge every state is in dispute, and all members keep back multicasts until the
/// `StateChooser` has chosen one. The members that held another then fetch it, as joiners do.
///
/// state_transfer.cpp holds the multicasts and the provider's part; state_fetch.cpp the joiner's;
/// state_dispute.cpp a member's part in a contest; state_replacement.cpp what RELAY2 asks for.
class StateTransfer final : public ControlProtocol {
 public:
  StateTransfer(Environment& environment, const Attributes& attributes);

  std::size_t overhead() const override { return 64; }
  void handle_down(Batch&& batch) override;
  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  using Header = wire::StateHeader;

  /// One attempt by this member to fetch the state.
  struct Attempt {
    std::uint64_t number = 0;
    std::map<MemberId, Header> answers;
    DeliveredSequences floor;
    MemberId provider{};
    std::optional<DeliveredSequences> covered;  ///< Set once the state is on its way.
    Lineage lineage;
    bool first_part = true;
    bool whole = false;  ///< The last part has gone up to the application.
    bool taken = false;  ///< The application has the whole state.
    bool mark_due = false;
    bool mark_seen = false;
  };

  /// A state whose last part has gone up, until the application says that it has taken it.
  struct Received {
    std::uint64_t transfer = 0;
    DeliveredSequences covered;
    Lineage lineage;
  };

  /// What is known of another member's latest attempt to fetch the state.
  struct Asker {
    /// The member's probe, which is kept until it has been answered.
    std::optional<Header> probe;
    std::uint64_t attempt = 0;
    std::uint64_t summary_request = 0;        ///< Set while its answer waits for the application.
    std::optional<DeliveredSequences> floor;  ///< Set while it waits for this member's state.
  };

  struct Serving {
    MemberId joiner{};
    std::uint64_t attempt = 0;
    bool part_wanted = false;
  };

  static constexpr std::size_t batch_cost = 256;

  bool lacks_state() const { return holding_ == Header::INITIAL || holding_ == Header::OUTDATED; }
  bool totally_ordered() const { return stack().resolved().find(Rank::sequencer) != nullptr; }
  bool keeping_back() const { return lacks_state() || serving_; }

  void finish_view();
  void install(const ViewChange& change);
  void receive(Header&& header, Batch&& batch);
  void settle();
  void take_from_backlog();
  void deliver(const Header& header, Batch&& batch);
  void bound_backlog();
  void note_leader(std::uint64_t told_view = 0);
  void report_current(bool current);
  void tell_elector(bool current);

  void answer_probes();
  void answer_probe(MemberId joiner, Asker& asker, const StateSummary& summary = {});
  void take_fetch(const Header& header, const Batch& batch);
  void serve_next();
  void send_part(const StateGiven& given);
  void abort_serving();

  void probe();
  void retry_in(Duration pause);
  void take_answer(MemberId from, const Header& answer);
  void choose_provider();
  void note_source(MemberId member);
  void await_source();
  void take_begin(const Header& header, const Batch& batch);
  void take_part(Bytes part, bool last);
  void on_taken(const StateTaken& taken);
  void take_mark(MemberId from, const Header& header);
  void finish_fetch();
  void drop_before_fetch();
  void drop_after_gaps();
  void become_current();

  bool yields() const { return env().self().advertised.contains(yields_state_key); }
  void dispute(const ViewId& last_view, const ViewId& subgroup);
  void note_passage(const ViewId& from);
  void call_for_contest();
  void take_dispute(std::uint64_t view_number);
  bool prepare_claim(Asker& asker);
  void on_summary(const StateSummary& summary);
  void take_verdict(MemberId from, const Header& verdict);

  bool handle_relay_signal(const Event& event);
  void send_annex(const StateAnnex& annex);
  void begin_replacement();
  void end_replacement(EndReplacement::Outcome outcome);

  static Header header_of(Header::Kind kind, std::uint64_t attempt = 0);
  static Bytes write_digest(const DeliveredSequences& progress);
  DeliveredSequences read_digest(const Bytes& bytes) const;
  void multicast_numbered(Header::Kind kind, Batch&& batch);
  void send(MemberId to, const Header& header, Bytes body = {});

  const std::size_t backlog_limit_;
  const bool after_merge_;
  const bool flushed_;  ///< FLUSH is below.
  Connect connect_;
  std::shared_ptr<const View> view_;
  Header::Holding holding_ = Header::NOTHING;
  Lineage lineage_;
  LeaderChange leader_status_;       ///< In `view_`.
  LeaderChange next_leader_status_;  ///< In a view that has yet to come up.

  std::uint64_t last_sent_ = 0;
  bool heard_by_all_ = true;  ///< The last multicast went to every present member.
  /// The destinations whose send windows, in the layers below, are full.
  std::set<MemberId> full_;
  /// The members that have asked this one to hold back its multicasts.
  std::set<MemberId> holders_;
  bool blocked_ = false;

  DeliveredSequences delivered_;
  std::deque<std::pair<Header, Batch>> backlog_;
  std::size_t backlog_bytes_ = 0;
  /// The members that this one has asked to hold back their multicasts.
  std::set<MemberId> held_;

  std::optional<Attempt> attempt_;
  std::optional<Received> received_;
  std::uint64_t attempts_ = 0;
  int failures_to_take_ = 0;
  CappedWarning aborted_{env(), "transfers_aborted"};
  /// Members that were seen with a state, and have not left or died. None if no state is known of.
  std::optional<std::set<MemberId>> known_sources_;
  std::optional<TimePoint> sourceless_since_;
  Timer retry_timer_{env(), [this] { probe(); }};

  bool disputed_ = false;
  bool replacing_ = false;  ///< A contest must wait until the application has the new state.
  wire::StateClaim claim_;
  /// The number of the latest view in which another member called for a contest.
  std::uint64_t disputed_view_ = 0;
  std::uint64_t summary_requests_ = 0;
  StateChooser chooser_{env(), attempts_,
                        [this](MemberId to, const Header& header) { send(to, header); }};

  std::map<MemberId, Asker> askers_;
  std::optional<Serving> serving_;
  std::uint64_t& transfers_ = env().counter("transfers_begun");
  std::uint64_t& bytes_received_ = env().counter("bytes_received");
};

}  // namespace covey
