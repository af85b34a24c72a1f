#include "protocols/fork/fork.h"

#include <map>
#include <set>

#include "base/limits.h"
#include "group/fork.pb.h"
#include "protocols/control.h"
#include "protocols/fork/fork_window.h"
#include "stack/indexed_view.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

/// Marks each fork's batches with its name, and gives every fork and the main channel windows of
/// their own. The layers below are never paused, so their windows fill only while the network or a
/// whole member is slow. Here the main channel is the fork with the empty name.
///
/// All forks share the streams below, which is how they get the order and the promises of those.
class ForkLayer final : public ControlProtocol {
  using Header = wire::ForkHeader;

 public:
  ForkLayer(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment), capacity_(attributes.size("max_credits")) {}

  std::size_t overhead() const override { return limits::name_bytes + 32; }
  void handle_down(Batch&& batch) override { send({}, std::move(batch)); }
  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  /// What is kept of a fork on which this member has sent, or on which it is behind.
  struct State {
    std::map<MemberId, ForkWindow> windows;  ///< By destination.
    std::set<MemberId> reported_blocked;
    bool paused = false;
    bool closed = false;  ///< It is forgotten once its windows have settled.
    /// The questions that came during the pause, by sender and by whether they are for multicasts.
    std::map<std::pair<MemberId, bool>, Header> unanswered;
  };
  using Entry = std::pair<const std::string, State>;

  static constexpr Duration repeat_pause = std::chrono::milliseconds(200);

  Entry& entry_for(const std::string& fork) { return *forks_.try_emplace(fork).first; }
  void send(const std::string& fork, Batch&& batch);
  void transmit(const std::string& fork, Batch&& batch);
  void advance(Entry& entry, MemberId destination);
  void advance_all(Entry& entry);
  void report_flow(Entry& entry, MemberId destination);
  void forget_closed();
  void install(std::shared_ptr<const IndexedView> view);

  void begin_round(const std::string& fork, MemberId destination, ForkWindow& window);
  void repeat_questions();
  void on_question(MemberId from, Header question, bool repeated);
  void on_answer(MemberId from, const Header& answer);
  void set_paused(const std::string& fork, bool paused);
  static Header question_for(const std::string& fork, MemberId destination, std::uint64_t round);
  void send_header(MemberId to, const Header& header, bool reliable);

  const std::size_t capacity_;
  std::shared_ptr<const IndexedView> view_;
  std::map<std::string, State> forks_{{"", State{}}};
  /// The destinations whose windows, in the layers below, are full.
  std::set<MemberId> full_below_;
  std::uint64_t rounds_ = 0;
  bool leaving_ = false;
  Timer repeat_timer_{env(), [this] { repeat_questions(); }};
};

void ForkLayer::handle_up(Batch&& batch) {
  const auto bytes = pop_header(batch);
  if (!bytes) return env().pass_up(std::move(batch));
  Header header;
  if (!parse(*bytes, header) || !view_) return;
  if (header.fork().size() > limits::name_bytes) return count_malformed();
  switch (header.kind()) {
    case Header::DATA:
      if (header.fork().empty() || !batch.headers.empty()) return count_malformed();
      return env().pass_up(builtin_signal(ForkBatch{header.fork(), std::move(batch)}));
    case Header::ASK:
      return on_question(batch.origin, header, batch.unreliable);
    case Header::CREDIT:
    case Header::BEHIND:
      return on_answer(batch.origin, header);
    default:
      count_malformed();
  }
}

void ForkLayer::notify_up(Event&& event) {
  if (const auto* flow = std::get_if<Flow>(&event)) {
    const MemberId destination = flow->destination;
    flow->blocked ? void(full_below_.insert(destination)) : void(full_below_.erase(destination));
    for (Entry& entry : forks_) report_flow(entry, destination);
    return forget_closed();
  }
  const auto* change = std::get_if<ViewChange>(&event);
  auto view = change != nullptr ? IndexedView::of(*change) : nullptr;
  env().pass_up(std::move(event));
  if (view) install(std::move(view));
}

