#include "protocols/state/state_transfer.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "group/state_transfer.pb.h"
#include "protocols/control.h"
#include "protocols/order/sender_progress.h"
#include "stack/application_signals.h"
#include "stack/registry.h"
#include "stack/timer.h"

namespace covey {
namespace {

/// After a merge the largest subgroup's state stands; of equal ones, that of the oldest member.
/// A view can list a member with others that it had parted from, so its own record counts too.
bool state_stands(const View& view, MemberId self) {
  const Subgroup* primary = nullptr;
  for (const Member& member : view.members) {
    for (const Subgroup& subgroup : view.subgroups) {
      const bool larger = primary == nullptr || subgroup.members.size() > primary->members.size();
      if (larger && std::ranges::count(subgroup.members, member.id) > 0) primary = &subgroup;
    }
  }
  if (primary != nullptr && std::ranges::count(primary->members, self) == 0) return false;
  const MemberId oldest = primary != nullptr ? primary->members.front() : view.coordinator().id;
  return std::ranges::count(view.joined, oldest) == 0;
}

/// Each member numbers its multicasts, so that a state can say which of them it contains.
///
/// A joiner keeps back all multicasts, and asks every member how far it has sent: whatever comes
/// later is sure to reach the joiner. The provider waits until it has delivered that much, keeps
/// multicasts back too, and streams the state. The joiner then delivers those that the state lacks.
/// The request is itself a multicast, so under a total order the state also contains all that was
/// ordered before the joiner came, even from senders that have died since.
class StateTransfer final : public ControlProtocol {
  using Header = wire::StateHeader;

 public:
  StateTransfer(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment),
        backlog_limit_(attributes.size("backlog_bytes")),
        after_merge_(attributes.boolean("after_merge")) {}

  std::size_t overhead() const override { return 64; }

  void handle_down(Batch&& batch) override {
    if (batch.destination != everyone || batch.unreliable) return env().pass_down(std::move(batch));
    multicast_numbered(Header::DATA, std::move(batch));
  }

  void handle_up(Batch&& batch) override {
    const auto bytes = pop_header(batch);
    if (!bytes) {
      const bool stale = batch.destination == everyone && batch.unreliable && keeping_back();
      if (!stale) env().pass_up(std::move(batch));
      return;
    }
    Header header;
    if (!parse(*bytes, header) || !view_) return;
    receive(std::move(header), std::move(batch));
    settle();
  }

  void notify_up(Event&& event) override {
    if (const auto* flow = std::get_if<Flow>(&event)) {
      flow->blocked ? void(full_.insert(flow->destination)) : void(full_.erase(flow->destination));
      if (flow->destination != everyone) env().pass_up(std::move(event));
    } else if (const auto* change = std::get_if<ViewChange>(&event)) {
      view_ = change->view;
      env().pass_up(std::move(event));
      install();
    } else {
      return env().pass_up(std::move(event));
    }
    settle();
  }

  void notify_down(Event&& event) override {
    if (signal_if<KeepState>(event) != nullptr) {
      holding_ = Header::INITIAL;
    } else if (const auto* given = signal_if<StateGiven>(event)) {
      if (serving_ && given->transfer == transfers_) send_part(*given);
      settle();
    } else {
      env().pass_down(std::move(event));
    }
  }

 private:
  /// One try of this member's to get the state.
  struct Attempt {
    std::map<MemberId, Header::Holding> answers;
    SenderProgress floor;
    MemberId provider{};
    std::optional<SenderProgress> covered;  ///< Set once the state is on its way.
    bool first_part = true;
  };

  /// What is known of another member's latest try.
  struct Asker {
    std::uint64_t attempt = 0;
    std::optional<std::uint64_t> unanswered_view;
    std::optional<SenderProgress> floor;  ///< Set while it waits for this member's state.
  };

  struct Serving {
    MemberId joiner{};
    std::uint64_t attempt = 0;
    bool part_wanted = false;
  };

