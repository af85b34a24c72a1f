#include "consensus/peers.h"

#include <algorithm>

namespace covey::raft {
namespace {

constexpr const char* name_key = "raft.id";
constexpr const char* log_key = "raft.log";
constexpr const char* machine_key = "raft.machine";

std::string advertised_text(const Member& member, const char* key) {
  const auto entry = member.advertised.find(key);
  return entry != member.advertised.end() ? entry->second : "";
}

}  // namespace

Peers::Peers(StackEnvironment& layer, Receiver receiver)
    : layer_(layer),
      receiver_(std::move(receiver)),
      link_(layer, [this](MemberId from, const Bytes& bytes) { receive(from, bytes); }) {}

void Peers::advertise(const Replica& self) {
  layer_.advertise(name_key, self.name);
  layer_.advertise(log_key, std::to_string(self.log));
  if (!self.machine.empty()) layer_.advertise(machine_key, self.machine);
}

void Peers::install(const ViewChange& change) {
  view_ = IndexedView::of(change);
  replicas_.clear();
  for (const Member& member : view_->members()) {
    const LogId log = advertised_number(member, log_key, 0);
    if (log == 0) continue;
    replicas_.push_back(
        {member.id, advertised_text(member, name_key), log, advertised_text(member, machine_key)});
  }
  std::ranges::reverse(replicas_);
  link_.install(change);
}

const Replica* Peers::find(MemberId member) const {
  const auto found = std::ranges::find(replicas_, member, &Replica::member);
  return found != replicas_.end() ? &*found : nullptr;
}

const Replica* Peers::find_log(LogId log) const {
  const auto found = std::ranges::find(replicas_, log, &Replica::log);
  return found != replicas_.end() ? &*found : nullptr;
}

bool Peers::has_client_named(const std::string& name) const {
  return view_ && std::ranges::any_of(view_->members(), [&](const Member& member) {
           return member.name == name && find(member.id) == nullptr;
         });
}

void Peers::send(MemberId to, wire::Message message) {
  if (silent_ || muted_) return;
  if (to == layer_.self().id) return loop_back(std::move(message));
  link_.send(to, Bytes(message.SerializeAsString()));
}

void Peers::send_once(MemberId to, wire::Message message) {
  if (silent_ || muted_) return;
  if (to == layer_.self().id) return loop_back(std::move(message));
  link_.send_once(to, Bytes(message.SerializeAsString()));
}

void Peers::loop_back(wire::Message&& message) {
  layer_.enter([this, kept = std::make_shared<wire::Message>(std::move(message))] {
    receiver_(layer_.self().id, *kept);
  });
}

void Peers::receive(MemberId from, const Bytes& bytes) {
  wire::Message message;
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return receiver_(from, message);
  }
  ++layer_.counter("malformed_frames");
}

}  // namespace covey::raft
