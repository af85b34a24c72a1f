#include "protocols/relay/push_receiver.h"

#include <fmt/core.h>

#include "protocols/control.h"
#include "protocols/reliable/ack.h"
#include "protocols/state/state_chooser.h"
#include "protocols/state/state_control.h"
#include "stack/signals.h"

namespace covey::relay {

void PushReceiver::receive(const Peer& from, const PushHeader& header, const Bytes& body) {
  const PushHeader::Kind kind = header.kind();
  if (!reception_ || header.push() != reception_->id) {
    if (kind == PushHeader::OFFER) take_offer(from, header.push());
    if (kind != PushHeader::ASK_RECEIVER) return;
    return context_.send_end(from, header.push(), "that site has given the push up");
  }
  const bool receiving = reception_->phase == Phase::receiving;
  if (kind == PushHeader::PART && receiving) {
    take_part(body);
  } else if (kind == PushHeader::CUT && receiving) {
    take_cut(header, body);
  } else if (kind == PushHeader::HOLDS) {
    reception_->holders.insert(from.id);
    finish_if_spread();
  } else if (kind == PushHeader::CANCEL) {
    finish("its sender has given it up");
  }
}

/// An offer that cannot be taken just now is ignored, since its sender repeats it.
void PushReceiver::take_offer(const Peer& from, std::uint64_t push) {
  if (!context_.is_up(from.site) || (reception_ && reception_->sender == from)) return;
  const auto refuse = [&](const std::string& why) { context_.send_end(from, push, why); };
  if (const std::string objection = context_.objection(); !objection.empty()) {
    return refuse(objection);
  }
  const MemberId taker = chooser_of(*context_.view);
  if (taker == everyone) {
    return refuse(
        "no member of that site keeps a state, or its STATE_TRANSFER has after_merge=false");
  }
  if (taker != context_.environment.self().id) {
    PushHeader redirect = push_header_of(PushHeader::REDIRECT, push);
    redirect.set_member(on_wire(taker));
    return context_.hint(from, redirect);
  }
  if (reception_) {
    return refuse("that site is already being pushed a state, from site " +
                  reception_->sender.site);
  }
  if (!context_.state_current || loading_ != 0) return;
  reception_ = Reception{from, push};
  context_.send(from, push_header_of(PushHeader::READY, push),
                write_positions(context_.incoming.positions()));
  timer_.start(push_tick);
}

void PushReceiver::keep(MemberId sender, Sequence sequence, const Batch* batch) {
  if (!reception_ || reception_->phase > Phase::pausing) return;
  reception_->kept.push_back(
      {sender, sequence, batch != nullptr ? std::optional(*batch) : std::nullopt});
  reception_->kept_bytes += batch != nullptr ? window_cost(*batch) : sizeof(Kept);
  if (reception_->kept_bytes <= context_.max_bytes) return;
  finish(
      fmt::format("the multicasts during the push are over RELAY2's max_push_bytes ({}) at site {}",
                  context_.max_bytes, context_.site));
}

void PushReceiver::take_part(const Bytes& part) {
  reception_->parts.push_back(part);
  reception_->state_bytes += part.size();
  if (reception_->state_bytes <= context_.max_bytes) return;
  finish(fmt::format("the state is over RELAY2's max_push_bytes ({}) at site {}",
                     context_.max_bytes, context_.site));
}

void PushReceiver::take_cut(const PushHeader& header, const Bytes& body) {
  auto cut = read_positions(body);
  if (!cut || reception_->parts.empty() || header.state_bytes() != reception_->state_bytes) {
    return finish("the state did not arrive whole");
  }
  reception_->cut = std::move(*cut);
  reception_->phase = Phase::pausing;
  if (const auto site = site_with_gap()) return on_gap(*site);
  context_.environment.pass_down(Signal{BeginReplacement{}});
}

/// This site's own multicasts have no gaps here, though their numbers may.
std::optional<std::string> PushReceiver::site_with_gap() const {
  const Positions& cut = reception_->cut;
  std::map<MemberId, Sequence> after_cut;
  for (const Kept& kept : reception_->kept) {
    if (kept.sequence != 0 && kept.sequence >= cut.next_of(kept.sender)) ++after_cut[kept.sender];
  }
  for (const auto& [sender, position] : context_.incoming.positions().senders) {
    const Sequence first = std::max<Sequence>(cut.next_of(sender), 1);
    if (position.site != context_.site && position.next > first + after_cut[sender]) {
      return position.site;
    }
  }
  return {};
}

void PushReceiver::on_gap(const std::string& site) {
  if (!reception_ || reception_->phase == Phase::receiving) return;  // The state may fill it.
  finish(fmt::format("site {} has missed multicasts from site {} that the state lacks",
                     context_.site, site));
}

void PushReceiver::on_replacement_begun(bool granted) {
  const bool wanted = reception_ && reception_->phase == Phase::pausing;
  if (granted && wanted) return replace_state();
  if (granted) context_.environment.pass_down(Signal{EndReplacement{}});
  if (wanted) finish("that site's members were in the middle of a merge");
}

/// Gives the application the state, and once more the multicasts that it has had but the state
/// lacks. Those that the state has but that have yet to arrive are skipped when they do.
void PushReceiver::replace_state() {
  Environment& environment = context_.environment;
  environment.log(LogLevel::warning, fmt::format("this site's state gives way to that of site {}",
                                                 reception_->sender.site));
  reception_->phase = Phase::loading;
  loading_ = ++context_.transfers;
  const std::vector<Bytes> parts = std::exchange(reception_->parts, {});
  for (const Bytes& part : parts) {
    environment.pass_up(builtin_signal(
        StateReceived{loading_, part, &part == &parts.front(), &part == &parts.back()}));
  }
  const Positions& cut = reception_->cut;
  for (Kept& kept : std::exchange(reception_->kept, {})) {
    const bool contained = kept.sequence != 0 && kept.sequence < cut.next_of(kept.sender);
    if (kept.batch && !contained) environment.pass_up(std::move(*kept.batch));
  }
  Positions reached = context_.incoming.positions();
  for (const auto& [sender, position] : cut.senders) {
    if (position.next > reached.next_of(sender)) reached.senders[sender] = position;
  }
  reached.push = reception_->id;
  context_.incoming.continue_from(reached);
}

bool PushReceiver::on_taken(const StateTaken& taken) {
  if (loading_ == 0 || taken.transfer != loading_) return false;
  loading_ = 0;
  using enum EndReplacement::Outcome;
  context_.environment.pass_down(Signal{EndReplacement{taken.failed ? spoiled : replaced}});
  if (taken.failed) finish("on_state threw at that site");
  return true;
}

void PushReceiver::on_state_current() {
  if (!reception_) return;
  if (reception_->phase == Phase::receiving) {
    return finish("that site's members merged during the push");
  }
  if (!context_.state_current) return;
  if (context_.incoming.push() != reception_->id) {
    return finish("another state has won a merge at that site");
  }
  reception_->phase = Phase::spreading;
  poll();
}

void PushReceiver::tick() {
  timer_.start(push_tick);
  context_.ask(reception_->sender, push_header_of(PushHeader::ASK_SENDER, reception_->id));
  if (reception_->phase == Phase::spreading) poll();
}

bool PushReceiver::lacks_state(const Member& member) const {
  return member.advertised.contains(yields_state_key) && !reception_->holders.contains(member.id);
}

void PushReceiver::poll() {
  for (const Member& member : context_.view->members) {
    if (!lacks_state(member)) continue;
    context_.send({member.id, context_.site}, push_header_of(PushHeader::POLL, reception_->id));
  }
}

void PushReceiver::finish_if_spread() {
  if (reception_->phase != Phase::spreading || !context_.state_current) return;
  const auto lacks = std::bind_front(&PushReceiver::lacks_state, this);
  if (std::ranges::none_of(context_.view->members, lacks)) finish({});
}

void PushReceiver::on_view() {
  if (!reception_) return;
  const std::string objection = context_.objection();
  objection.empty() ? finish_if_spread() : finish(objection);
}

void PushReceiver::on_gone(MemberId member) {
  if (reception_ && member == reception_->sender.id)
    finish("its sender was out of its site's view");
}

void PushReceiver::on_site_down(const std::string& site) {
  if (reception_ && site == reception_->sender.site) finish("the link between the sites was down");
}

void PushReceiver::finish(const std::string& failure) {
  if (!reception_) return;
  if (!failure.empty()) {
    context_.environment.log(LogLevel::warning, fmt::format("the push from site {} has failed: {}",
                                                            reception_->sender.site, failure));
  }
  context_.send_end(reception_->sender, reception_->id, failure);
  reception_.reset();
  timer_.stop();
}

}  // namespace covey::relay