void ForkLayer::notify_down(Event&& event) {
  if (const auto* sent = builtin_if<ForkBatch>(event)) {
    if (sent->needs_no_credit) return transmit(sent->fork, Batch(sent->batch));
    return send(sent->fork, Batch(sent->batch));
  }
  if (const auto* pause = std::get_if<Pause>(&event)) return set_paused({}, pause->paused);
  if (const auto* pause = builtin_if<ForkPause>(event))
    return set_paused(pause->fork, pause->paused);
  if (const auto* closed = builtin_if<ForkClosed>(event)) {
    set_paused(closed->fork, false);
    Entry& entry = entry_for(closed->fork);
    entry.second.closed = true;
    advance_all(entry);
    return forget_closed();
  }
  // The layers below wait for what is still kept here, and report it if it does not arrive.
  if (std::holds_alternative<Leave>(event)) {
    leaving_ = true;
    for (Entry& entry : forks_) advance_all(entry);
  }
  env().pass_down(std::move(event));
}

void ForkLayer::send(const std::string& fork, Batch&& batch) {
  const MemberId destination = batch.destination;
  if (batch.unreliable || !view_) return transmit(fork, std::move(batch));
  if (destination != everyone && !view_->contains(destination)) return;
  Entry& entry = entry_for(fork);
  entry.second.closed = false;
  entry.second.windows.try_emplace(destination, capacity_).first->second.push(std::move(batch));
  advance(entry, destination);
}

void ForkLayer::transmit(const std::string& fork, Batch&& batch) {
  if (!fork.empty()) {
    Header header;
    header.set_fork(fork);
    push_header(batch, header.SerializeAsString());
  }
  env().pass_down(std::move(batch));
}

/// Sends what the window to that destination has room for.
void ForkLayer::advance(Entry& entry, MemberId destination) {
  auto& [fork, state] = entry;
  ForkWindow& window = state.windows.at(destination);
  while (auto batch = window.take(leaving_)) transmit(fork, std::move(*batch));
  if (!leaving_ && window.round_due(state.closed)) begin_round(fork, destination, window);
  report_flow(entry, destination);
}

void ForkLayer::advance_all(Entry& entry) {
  for (const auto& [destination, window] : entry.second.windows) advance(entry, destination);
  for (const MemberId destination : std::set(entry.second.reported_blocked))
    report_flow(entry, destination);
}

/// This goes on for a closed fork, since the next one of its name gets its windows.
void ForkLayer::report_flow(Entry& entry, MemberId destination) {
  auto& [fork, state] = entry;
  const auto window = state.windows.find(destination);
  const bool full = window != state.windows.end() && window->second.full();
  const Flow flow{destination, full || full_below_.contains(destination)};
  const bool changed = flow.blocked ? state.reported_blocked.insert(destination).second
                                    : state.reported_blocked.erase(destination) > 0;
  if (changed) env().pass_up(fork.empty() ? Event(flow) : builtin_signal(ForkFlow{fork, flow}));
}

void ForkLayer::forget_closed() {
  for (auto& [fork, state] : forks_) {
    if (state.closed) std::erase_if(state.windows, [](auto& one) { return one.second.settled(); });
  }
  std::erase_if(forks_, [](auto& one) {
    return one.second.closed && one.second.windows.empty() && one.second.reported_blocked.empty();
  });
}

void ForkLayer::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  for (Entry& entry : forks_) {
    State& state = entry.second;
    std::erase_if(state.unanswered, [&](auto& one) { return !view_->contains(one.first.first); });
    const auto multicasts = state.windows.find(everyone);
    for (const auto& [member, reason] : view_->view().departed) {
      if (multicasts != state.windows.end()) multicasts->second.release(member.id);
      state.windows.erase(member.id);
    }
    advance_all(entry);
  }
  forget_closed();
}

// Credit.