  static constexpr Duration retry_pause = std::chrono::milliseconds(50);
  static constexpr Duration pause_after_failure = std::chrono::seconds(1);
  static constexpr std::size_t batch_cost = 256;

  bool lacks_state() const { return holding_ == Header::INITIAL || holding_ == Header::OUTDATED; }
  bool keeping_back() const { return lacks_state() || serving_; }

  void install() {
    const auto gone = [&](MemberId member) {
      return member != everyone && !view_->contains(member);
    };
    std::erase_if(full_, gone);
    std::erase_if(holders_, gone);
    std::erase_if(held_, gone);
    std::erase_if(askers_, [&](const auto& entry) { return gone(entry.first); });
    delivered_.trim(*view_);
    if (!view_->joined.empty() || !view_->subgroups.empty()) heard_by_all_ = last_sent_ == 0;

    const bool parted = !state_stands(*view_, self_id());
    if (holding_ == Header::CURRENT && after_merge_ && parted) {
      holding_ = Header::OUTDATED;
      env().log(LogLevel::info, "after the merge, this member takes over the larger group's state");
      env().pass_up(Signal{StateCurrent{false}});
    }
    if (serving_ && (lacks_state() || gone(serving_->joiner))) abort_serving();
    const bool arriving = attempt_ && attempt_->covered && !gone(attempt_->provider);
    if (lacks_state() && (!arriving || !view_->subgroups.empty() || parted)) probe();
    for (auto& [member, asker] : askers_) answer_probe(member, asker);
  }

  void receive(Header&& header, Batch&& batch) {
    const MemberId from = batch.origin;
    const bool for_attempt = attempt_ && header.attempt() == attempts_;
    const bool from_provider = for_attempt && from == attempt_->provider;
    switch (header.kind()) {
      case Header::DATA:
      case Header::MARK:
      case Header::FETCH:
        backlog_bytes_ += batch_cost + batch.body.size();
        backlog_.emplace_back(std::move(header), std::move(batch));
        break;
      case Header::PROBE:
        if (serving_ && serving_->joiner == from) abort_serving();
        answer_probe(from, askers_[from] = {header.attempt(), header.view()});
        break;
      case Header::ANSWER:
        if (for_attempt) take_answer(from, header);
        break;
      case Header::BEGIN:
        if (from_provider) attempt_->covered = read_digest(batch.body);
        break;
      case Header::PART:
        if (from_provider && attempt_->covered) take_part(std::move(batch.body), header.last());
        break;
      case Header::ABORT:
        if (from_provider) retry_in(pause_after_failure);
        break;
      case Header::HOLD:
        header.hold() ? void(holders_.insert(from)) : void(holders_.erase(from));
        break;
      default:
        count_malformed();
    }
  }

  /// Does all that the last input has made possible.
  void settle() {
    serve_next();
    while (!keeping_back() && !backlog_.empty()) {
      auto [header, batch] = std::move(backlog_.front());
      backlog_.pop_front();
      backlog_bytes_ -= batch_cost + batch.body.size();
      header.kind() == Header::FETCH ? take_fetch(header, batch)
                                     : deliver(header, std::move(batch));
      serve_next();
    }
    if (serving_ && !serving_->part_wanted && !full_.contains(serving_->joiner)) {
      serving_->part_wanted = true;
      env().pass_up(Signal{StateWanted{transfers_}});
    }
    bound_backlog();
    const bool blocked = full_.contains(everyone) || !holders_.empty();
    if (blocked != std::exchange(blocked_, blocked)) env().pass_up(Flow{everyone, blocked});
  }

  void deliver(const Header& header, Batch&& batch) {
    const bool covered = !delivered_.advance(batch.origin, header.sequence());
    const bool unwanted = header.no_loopback() && batch.origin == self_id();
    if (header.kind() != Header::DATA || unwanted) return;
    if (covered) return env().pass_up(Signal{CoveredByState{std::move(batch)}});
    env().pass_up(std::move(batch));
  }

