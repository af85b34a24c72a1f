#include "protocols/order/sequencer.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "group/sequencer.pb.h"
#include "protocols/control.h"
#include "protocols/order/delivered_sequences.h"
#include "protocols/order/order_log.h"
#include "protocols/order/view_sequencer.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

/// Senders forward their multicasts to the coordinator, which gives each a place and multicasts it.
///
/// When a sequencer dies, survivors may have got different amounts of its stream. So every member
/// keeps what it has delivered until all have. A new coordinator, or the one after a merge, first
/// flushes: it collects what the members kept and multicasts it, and each takes what continues its
/// own order. Then it opens an epoch, and senders forward again what they have not seen delivered.
/// Members on the far side of a partition may have delivered such a multicast already, so each
/// member drops the repeats for itself. A joiner learns what those are from its opening.
class Sequencer final : public ControlProtocol {
  using Header = wire::SequencerHeader;

 public:
  Sequencer(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment),
        attributes_(attributes),
        window_(attributes.size("window_bytes")) {}

  std::size_t overhead() const override { return 128; }

  void handle_down(Batch&& batch) override {
    if (batch.destination != everyone || batch.unreliable) return env().pass_down(std::move(batch));
    OrderEntry entry{.sequence = ++last_sent_, .batch = std::move(batch)};
    entry.batch.origin = self_id();
    own_.push(entry);
    if (epoch_open_) forward(entry);
    settle();
  }

  void handle_up(Batch&& batch) override {
    const auto bytes = pop_header(batch);
    if (!bytes) return env().pass_up(std::move(batch));
    Header header;
    if (!parse(*bytes, header) || !view_) return;
    if (header.view() > view_->id.number) {
      // A multicast may come from a member that the application has not yet seen in a view.
      early_.emplace_back(std::move(header), std::move(batch));
      return;
    }
    receive(header, std::move(batch));
    settle();
  }

  void notify_up(Event&& event) override {
    // The limit on the log bounds what this layer has in the multicast window below.
    const auto* flow = std::get_if<Flow>(&event);
    if (flow != nullptr && flow->destination == everyone) return;
    const auto* change = std::get_if<ViewChange>(&event);
    auto view = change != nullptr ? change->view : nullptr;
    if (change != nullptr && change->merged) merged_in_ = view->id.number;
    if (view) note_returns(*view);
    env().pass_up(std::move(event));
    if (view) install(std::move(view));
  }

  void notify_down(Event&& event) override {
    state_kept_ |= builtin_if<StateCurrent>(event) != nullptr;
    if (!std::holds_alternative<Leave>(event)) return env().pass_down(std::move(event));
    leave_ = std::get<Leave>(event);
    leave_timer_.start(time_to_drain(leave_, attributes_, env().now()));
    settle();
  }

 private:
  /// The state that a member holds only while it is the coordinator, and so orders the multicasts.
  struct CoordinatorState {
    ViewId epoch;
    /// The members that have yet to answer the flush. The epoch opens when there are none.
    std::set<MemberId> unflushed;
    /// The members that joined after the flush.
    std::set<MemberId> joiners;
    std::map<OrderPlace, OrderEntry> recovered;
    /// Multicasts that wait for a place. This is bounded, because a sender gets room to send more
    /// only when it delivers its own.
    OrderLog waiting;
    std::map<MemberId, OrderPlace> acknowledged;
    OrderPlace last;
    OrderPlace stable;
    bool opening_due = false;  ///< A joiner waits for a place to start from.
  };

  static constexpr Duration ack_delay = std::chrono::milliseconds(20);
  static constexpr Duration noteworthy_stall = std::chrono::seconds(10);
  static constexpr std::size_t remembered_epochs = 64;

  void note_returns(const View& view) {
    for (const auto& [member, reason] : view.departed) returned_in_.erase(member.id);
    if (!merged_in_) return;
    for (const MemberId member : view.joined) returned_in_[member] = view.id.number;
  }

  bool gained_older_member() const {
    // The pointers are into one list, which has the oldest member first.
    return !view_->joined.empty() && view_->find(view_->joined.front()) < view_->find(self_id());
  }