/// The question follows the batches that it is about. This member answers it too.
void ForkLayer::begin_round(const std::string& fork, MemberId destination, ForkWindow& window) {
  const auto ids = destination == everyone ? view_->sorted_ids() : std::span(&destination, 1);
  window.begin_round(++rounds_, env().now(), {ids.begin(), ids.end()});
  send_header(destination, question_for(fork, destination, rounds_), true);
  if (!repeat_timer_.running()) repeat_timer_.start(repeat_pause);
}

/// Even a reliable question or answer is lost if one of the two members is out of the other's view
/// for a moment. The answers also show who is behind.
void ForkLayer::repeat_questions() {
  for (const auto& [fork, state] : forks_) {
    for (const auto& [destination, window] : state.windows) {
      const auto& round = window.round();
      if (!round || leaving_) continue;
      repeat_timer_.start_within(repeat_pause);
      if (env().now() - round->began < repeat_pause) continue;
      const Header question = question_for(fork, destination, round->number);
      for (const MemberId member : round->awaited) send_header(member, question, false);
    }
  }
}

void ForkLayer::on_question(MemberId from, Header question, bool repeated) {
  if (!view_->contains(from)) return;
  const auto found = forks_.find(question.fork());
  const bool behind = found != forks_.end() && found->second.paused;
  question.set_kind(Header::CREDIT);
  if (!behind) return send_header(from, question, !repeated);
  Header& kept = found->second.unanswered[{from, question.multicast()}];
  if (question.round() > kept.round()) kept = question;
  question.set_kind(Header::BEHIND);
  if (repeated) send_header(from, question, false);
}

void ForkLayer::on_answer(MemberId from, const Header& answer) {
  const auto entry = forks_.find(answer.fork());
  if (entry == forks_.end()) return;
  const MemberId destination = answer.multicast() ? MemberId{everyone} : from;
  const auto found = entry->second.windows.find(destination);
  if (found == entry->second.windows.end()) return;
  ForkWindow& window = found->second;
  if (!window.round() || window.round()->number != answer.round()) return;
  if (answer.kind() == Header::CREDIT) {
    window.release(from);
    advance(*entry, destination);
    if (entry->second.closed) forget_closed();
  } else if (window.full() && from != self_id() && window.round()->awaited.contains(from)) {
    const Duration duration = window.time_full(env().now());
    env().pass_down(builtin_signal(Blocking{from, duration, answer.multicast(), answer.fork()}));
  }
}

void ForkLayer::set_paused(const std::string& fork, bool paused) {
  State& state = entry_for(fork).second;
  state.paused = paused;
  if (paused) return void(state.closed = false);
  for (const auto& [asker, credit] : std::exchange(state.unanswered, {}))
    send_header(asker.first, credit, true);
}

wire::ForkHeader ForkLayer::question_for(const std::string& fork, MemberId destination,
                                         std::uint64_t round) {
  Header question;
  question.set_kind(Header::ASK);
  question.set_fork(fork);
  question.set_round(round);
  question.set_multicast(destination == everyone);
  return question;
}

/// In a large view, a multicast's sender has no connection to most of its receivers, so what
/// passes between them is relayed.
void ForkLayer::send_header(MemberId to, const Header& header, bool reliable) {
  const bool relayed = view_->large() && header.multicast() && to != everyone;
  Batch batch{.destination = to, .unreliable = !reliable || relayed, .relayed = relayed};
  push_header(batch, header.SerializeAsString());
  env().pass_down(std::move(batch));
}

}  // namespace

LayerType fork_layer() {
  return {.name = "FORK",
          .summary = "Lets several named channels share the stack, each with its own flow control",
          .rank = Rank::fork,
          .attributes = {{"max_credits", AttributeType::size, "4M",
                          "How much a sender may be ahead of a receiver that is behind, on each "
                          "fork and on the main channel",
                          1},
                         {.name = "config",
                          .help = "JGroups' file of fork stacks, which is checked against this "
                                  "stack; in XML, the fork-stacks may be nested instead"}},
          .create = create_layer<ForkLayer>,
          .wire_use = needed_by_all};
}

}  // namespace covey