  /// Withholding credit would stop the state as well, so senders are asked to hold multicasts.
  void bound_backlog() {
    Header header = header_of(Header::HOLD);
    header.set_hold(backlog_bytes_ > backlog_limit_);
    if (!header.hold()) {
      for (const MemberId member : std::exchange(held_, {})) send(member, header);
      return;
    }
    for (const Member& member : view_->members) {
      if (held_.insert(member.id).second) send(member.id, header);
    }
  }

  // The joiner's part.

  void probe() {
    retry_timer_.stop();
    attempt_ = Attempt{};
    Header header = header_of(Header::PROBE, ++attempts_);
    header.set_view(view_->id.number);
    for (const Member& member : view_->members) send(member.id, header);
  }

  void retry_in(Duration pause) {
    attempt_.reset();
    retry_timer_.start(pause);
  }

  void take_answer(MemberId from, const Header& answer) {
    if (!view_->contains(from) || !attempt_->answers.emplace(from, answer.holding()).second) return;
    attempt_->floor.advance(from, answer.sequence());
    if (attempt_->answers.size() != view_->members.size() || attempt_->covered) return;
    const auto holding_of = [&](const Member& member) { return attempt_->answers[member.id]; };
    const Member& best = *std::ranges::max_element(view_->members, {}, holding_of);
    if (holding_of(best) == Header::CURRENT) return fetch_from(best.id);
    if (best.id != self_id()) return retry_in(retry_pause);
    // Nobody has the group's state, so this member's becomes it. A part of one is no state.
    if (holds_part_) env().pass_up(Signal{StateReceived{.first = true, .last = true}});
    become_current();
  }

  void fetch_from(MemberId provider) {
    attempt_->provider = provider;
    Header header = header_of(Header::FETCH, attempts_);
    header.set_provider(on_wire(provider));
    send(everyone, header, write_digest(attempt_->floor));
  }

  void take_part(Bytes part, bool last) {
    holds_part_ = true;
    holding_ = Header::INITIAL;
    bytes_received_ += part.size();
    const bool first = std::exchange(attempt_->first_part, false);
    env().pass_up(Signal{StateReceived{std::move(part), first, last}});
    if (!last) return;
    delivered_ = std::move(*attempt_->covered);
    drop_after_gaps();
    become_current();
  }

  /// The provider may have missed the last words of a sender that died, and this member the
  /// first of those. What it did get of them does not follow from the state.
  void drop_after_gaps() {
    SenderProgress reached = delivered_;
    std::erase_if(backlog_, [&](const auto& kept) {
      const auto& [header, batch] = kept;
      if (header.kind() == Header::FETCH || view_->contains(batch.origin)) return false;
      const bool gap = header.sequence() > reached.of(batch.origin) + 1;
      gap ? void(backlog_bytes_ -= batch_cost + batch.body.size())
          : void(reached.advance(batch.origin, header.sequence()));
      return gap;
    });
  }

  void become_current() {
    holding_ = Header::CURRENT;
    holds_part_ = false;
    attempt_.reset();
    env().pass_up(Signal{StateCurrent{}});
  }

  // The other members' part.

  /// Only once this member's multicasts go to all whom the joiner knows.
  void answer_probe(MemberId joiner, Asker& asker) {
    if (!asker.unanswered_view || *asker.unanswered_view > view_->id.number) return;
    asker.unanswered_view.reset();
    // A provider that came after this member's last multicast would wait for it for ever.
    if (!heard_by_all_) multicast_numbered(Header::MARK, {.origin = self_id()});
    Header header = header_of(Header::ANSWER, asker.attempt);
    header.set_sequence(last_sent_);
    header.set_holding(holding_);
    send(joiner, header);
  }

  void take_fetch(const Header& header, const Batch& batch) {
    const auto asker = askers_.find(batch.origin);
    if (header.provider() != on_wire(self_id()) || asker == askers_.end()) return;
    if (asker->second.attempt == header.attempt()) asker->second.floor = read_digest(batch.body);
  }