  void install(std::shared_ptr<const View> view) {
    if (!view_) first_sequencer_ = sequencer_ = view->coordinator().id;
    view_ = std::move(view);
    // Two groups may admit one joiner. If it goes over to the second before it has started in the
    // first, it starts at the opening that the second has made for it.
    const bool gone_over = !merged_in_ && gained_older_member();
    if (gone_over && tip_ == OrderPlace{}) first_sequencer_ = view_->coordinator().id;
    progress_.trim(*view_);
    if (view_->coordinator().id != self_id() || left_) {
      coordinator_state_.reset();
      // The coordinator may take this member for a joiner, if it never saw the view before.
      const MemberId coordinator = view_->coordinator().id;
      if (coordinator != sequencer_ && !left_) send(coordinator, Header::STRAYED, {}, {});
    } else if (coordinator_state_ && coordinator_state_->unflushed.empty() &&
               view_->subgroups.empty()) {
      continue_reign();
    } else {
      begin_flush();
    }
    // If a departed member is merged back, its stream of multicasts continues after a gap.
    if (!view_->contains(sequencer_)) {
      sequencer_ = {};
      epoch_open_ = false;
    }
    for (auto& [header, batch] : std::exchange(early_, {})) {
      // A view that this member skipped may have lacked members that still need the entries.
      if (header.view() < view_->id.number) header.clear_stable();
      if (header.view() <= view_->id.number) {
        receive(header, std::move(batch));
      } else if (view_->contains(batch.origin) || header.kind() == Header::FLUSH) {
        // A flush may be for a merge that brings its sender back.
        early_.emplace_back(std::move(header), std::move(batch));
      }
    }
    if (epoch_open_ && withheld_) forward_all();
    settle();
  }

  void receive(const Header& header, Batch&& batch) {
    const MemberId from = batch.origin;
    const ViewId epoch = decode(header.epoch()).epoch;
    const bool to_me =
        coordinator_state_ && coordinator_state_->epoch == epoch && view_->contains(from);
    switch (header.kind()) {
      case Header::ORDERED:
        if (from == sequencer_) follow(decode(header, std::move(batch)), decode(header.stable()));
        break;
      case Header::FLUSH:
        if (from == view_->coordinator().id) answer_flush(from, epoch);
        break;
      case Header::RECOVERED:
        if (from == sequencer_) recover(decode(header, std::move(batch)));
        break;
      case Header::FORWARD:
        if (to_me) coordinator_state_->waiting.push(decode(header, std::move(batch)));
        break;
      case Header::ACK:
        if (to_me) coordinator_state_->acknowledged[from] = decode(header.place());
        break;
      case Header::KEPT:
        if (to_me)
          coordinator_state_->recovered.emplace(decode(header.place()),
                                                decode(header, std::move(batch)));
        break;
      case Header::FLUSHED:
        if (to_me) count_flushed(from);
        break;
      case Header::STRAYED:
        if (coordinator_state_ && coordinator_state_->joiners.contains(from)) begin_flush();
        break;
      default:
        count_malformed();
    }
  }

  // Every member's part.

  /// A sequencer that this member's view has replaced would order the entry only for the members of
  /// its own view, which after a merge are too few.
  void forward(const OrderEntry& entry) {
    if (sequencer_ != view_->coordinator().id) return void(withheld_ = true);
    if (sequencer_ != self_id()) return send(sequencer_, Header::FORWARD, tip_.epoch, entry);
    if (coordinator_state_) coordinator_state_->waiting.push(entry);
  }

  void forward_all() {
    withheld_ = false;
    for (const OrderEntry& entry : own_.entries()) forward(entry);
  }

  /// Takes the next ordered entry. The sequencer's stream has no gaps, so a gap here means that
  /// this member has only just begun to receive it.
  void follow(OrderEntry entry, const OrderPlace& stable) {
    // A member starts at an opening, which is an empty entry without a sender. It forwards no
    // multicast before that.
    const bool opening = entry.batch.origin == MemberId{};
    if (entry.place <= tip_ || (!epoch_open_ && !opening)) return;
    if (entry.place.position != 1 && entry.place != tip_.next()) kept_ = {};
    unacknowledged_ += entry.bytes();
    const bool opens = !std::exchange(epoch_open_, true);
    deliver(std::move(entry));
    kept_.drop_while([&](const OrderEntry& kept) { return kept.place <= stable; });
    if (opens) forward_all();
    if (coordinator_state_) return;
    if (unacknowledged_ >= window_ / 8) return acknowledge();
    if (!ack_timer_.running()) ack_timer_.start(ack_delay);
  }

