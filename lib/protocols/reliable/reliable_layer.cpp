#include "protocols/reliable/reliable_layer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "config/text.h"
#include "group/reliable.pb.h"
#include "protocols/reliable/frag.h"
#include "stack/runs.h"
#include "stack/signals.h"

namespace covey {
namespace {

constexpr std::size_t max_early_frames = 32;
constexpr std::size_t max_former_members = 4 * limits::members;
/// A sequence, a stamp and the length of a run, each a field number and a varint.
constexpr std::size_t max_data_header_bytes = 24;
/// No run takes more sequence numbers than this.
constexpr std::size_t longest_run = 128;
/// A sender that waits for less than this is not reported, since short waits are normal under flow
/// control.
constexpr Duration noteworthy_block = std::chrono::seconds(2);
constexpr std::size_t max_named_blockers = 64;

void encode_ack(const Ack& ack, wire::Reliable::Ack& out) {
  out.set_unsynced(ack.unsynced);
  out.set_received(ack.received);
  out.set_consumed(ack.consumed);
  out.set_seen(ack.seen);
  out.set_echo(ack.echo);
  for (const Ack::Gap& gap : ack.gaps) {
    out.add_gaps(gap.first - ack.received);
    out.add_gaps(gap.count);
  }
}

Ack decode_ack(const wire::Reliable::Ack& in) {
  Ack ack{in.unsynced(), in.received(), in.consumed(), in.seen(), {}, in.echo()};
  for (int i = 0; i + 1 < in.gaps_size() && ack.gaps.size() < max_gaps_per_ack; i += 2) {
    ack.gaps.push_back({in.received() + in.gaps(i), in.gaps(i + 1)});
  }
  return ack;
}

}  // namespace

ReliableLayer::ReliableLayer(Environment& environment, const Attributes& attributes)
    : ControlProtocol(environment), settings_{attributes.size("max_credits")} {}

void ReliableLayer::start() {
  settings_.lossy = stack().wire().lossy;
  if (!sends_runs(stack())) return;
  const std::size_t room = env().max_payload() - std::min(env().max_payload(), overhead());
  const std::size_t step = max_fragment_bytes(stack().resolved(), room);
  if (step == 0) return;  // FRAG refuses such a stack.
  settings_.fragment_bytes = step;
  const std::size_t datagram = stack().wire().max_frame;
  max_run_ = std::min(longest_run, 1 + (max_run_bytes(datagram) - datagram) / step);
}

Attribute ReliableLayer::max_credits_attribute() {
  return {.name = "max_credits",
          .type = AttributeType::size,
          .default_value = "2M",
          .help = "The send window: how much a receiver may have left to consume",
          .min = 1};
}

std::size_t ReliableLayer::overhead() const {
  return max_data_header_bytes + header_cost;
}

void ReliableLayer::transmit(const Batch& batch, const Span& span, Stamp stamp) {
  const bool to_self = batch.destination == self_id();
  const bool alone = batch.destination == everyone && (!view_ || view_->size() == 1);
  if (!to_self && !alone) send_data(batch, span, stamp);
  if (to_self || (batch.destination == everyone && !batch.no_loopback)) env().pass_up(Batch(batch));
}

void ReliableLayer::retransmit(Batch&& batch, MemberId to, Sequence sequence, Stamp stamp) {
  ++retransmissions_;
  batch.destination = to;
  batch.relayed = multicasts();
  send_data(std::move(batch), {sequence}, stamp);
}

void ReliableLayer::send_data(Batch batch, const Span& span, Stamp stamp) {
  wire::Reliable header;
  header.set_sequence(span.first);
  header.set_following(span.count - 1);
  header.set_stamp(stamp);
  push_header(batch, header.SerializeAsString());
  env().pass_down(std::move(batch));
}

void ReliableLayer::send_header(MemberId to, const wire::Reliable& header) {
  Batch batch = control(to, header.SerializeAsString());
  batch.relayed = multicasts();
  env().pass_down(std::move(batch));
}

void ReliableLayer::probe(MemberId to, Sequence floor, Stamp stamp) {
  ++probes_;
  wire::Reliable header;
  header.set_floor(floor);
  header.set_stamp(stamp);
  send_header(to, header);
}

void ReliableLayer::report_stuck(MemberId to, std::size_t size) {
  ++env().counter("stuck_frames");
  if (!stack().wire().lossy || !stuck_warning_.allow(env().now())) return;
  env().log(LogLevel::warning,
            fmt::format("{} answers small packets, but one with {} bytes of data never reaches it. "
                        "The path's MTU may be smaller than the transport's mtu; lower that",
                        view_->find(to)->name, size));
}

void ReliableLayer::report_blocking(MemberId member, Duration duration) {
  report_blocking({member, duration});
}

void ReliableLayer::report_blocking(const Blocking& blocking) {
  const auto& [member, duration, multicast, fork] = blocking;
  blockers_[member] = {{member, multicasts(), 0, duration, fork}, env().now()};
  env().pass_up(builtin_signal(Blocking{member, duration}));
  if (duration < noteworthy_block) return;
  RateLimit& warning = blocking_warnings_.try_emplace(member, noteworthy_block * 5).first->second;
  if (!warning.allow(env().now())) return;
  const std::string name = config::excerpt(view_->find(member)->name);
  if (blocker_names_.size() < max_named_blockers) blocker_names_.insert(name);
  ++env().counter("blocked_by." + (blocker_names_.contains(name) ? name : "others"));
  env().log(LogLevel::warning,
            fmt::format("senders have waited {} s for {}, whose application takes no messages{}",
                        duration / std::chrono::seconds(1), name,
                        fork.empty() ? "" : " on the fork " + config::excerpt(fork)));
}

void ReliableLayer::inspect(Inspection& inspection) const {
  // Blocking is reported again and again, and its end is not.
  constexpr Duration longest_report_gap = std::chrono::milliseconds(1200);
  std::map<MemberId, WindowState> windows;
  for (const auto& [member, latest] : blockers_) {
    if (env().now() - latest.second < longest_report_gap) windows[member] = latest.first;
  }
  for (const auto& [member, bytes] : unconfirmed()) {
    windows.try_emplace(member, WindowState{member, multicasts()}).first->second.unconfirmed_bytes =
        bytes;
  }
  for (auto& [member, window] : windows) inspection.windows.push_back(std::move(window));
}

void ReliableLayer::report_unblocked(MemberId destination) {
  report_flow(destination, false);
  finish_drain();
}

void ReliableLayer::report_undelivered(const std::function<bool(MemberId)>& given_up) {
  Undelivered report;
  std::vector<std::string> names;
  for (const auto& [member, bytes] : unconfirmed()) {
    if (!given_up(member)) continue;
    report.bytes = multicasts() ? std::max(report.bytes, bytes) : report.bytes + bytes;
    names.push_back(view_->find(member)->name);
  }
  report.addressees = config::excerpt(config::join(names));
  if (!names.empty()) env().pass_up(builtin_signal(std::move(report)));
}

void ReliableLayer::report_flow(MemberId destination, bool blocked) {
  const bool changed =
      blocked ? blocked_.insert(destination).second : blocked_.erase(destination) > 0;
  if (changed) env().pass_up(Flow{destination, blocked});
}

void ReliableLayer::handle_up(Batch&& batch) {
  const auto bytes = pop_header(batch);
  if (!bytes) return env().pass_up(std::move(batch));
  wire::Reliable header;
  if (!parse(*bytes, header)) return;
  if (header.following() >= longest_run) return count_malformed();
  if (batch.origin == self_id() || !is_member(batch.origin)) {
    if (header.sequence() != 0) keep_early(std::move(batch), *bytes);
  } else if (header.has_ack()) {
    receive_ack(batch.origin, header);
  } else {
    ReceiveWindow& window = window_from(batch.origin);
    receive(header, std::move(batch), window);
  }
}

ReceiveWindow& ReliableLayer::window_from(MemberId sender) {
  if (const auto open = inbound_.find(sender); open != inbound_.end()) return open->second;
  const auto former = std::ranges::find(former_, sender, &decltype(former_)::value_type::first);
  const Sequence delivered = former != former_.end() ? former->second : 0;
  const std::size_t capacity = settings_.capacity + limits::frame_bytes;
  return inbound_.try_emplace(sender, delivered, capacity).first->second;
}

void ReliableLayer::keep_early(Batch&& batch, const std::string& header) {
  if (early_.size() == max_early_frames) early_.pop_front();
  push_header(batch, header);
  early_.push_back(std::move(batch));
}

void ReliableLayer::receive(const wire::Reliable& header, Batch&& batch, ReceiveWindow& window) {
  const MemberId sender = batch.origin;
  const Span span{header.sequence(), header.following() + std::size_t{1}};
  bool urgent = header.stamp() != 0;
  if (header.floor() != 0) {
    window.start_at(header.floor());
  } else if (window.take_if_next(span)) {
    deliver(std::move(batch));
  } else {
    urgent |= window.hold(span, std::move(batch));
  }
  while (auto held = window.take_held()) deliver(std::move(*held));

  if (urgent) return acknowledge(sender, window, header.stamp());
  unacknowledged_.insert(sender);
  if (!ack_timer_.running()) ack_timer_.start(ack_delay);
}

void ReliableLayer::deliver(Batch&& batch) {
  batch.unreliable = false;
  // A repaired multicast came addressed to this member alone.
  batch.destination = flow_destination(self_id());
  env().pass_up(std::move(batch));
}

void ReliableLayer::acknowledge(MemberId sender, ReceiveWindow& window, Stamp echo) {
  if (!paused_) window.grant_credit();
  unacknowledged_.erase(sender);
  Ack ack = window.ack();
  ack.echo = echo;
  wire::Reliable header;
  encode_ack(ack, *header.mutable_ack());
  send_header(sender, header);
}

void ReliableLayer::send_delayed_acks() {
  while (!unacknowledged_.empty()) {
    const MemberId sender = *unacknowledged_.begin();
    acknowledge(sender, inbound_.at(sender), 0);
  }
}

void ReliableLayer::receive_ack(MemberId from, const wire::Reliable& header) {
  SendWindow* window = window_to(from);
  if (window == nullptr) return;
  window->acknowledge(from, decode_ack(header.ack()));
  report_flow(flow_destination(from), window->blocked());
  finish_drain();
}

void ReliableLayer::notify_down(Event&& event) {
  if (builtin_if<Drain>(event) != nullptr) {
    draining_ = true;
    hold_loopback(false);
    return finish_drain();
  }
  if (const auto* slow = builtin_if<Blocking>(event); slow && slow->multicasts == multicasts()) {
    if (is_member(slow->member)) report_blocking(*slow);
    return;
  }
  // The layers below must get a view before any frames that it causes to be sent.
  env().pass_down(Event(event));
  if (const auto* change = std::get_if<ViewChange>(&event)) install(IndexedView::of(*change));
  if (const auto* request = std::get_if<Pause>(&event)) pause(request->paused);
  if (builtin_if<DrainExpired>(event) != nullptr) {
    report_undelivered([](MemberId /*member*/) { return true; });
  }
}

void ReliableLayer::install(std::shared_ptr<const IndexedView> view) {
  std::set<MemberId> lost;
  for (const auto& [member, reason] : view->view().departed) {
    if (reason != LeaveReason::left) lost.insert(member.id);
  }
  if (!lost.empty()) report_undelivered([&](MemberId member) { return lost.contains(member); });
  view_ = std::move(view);
  for (const auto& [member, reason] : view_->view().departed) {
    unacknowledged_.erase(member.id);
    blocking_warnings_.erase(member.id);
    blockers_.erase(member.id);
    const auto closed = inbound_.extract(member.id);
    if (!closed) continue;
    if (former_.size() == max_former_members) former_.pop_back();
    former_.emplace_front(member.id, closed.mapped().received());
  }
  update_windows(view_->view());
  for (Batch& batch : std::exchange(early_, {})) handle_up(std::move(batch));
  finish_drain();
}

void ReliableLayer::pause(bool paused) {
  paused_ = paused;
  hold_loopback(loopback_held());
  if (paused) return;
  for (auto& [sender, window] : inbound_) {
    if (window.owes_credit()) acknowledge(sender, window, 0);
  }
}

void ReliableLayer::finish_drain() {
  if (!draining_ || !drained()) return;
  draining_ = false;
  env().pass_down(builtin_signal(Drain{}));
}

}  // namespace covey