  void serve_next() {
    if (serving_ || holding_ != Header::CURRENT) return;
    for (auto& [joiner, asker] : askers_) {
      if (!asker.floor || !delivered_.covers(*asker.floor, *view_)) continue;
      asker.floor.reset();
      serving_ = Serving{joiner, asker.attempt};
      ++transfers_;
      return send(joiner, header_of(Header::BEGIN, asker.attempt), write_digest(delivered_));
    }
  }

  void send_part(const StateGiven& given) {
    if (given.failed) return abort_serving();
    Header header = header_of(Header::PART, serving_->attempt);
    header.set_last(given.last);
    send(serving_->joiner, header, given.part);
    serving_->part_wanted = false;
    if (given.last) serving_.reset();
  }

  void abort_serving() {
    send(serving_->joiner, header_of(Header::ABORT, serving_->attempt));
    serving_.reset();
    env().pass_up(Signal{StateUnwanted{}});
  }

  // The wire.

  static Header header_of(Header::Kind kind, std::uint64_t attempt = 0) {
    Header header;
    header.set_kind(kind);
    header.set_attempt(attempt);
    return header;
  }

  static Bytes write_digest(const SenderProgress& progress) {
    wire::StateDigest digest;
    progress.write(*digest.mutable_sequences());
    return Bytes(digest.SerializeAsString());
  }

  SenderProgress read_digest(const Bytes& bytes) const {
    SenderProgress progress;
    if (wire::StateDigest digest; parse(bytes.view(), digest)) progress.merge(digest.sequences());
    return progress;
  }

  /// It always comes back, since its sender must count it too.
  void multicast_numbered(Header::Kind kind, Batch&& batch) {
    Header header = header_of(kind);
    header.set_sequence(++last_sent_);
    header.set_no_loopback(std::exchange(batch.no_loopback, false));
    push_header(batch, header.SerializeAsString());
    env().pass_down(std::move(batch));
    heard_by_all_ = true;
  }

  void send(MemberId to, const Header& header, Bytes body = {}) {
    Batch batch{.origin = self_id(), .destination = to, .body = std::move(body)};
    push_header(batch, header.SerializeAsString());
    env().pass_down(std::move(batch));
  }

  const std::size_t backlog_limit_;
  const bool after_merge_;
  std::shared_ptr<const View> view_;
  Header::Holding holding_ = Header::NOTHING;

  std::uint64_t last_sent_ = 0;
  bool heard_by_all_ = true;    ///< The last multicast went to every present member.
  std::set<MemberId> full_;     ///< Windows below.
  std::set<MemberId> holders_;  ///< Who asked this member to hold its multicasts.
  bool blocked_ = false;

  SenderProgress delivered_;
  std::deque<std::pair<Header, Batch>> backlog_;
  std::size_t backlog_bytes_ = 0;
  std::set<MemberId> held_;  ///< Whom this member asked to hold theirs.

  std::optional<Attempt> attempt_;
  std::uint64_t attempts_ = 0;
  bool holds_part_ = false;
  Timer retry_timer_{env(), [this] { probe(); }};

  std::map<MemberId, Asker> askers_;
  std::optional<Serving> serving_;
  std::uint64_t& transfers_ = env().counter("transfers_begun");
  std::uint64_t& bytes_received_ = env().counter("bytes_received");
};

}  // namespace

LayerType state_transfer_layer() {
  return {"STATE_TRANSFER",
          "Gives a joiner the application's state, then exactly the multicasts after it",
          Rank::state_transfer,
          {{"backlog_bytes", AttributeType::size, "8M",
            "Multicasts kept back during a transfer; beyond this, senders are made to wait"},
           {"after_merge", AttributeType::boolean, "true",
            "After a merge, members outside the largest subgroup take over its state"}},
          create_layer<StateTransfer>};
}

}  // namespace covey