  /// Takes an entry of an earlier epoch if it is the next in this member's own order. Other
  /// entries are from before, or from the far side of a partition.
  void recover(OrderEntry entry) {
    const bool missed_opening = entry.place.position == 1 && entry.place > tip_ &&
                                std::ranges::count(flushed_for_, entry.place.epoch) > 0;
    // The sequencer that admitted this member may have died before its opening got here.
    const bool missed_start = tip_ == OrderPlace{} && entry.batch.origin == MemberId{} &&
                              entry.place.epoch.creator == first_sequencer_;
    if (entry.place != tip_.next() && !missed_opening && !missed_start) return fill_gap(entry);
    ++recovered_;
    deliver(std::move(entry));
  }

  /// Two members can follow different sequencers for a while, and yet never leave each other's
  /// views. Each then delivers the other's missing multicasts late.
  void fill_gap(const OrderEntry& entry) {
    if (tip_ == OrderPlace{} || entry.blank) return;
    const std::uint64_t epoch = entry.place.epoch.number;
    if (epoch < first_owed_epoch_) return;
    // A merge replays nothing of a sender that was gone, and STATE_TRANSFER settles it by itself.
    const MemberId sender = entry.batch.origin;
    const auto returned = returned_in_.find(sender);
    const bool was_gone =
        !view_->contains(sender) || (returned != returned_in_.end() && epoch < returned->second);
    if ((merged_in_ || epoch < merge_epoch_) && (state_kept_ || was_gone)) return;
    // A joiner that founded a group of its own meanwhile was never told where each sender starts.
    const std::uint64_t last = progress_.of(sender);
    if (last == 0 || entry.sequence == last + 1) pass_up_once(entry);
  }

  /// When an epoch opens, all members that followed the same order have reached the same place in
  /// it.
  void check_order(const OrderEntry& opening) {
    wire::SequencerProgress told;
    if (!parse(opening.batch.body.view(), told)) return;
    if (tip_ == OrderPlace{}) {
      // A state must get every late multicast that the others' states get, and no other.
      const bool as_the_others = state_kept_ && told.has_merge_epoch();
      first_owed_epoch_ = as_the_others ? 0 : opening.place.epoch.number;
      if (as_the_others) merge_epoch_ = told.merge_epoch();
      return progress_.merge(told.delivered());
    }
    if (opening.place.position != 1) return;
    if (merged_in_) {
      // The opening of an epoch from before the merge can arrive after the merged view.
      if (opening.place.epoch.number < *merged_in_) return;
      merge_epoch_ = opening.place.epoch.number;
      return merged_in_.reset();
    }
    if (told.has_tip() && decode(told.tip()) != tip_)
      env().pass_up(builtin_signal(OrderDiverged{tip_}));
  }

  void pass_up_once(const OrderEntry& entry) {
    const bool own = entry.batch.origin == self_id();
    if (own)
      own_.drop_while([&](const OrderEntry& sent) { return sent.sequence <= entry.sequence; });
    const bool fresh = progress_.advance(entry.batch.origin, entry.sequence);
    const bool wanted = (fresh || state_kept_) && !entry.blank;
    if (wanted && !(own && entry.batch.no_loopback)) env().pass_up(Batch(entry.batch));
  }

  void deliver(OrderEntry entry) {
    if (entry.batch.origin == MemberId{}) check_order(entry);
    tip_ = entry.place;
    pass_up_once(entry);
    kept_.push(std::move(entry));
  }

  void acknowledge() {
    ack_timer_.stop();
    unacknowledged_ = 0;
    if (epoch_open_ && sequencer_ != self_id()) send(sequencer_, Header::ACK, tip_.epoch, {tip_});
  }

  void await_epoch(MemberId coordinator, const ViewId& epoch) {
    sequencer_ = coordinator;
    epoch_open_ = false;
    flushed_for_.push_back(epoch);
    if (flushed_for_.size() > remembered_epochs) flushed_for_.pop_front();
  }

