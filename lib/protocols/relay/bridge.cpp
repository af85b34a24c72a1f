#include "protocols/relay/bridge.h"

#include "covey/error.h"
#include "stack/signals.h"

namespace covey::relay {
namespace {

constexpr Duration bridge_retry_pause = std::chrono::milliseconds(500);

}  // namespace

Bridge::Bridge(StackEnvironment& environment, std::string cluster, ResolvedStack stack,
               Handlers handlers)
    : environment_(environment),
      cluster_(std::move(cluster)),
      stack_(std::move(stack)),
      handlers_(std::move(handlers)) {}

void Bridge::want(bool member) {
  if (std::exchange(wanted_, member) == member) return;
  if (!wanted_ && child_ && !std::exchange(leaving_, true)) {
    view_.reset();
    child_->stack().send(Leave{});
  }
  timer_.start({});
}

/// Runs from a timer, as the child stack must not be in the middle of a call.
void Bridge::settle() {
  if (std::exchange(ended_, false)) {
    child_.reset();
    view_.reset();
    handlers_.changed();
    if (!std::exchange(leaving_, false)) return timer_.start(bridge_retry_pause);
  }
  if (wanted_ && !child_) open();
}

void Bridge::open() {
  try {
    child_.emplace(environment_, stack_, cluster_, "bridge " + cluster_,
                   ChildStack::Handlers{[this](Batch&& batch) { deliver(batch); },
                                        [this](Event&& event) { notify(event); }});
  } catch (const Error& error) {
    failed_("cannot open bridge {}, and keeps trying: {}", cluster_, error.what());
    return timer_.start(bridge_retry_pause);
  }
  child_->stack().send(Connect{});
}

void Bridge::send(MemberId to, Packet&& packet) {
  if (!view_) return;
  // Each sender's own window limits what it has in flight, so there is no need to wait for room in
  // the bridge's window.
  Batch batch = pack_packet(std::move(packet));
  batch.destination = to;
  child_->stack().send(std::move(batch));
}

void Bridge::send_to_each(const Packet& packet) {
  if (!view_) return;
  for (const Member& member : view_->members) {
    if (member.id != child_->stack().self().id) send(member.id, Packet(packet));
  }
}

void Bridge::deliver(const Batch& batch) {
  if (!view_) return;
  auto packet = unpack_packet(batch);
  if (!packet) return malformed_("bridge {} has a member that is no site master", cluster_);
  handlers_.receive(batch.origin, std::move(*packet));
}

void Bridge::notify(const Event& event) {
  if (const auto* change = std::get_if<ViewChange>(&event); change != nullptr && !leaving_) {
    view_ = change->view;
    return handlers_.changed();
  }
  const auto* refused = builtin_if<Fatal>(event);
  if (refused != nullptr) failed_("cannot join bridge {}: {}", cluster_, refused->reason);
  if (refused == nullptr && !std::holds_alternative<Left>(event)) return;
  ended_ = true;
  timer_.start({});
}

}  // namespace covey::relay
