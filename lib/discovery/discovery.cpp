#include "discovery/discovery.h"

#include <algorithm>

#include "group/discovery.pb.h"
#include "protocols/codec.h"
#include "stack/headers.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

/// Reaching any one member of a group is enough to merge with it.
constexpr std::size_t max_remembered_peers = 64;
/// This many members of a view answer a multicast request, in case the path from one of them is
/// broken.
constexpr std::size_t answering_members = 3;
/// Keeps an answer within the smallest datagram.
constexpr std::size_t max_told_layers_bytes = 300;

}  // namespace

Discovery::Discovery(Environment& environment) : ControlProtocol(environment) {
  // A program that lacks covey::work has not registered these.
  for (const char* name : {"JDBC_PING", "KUBE_PING", "S3_PING"}) tags_.insert(tag_of(name));
  for (const auto& type : stack().resolved().registry.types()) {
    if (type->rank == Rank::discovery) tags_.insert(tag_of(type->name));
  }
}

void Discovery::notify_down(Event&& event) {
  if (const auto* question = signal_if<ProbeQuestion>(event)) return ask_for_report(*question);
  if (const auto* request = std::get_if<Connect>(&event)) {
    connected_ = true;
    join_only_ = request->join_only;
  }
  if (const auto* change = std::get_if<ViewChange>(&event)) install(IndexedView::of(*change));
  if (const auto* introduction = builtin_if<Introduce>(event)) {
    remember(introduction->peer);
    ask(introduction->peer);
  }
  if (const auto* request = builtin_if<Find>(event)) {
    if (request->target.id != everyone) return ask(request->target);
    find();
    if (connected_ && stack().wire().routers) speak(wire::Discovery::ASK_ALL, {}, env().tag());
    for (const Endpoint& endpoint : remembered_) ask(endpoint);
  }
  env().pass_down(std::move(event));
}

void Discovery::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  for (const auto& [member, reason] : view_->view().departed) {
    const bool lost = reason == LeaveReason::unreachable || reason == LeaveReason::separated;
    if (lost && !stack().wire().multicast) remember(member.endpoint);
    if (!lost) std::erase(remembered_, member.endpoint);
  }
  on_view(view_->view());
}

void Discovery::remember(const Endpoint& endpoint) {
  if (endpoint.empty()) return;
  std::erase(remembered_, endpoint);
  if (remembered_.size() == max_remembered_peers) remembered_.pop_front();
  remembered_.push_back(endpoint);
}

void Discovery::ask(const Contact& target) {
  if (!connected_ || target.id == self_id()) return;
  if (target.endpoint.empty() && target.id == everyone) return;
  const auto is_target = [&](const Member& member) {
    return target.id != everyone ? member.id == target.id : member.endpoint == target.endpoint;
  };
  if (view_ && std::ranges::any_of(view_->members(), is_target)) return;
  speak(wire::Discovery::ASK_ONE, target, env().tag());
}

void Discovery::ask_everyone() {
  if (connected_ && stack().wire().multicast) speak(wire::Discovery::ASK_ALL, {}, env().tag());
}

void Discovery::speak(int kind, const Contact& to, std::uint16_t tag) {
  wire::Discovery message;
  message.set_kind(static_cast<wire::Discovery::Kind>(kind));
  message.set_endpoint(encode(env().self().endpoint));
  message.set_join_only(join_only_ && !view_);
  if (view_) {
    message.set_coordinator(on_wire(view_->coordinator().id));
    message.set_coordinator_endpoint(encode(view_->coordinator().endpoint));
    message.set_view_size(view_->size());
  }
  const Metadata& advertised = env().self().advertised;
  if (const auto layers = advertised.find(wire_layers_key);
      layers != advertised.end() && kind == wire::Discovery::ANSWER &&
      layers->second.size() <= max_told_layers_bytes) {
    message.set_wire_layers(layers->second);
  }
  send_message(message, to, tag);
}

void Discovery::send_message(const wire::Discovery& message, const Contact& to, std::uint16_t tag,
                             Bytes body) {
  Batch batch{
      .destination = to.id, .unreliable = true, .no_loopback = true, .endpoint = to.endpoint};
  batch.body = std::move(body);
  batch.to_routers = message.kind() == wire::Discovery::ASK_ALL && stack().wire().routers;
  push_tagged_header(batch, tag, message.SerializeAsString());
  env().pass_down(std::move(batch));
}

void Discovery::handle_up(Batch&& batch) {
  const std::uint16_t tag = top_tag(batch).value_or(0);
  const auto header = tags_.contains(tag) ? pop_tagged_header(batch, tag) : std::nullopt;
  if (!header) return env().pass_up(std::move(batch));
  wire::Discovery message;
  if (!connected_ || !parse(*header, message) || (view_ && view_->contains(batch.origin))) return;
  if (message.has_probe_question() || message.has_probe_part())
    return take_probe_message(message, std::move(batch), tag);

  const Found found{
      {batch.origin, decode_endpoint(message.endpoint())},
      {MemberId{message.coordinator()}, decode_endpoint(message.coordinator_endpoint())},
      message.view_size(),
      message.has_wire_layers() ? std::optional(message.wire_layers()) : std::nullopt};
  const bool asked = message.kind() != wire::Discovery::ANSWER;
  const bool answered = asked && should_answer(found, message.kind() == wire::Discovery::ASK_ALL);
  if (answered) speak(wire::Discovery::ANSWER, found.member, tag);
  // In a large view it is enough that a few members check.
  if (view_ && (answered || !view_->large())) check_reused_endpoint(found.member);
  // A `join_only` member is not reported, because a joiner would wait for it to found the group,
  // which it never does.
  if (!message.join_only()) env().pass_up(builtin_signal(found));
}

bool Discovery::should_answer(const Found& asker, bool asked_all) const {
  // A joiner needs to hear only from those joiners that would found the group before it.
  if (!view_) return !join_only_ && !asked_all && asker.joining() && self_id() < asker.member.id;
  return !asked_all || view_->position(self_id()) < answering_members;
}

/// If a new member id speaks from the port of a member of the view, then either that member has
/// died or the packet is an old one.
void Discovery::check_reused_endpoint(const Contact& stranger) {
  if (stranger.endpoint.empty()) return;
  for (const Member& member : view_->members()) {
    if (member.endpoint == stranger.endpoint && member.id != self_id()) {
      env().pass_up(Suspicion{member.id});
    }
  }
}

}  // namespace covey