  void answer_flush(MemberId coordinator, const ViewId& epoch) {
    await_epoch(coordinator, epoch);
    for (const OrderEntry& entry : kept_.entries()) send(coordinator, Header::KEPT, epoch, entry);
    send(coordinator, Header::FLUSHED, epoch, {.batch = {.body = written_progress()}});
  }

  Bytes written_progress() const {
    wire::SequencerProgress progress;
    progress_.write(*progress.mutable_delivered());
    encode(tip_, *progress.mutable_tip());
    progress.set_merge_epoch(merged_in_ ? view_->id.number : merge_epoch_);
    return Bytes(progress.SerializeAsString());
  }

  // The coordinator's part.

  void begin_flush() {
    ++flushes_;
    await_epoch(self_id(), view_->id);
    coordinator_state_ = CoordinatorState{.epoch = view_->id, .last = {view_->id}};
    for (const Member& member : view_->members) coordinator_state_->unflushed.insert(member.id);
    for (const OrderEntry& entry : kept_.entries())
      coordinator_state_->recovered.emplace(entry.place, entry);
    send(everyone, Header::FLUSH, coordinator_state_->epoch, {});
    count_flushed(self_id());
  }

  void count_flushed(MemberId member) {
    if (coordinator_state_->unflushed.erase(member) == 0 || !coordinator_state_->unflushed.empty())
      return;
    for (auto& [place, entry] : std::exchange(coordinator_state_->recovered, {})) {
      send(everyone, Header::RECOVERED, coordinator_state_->epoch, entry);
      recover(std::move(entry));
    }
    coordinator_state_->acknowledged.clear();
    for (const Member& other : view_->members) coordinator_state_->acknowledged[other.id] = {};
    order_opening();
  }

  void continue_reign() {
    std::erase_if(coordinator_state_->acknowledged,
                  [&](const auto& entry) { return !view_->contains(entry.first); });
    for (const MemberId joiner : view_->joined)
      coordinator_state_->acknowledged[joiner] = coordinator_state_->last;
    std::erase_if(coordinator_state_->joiners,
                  [&](MemberId joiner) { return !view_->contains(joiner); });
    coordinator_state_->joiners.insert(view_->joined.begin(), view_->joined.end());
    coordinator_state_->opening_due |= !view_->joined.empty();
  }

  void order_opening() { order({.blank = true, .batch = {.body = written_progress()}}); }

  void order(OrderEntry entry) {
    entry.place = coordinator_state_->last = coordinator_state_->last.next();
    send(everyone, Header::ORDERED, coordinator_state_->epoch, entry);
    follow(std::move(entry), coordinator_state_->stable);
  }

  void order_waiting() {
    for (;;) {
      coordinator_state_->acknowledged[self_id()] = coordinator_state_->stable =
          coordinator_state_->last;
      for (const auto& entry : coordinator_state_->acknowledged) {
        coordinator_state_->stable = std::min(coordinator_state_->stable, entry.second);
      }
      kept_.drop_while(
          [&](const OrderEntry& kept) { return kept.place <= coordinator_state_->stable; });
      if (coordinator_state_->opening_due) {
        // The other members must have every entry that comes before a joiner's start. Otherwise
        // this member's death could leave a gap, followed by entries that only the joiner can
        // deliver.
        if (coordinator_state_->stable < coordinator_state_->last) return;
        coordinator_state_->opening_due = false;
        order_opening();
      } else {
        if (coordinator_state_->waiting.empty() || kept_.bytes() >= window_) return;
        order(coordinator_state_->waiting.pop());
      }
    }
  }

  /// Does all that the last input has made possible.
  void settle() {
    if (coordinator_state_ && coordinator_state_->unflushed.empty()) order_waiting();
    const bool blocked = own_.bytes() >= (blocked_ ? window_ / 4 : window_ / 2);
    if (blocked != std::exchange(blocked_, blocked)) env().pass_up(Flow{everyone, blocked});
    if (leave_timer_.running() && own_.empty()) leave();
    if (own_.empty() || stall_timer_.running()) return;
    oldest_unordered_ = own_.entries().front().sequence;
    stall_timer_.start(noteworthy_stall);
  }

