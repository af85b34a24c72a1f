#include "protocols/relay/push_sender.h"

#include <fmt/core.h>

#include "config/text.h"
#include "stack/features.h"

namespace covey::relay {
namespace {

/// A site that has just been brought online is up within this time.
constexpr Duration longest_wait_for_site = std::chrono::seconds(5);
/// The state takes no more of the unicasts' window than this.
constexpr std::size_t state_bytes_in_flight = std::size_t{4} << 20;
constexpr std::size_t remote_calls_per_tick = 256;

}  // namespace

void PushSender::start(const PushState& request) {
  Environment& environment = context_.environment;
  if (const std::string objection = objection_to(request); !objection.empty()) {
    return environment.pass_up(Signal{PushEnded{request.request, objection}});
  }
  push_ = Push{request, environment.random() | 1, environment.now()};
  tick();
}

std::string PushSender::objection_to(const PushState& request) const {
  if (!context_.view) return "this member is not connected";
  if (push_) return "this member is already pushing its state to site " + push_->request.site;
  if (context_.offline.contains(request.site)) return "that site is offline; bring it online first";
  if (std::string objection = context_.objection(); !objection.empty()) return objection;
  return context_.state_current ? "" : "this member does not have its own site's state";
}

Peer PushSender::receiver() const {
  const std::string& site = push_->request.site;
  return {push_->receiver != everyone ? push_->receiver : context_.sites.master_of(site), site};
}

void PushSender::tick() {
  const Duration left = push_->request.deadline - context_.environment.now();
  if (left <= Duration{}) return finish("the timeout passed while " + delay_reason());
  timer_.start(std::min(left, push_tick));
  if (push_->phase == Phase::offering) return offer();
  context_.ask(receiver(), push_header_of(PushHeader::ASK_RECEIVER, push_->id));
  if (push_->phase == Phase::catching_up) call_for_markers();
  settle();
}

void PushSender::offer() {
  if (context_.is_up(push_->request.site)) {
    push_->site_seen = true;
    context_.ask(receiver(), push_header_of(PushHeader::OFFER, push_->id));
  } else if (context_.environment.now() - push_->began >= longest_wait_for_site) {
    finish("that site is down");
  }
}

void PushSender::receive(const Peer& from, const PushHeader& header, const Bytes& body) {
  const PushHeader::Kind kind = header.kind();
  if (!push_ || header.push() != push_->id) {
    const bool waits = kind == PushHeader::READY || kind == PushHeader::ASK_SENDER;
    if (waits) context_.hint(from, push_header_of(PushHeader::CANCEL, header.push()));
    return;
  }
  const bool offering = push_->phase == Phase::offering;
  if (kind == PushHeader::MARKER) {
    push_->marked.insert(from.id);
  } else if (kind == PushHeader::REDIRECT && offering) {
    // Members that disagree about the view may point at each other, so only the first is hurried.
    if (std::exchange(push_->receiver, MemberId{header.member()}) == everyone) offer();
  } else if (kind == PushHeader::READY && offering) {
    take_ready(from.id, body);
  } else if (kind == PushHeader::END && !header.failure().empty()) {
    finish(header.failure());
  } else if (kind == PushHeader::END && push_->phase == Phase::awaiting_end) {
    finish({});
  }
}

void PushSender::take_ready(MemberId from, const Bytes& body) {
  auto positions = read_positions(body);
  if (!positions) return finish("that site's answer was malformed");
  push_->receiver = from;
  push_->ahead = std::move(positions->senders);
  push_->phase = Phase::catching_up;
  call_for_markers();
}

/// A member of this site sends its marker only once its multicasts go to the receiving site, so
/// that site misses none that come after the state. A member of another site may have been idle
/// since before this one came, and then only a marker shows where its multicasts stand.
void PushSender::call_for_markers() {
  PushHeader call = push_header_of(PushHeader::CALL, push_->id);
  call.set_site(push_->request.site);
  for (const Member& member : context_.view->members) {
    if (!push_->marked.contains(member.id)) context_.send({member.id, context_.site}, call);
  }
  call.set_site(context_.site);
  std::size_t calls = 0;
  for (const auto& [sender, position] : push_->ahead) {
    if (!is_awaited(sender, position)) continue;
    context_.ask({sender, position.site}, call);
    if (++calls == remote_calls_per_tick) return;
  }
}

/// Senders of this site are left out, because their markers cover them.
bool PushSender::is_awaited(MemberId sender, const Position& position) {
  return context_.is_up(position.site) && !push_->gone.contains(sender) &&
         context_.incoming.next_of(sender) < position.next;
}

std::optional<Peer> PushSender::awaited_sender() {
  for (const Member& member : context_.view->members) {
    if (!push_->marked.contains(member.id)) return Peer{member.id, context_.site};
  }
  std::erase_if(push_->ahead, [&](const auto& entry) {
    return context_.incoming.next_of(entry.first) >= entry.second.next;
  });
  for (const auto& [sender, position] : push_->ahead) {
    if (is_awaited(sender, position)) return Peer{sender, position.site};
  }
  return {};
}

void PushSender::settle() {
  if (!push_) return;
  // The application can give only one state at a time.
  if (push_->phase == Phase::catching_up && !context_.serving && !awaited_sender()) cut();
  if (push_->phase == Phase::sending) send_parts();
}

/// What only the receiver had of senders that are gone counts as contained in the state, so both
/// sites go on without it.
void PushSender::cut() {
  push_->cut = context_.incoming.positions();
  for (const auto& [sender, position] : push_->ahead) push_->cut.senders[sender] = position;
  written_off_ = {std::move(push_->ahead)};
  written_off_for_ = push_->request.site;
  push_->phase = Phase::reading;
  push_->transfer = ++context_.transfers;
  context_.environment.pass_up(Signal{SnapshotWanted{push_->transfer, context_.max_bytes}});
}

void PushSender::on_delivered(MemberId sender, Sequence sequence) {
  if (sequence >= written_off_.next_of(sender)) return;
  written_off_.senders.erase(sender);
  context_.report_loss(written_off_for_);
  if (push_ && push_->phase >= Phase::reading) {
    finish("a multicast of a member that had seemed to be gone came too late for the state");
  }
}

void PushSender::on_snapshot(const Snapshot& snapshot) {
  if (!push_ || push_->phase != Phase::reading || snapshot.transfer != push_->transfer) return;
  if (snapshot.outcome == Snapshot::Outcome::failed) return finish("get_state or its source threw");
  if (snapshot.outcome == Snapshot::Outcome::too_large) {
    return finish(fmt::format("the state is over RELAY2's max_push_bytes ({}) at site {}",
                              context_.max_bytes, context_.site));
  }
  push_->parts.assign(snapshot.parts.begin(), snapshot.parts.end());
  push_->phase = Phase::sending;
}

void PushSender::send_parts() {
  while (!push_->parts.empty()) {
    if (context_.outgoing.unicast_bytes() >= state_bytes_in_flight) return;
    push_->bytes_sent += push_->parts.front().size();
    context_.send(receiver(), push_header_of(PushHeader::PART, push_->id), push_->parts.front());
    push_->parts.pop_front();
  }
  PushHeader header = push_header_of(PushHeader::CUT, push_->id);
  header.set_state_bytes(push_->bytes_sent);
  context_.send(receiver(), header, write_positions(std::exchange(push_->cut, {})));
  push_->phase = Phase::awaiting_end;
}

void PushSender::on_answer(const Label& answer) {
  if (!push_) return;
  const Peer from{MemberId{answer.from()}, answer.from_site()};
  const bool gone = answer.kind() == Label::GONE;
  if (gone && push_->ahead.contains(from.id)) push_->gone.insert(from.id);
  if (from.id == everyone || from != receiver()) return;
  if (gone && push_->phase == Phase::offering) {
    push_->receiver = {};
  } else if (gone) {
    finish("the member that was taking the state at that site has gone");
  } else if (answer.kind() == Label::ACK &&
             answer.level() < static_cast<unsigned>(Feature::state_push)) {
    finish(fmt::format("the master of site {} is of an earlier release", from.site));
  }
}

void PushSender::on_view() {
  if (!push_) return;
  if (const std::string objection = context_.objection(); !objection.empty()) finish(objection);
}

void PushSender::on_site_down(const std::string& site) {
  if (push_ && site == push_->request.site) finish("that site has gone down");
}

std::string PushSender::delay_reason() {
  switch (push_->phase) {
    case Phase::offering:
      return push_->site_seen ? "that site had not answered" : "that site was down";
    case Phase::catching_up:
      if (const auto sender = awaited_sender()) {
        const Member* member = context_.view->find(sender->id);
        return member != nullptr
                   ? fmt::format("{} did not reach that site", config::excerpt(member->name))
                   : fmt::format("multicasts from site {} were missing here", sender->site);
      }
      [[fallthrough]];
    case Phase::reading:
      return "this member's application had yet to give its state";
    case Phase::sending:
      return "the state was on its way";
    case Phase::awaiting_end:
      break;
  }
  return "that site's members were taking the state";
}

void PushSender::finish(const std::string& failure) {
  if (!push_) return;
  const PushState request = push_->request;
  if (!failure.empty() && push_->phase != Phase::offering) {
    context_.hint(receiver(), push_header_of(PushHeader::CANCEL, push_->id));
  }
  push_.reset();
  timer_.stop();
  if (failure.empty()) ++pushed_;
  context_.environment.log(
      failure.empty() ? LogLevel::info : LogLevel::warning,
      failure.empty() ? fmt::format("site {} has taken this member's state", request.site)
                      : fmt::format("cannot push the state to site {}: {}", request.site, failure));
  context_.environment.pass_up(Signal{PushEnded{request.request, failure}});
}

}  // namespace covey::relay