  void check_stall() {
    if (view_ && !own_.empty() && own_.entries().front().sequence == oldest_unordered_) {
      env().log(LogLevel::warning,
                "multicasts have waited 10 s to be ordered. A member takes no messages, or is of "
                "release 0.1 and lacks SEQUENCER");
    }
    settle();
  }

  void leave() {
    leave_timer_.stop();
    left_ = true;
    coordinator_state_.reset();
    std::size_t unordered = 0;
    for (const OrderEntry& entry : own_.entries()) unordered += entry.batch.body.size();
    if (!own_.empty()) env().pass_up(builtin_signal(Undelivered{unordered, "the sequencer"}));
    env().pass_down(leave_);
  }

  void send(MemberId to, Header::Kind kind, const ViewId& epoch, const OrderEntry& entry) {
    Header header;
    header.set_kind(kind);
    header.set_view(to == everyone ? view_->id.number : 0);
    encode(OrderPlace{epoch}, *header.mutable_epoch());
    encode(entry, header);
    if (kind == Header::ORDERED) encode(coordinator_state_->stable, *header.mutable_stable());
    Batch batch{.origin = self_id(),
                .destination = to,
                .no_loopback = to == everyone,
                .headers = entry.batch.headers,
                .body = entry.batch.body};
    push_header(batch, header.SerializeAsString());
    env().pass_down(std::move(batch));
  }

  const Attributes& attributes_;
  const std::size_t window_;
  std::shared_ptr<const View> view_;
  std::vector<std::pair<Header, Batch>> early_;

  /// This member's own multicasts that it has sent and not yet delivered.
  OrderLog own_;
  std::uint64_t last_sent_ = 0;
  /// The sequence number of the oldest own multicast that was still unordered when `stall_timer_`
  /// started.
  std::uint64_t oldest_unordered_ = 0;
  bool withheld_ = false;  ///< Some of `own_` were not forwarded, though an epoch was open.
  bool blocked_ = false;
  Leave leave_;
  bool left_ = false;

  MemberId first_sequencer_{};
  MemberId sequencer_{};
  bool epoch_open_ = false;  ///< An entry has come from `sequencer_` since it took over.
  /// The number of the latest merged view, until an epoch has opened for it.
  std::optional<std::uint64_t> merged_in_;
  std::uint64_t merge_epoch_ = 0;  ///< The epoch that opened for the merge before that.
  /// For the members that a merge, or a view just after one, has added: the number of that view.
  std::map<MemberId, std::uint64_t> returned_in_;
  /// Earlier epochs are from before this member's join. Others may still keep entries of those.
  std::uint64_t first_owed_epoch_ = 0;
  std::deque<ViewId> flushed_for_;
  /// The place of the last entry delivered.
  OrderPlace tip_;
  /// Entries that this member has delivered, but other members perhaps have not.
  OrderLog kept_;
  DeliveredSequences progress_;
  /// Whether the application keeps state. If so, STATE_TRANSFER drops repeated multicasts in place
  /// of this layer, because a state that was taken over may lack some of them.
  bool state_kept_ = false;
  std::size_t unacknowledged_ = 0;
  std::optional<CoordinatorState> coordinator_state_;

  Timer ack_timer_{env(), [this] { acknowledge(); }};
  Timer stall_timer_{env(), [this] { check_stall(); }};
  Timer leave_timer_{env(), [this] { leave(); }};
  std::uint64_t& flushes_ = env().counter("flushes");
  std::uint64_t& recovered_ = env().counter("recovered_batches");
};

std::unique_ptr<Protocol> create_sequencer(Environment& environment, const Attributes& attributes) {
  if (has_flush(StackEnvironment::of(environment).resolved()))
    return create_view_sequencer(environment, attributes);
  return create_layer<Sequencer>(environment, attributes);
}

}  // namespace

LayerType sequencer_layer() {
  return {
      "SEQUENCER",
      "Delivers all reliable multicasts in one order",
      Rank::sequencer,
      {{"window_bytes", AttributeType::size, "4M",
        "The most that is ordered but not yet delivered everywhere; a sender may have half", 1e4},
       {"leave_timeout", AttributeType::duration, "2s",
        "If written, the least that a leaver waits for its last multicasts to be ordered"}},
      create_sequencer,
      {},
      needed_by_all};
}

}  // namespace covey
