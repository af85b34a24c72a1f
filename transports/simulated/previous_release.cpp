#include "simulated/previous_release.h"

#include <algorithm>

#include "group/membership.pb.h"
#include "stack/headers.h"
#include "stack/wire_layers.h"

namespace covey::sim {
namespace {

/// The previous release passes on what members advertise, but does not compare their layers. So GMS
/// gets that entry under this key, which it does not know.
constexpr const char* unknown_layers_key = "unknown";

void rename_entry(wire::Membership& message, std::string_view from, const char* to) {
  const auto in_member = [&](wire::Member& member) {
    for (auto& entry : *member.mutable_advertised()) {
      if (entry.key() == from) entry.set_key(to);
    }
  };
  if (message.has_join()) in_member(*message.mutable_join());
  if (message.has_merge())
    std::ranges::for_each(*message.mutable_merge()->mutable_members(), in_member);
  if (message.has_view())
    std::ranges::for_each(*message.mutable_view()->mutable_members(), in_member);
}

class PreviousRelease final : public Protocol {
 public:
  PreviousRelease(Environment& environment, const Attributes& /*attributes*/)
      : Protocol(environment) {}

  void handle_up(Batch&& batch) override {
    if (strip(batch, wire_layers_key, unknown_layers_key)) env().pass_up(std::move(batch));
  }

  void handle_down(Batch&& batch) override {
    if (strip(batch, unknown_layers_key, wire_layers_key)) env().pass_down(std::move(batch));
  }

 private:
  /// False if nothing is left. A message that travels in several pieces stays as it is.
  static bool strip(Batch& batch, std::string_view old_key, const char* new_key) {
    wire::Membership message;
    if (top_tag(batch) != tag_of("GMS") || batch.headers.size() != header_cost ||
        !message.ParseFromArray(batch.body.data(), static_cast<int>(batch.body.size()))) {
      return true;
    }
    if (message.has_vote_request() || message.has_vote() || message.has_refusal()) return false;
    message.clear_electorate();
    message.clear_has_leader();
    message.clear_age_ms();
    rename_entry(message, old_key, new_key);
    batch.body = Bytes(message.SerializeAsString());
    return true;
  }
};

}  // namespace

void act_as_previous_release(ResolvedStack& stack) {
  const LayerType type{.name = "PREVIOUS_RELEASE", .create = create_layer<PreviousRelease>};
  std::erase_if(stack.layers, [](const auto& layer) { return layer.type->rank == Rank::flush; });
  const auto gms = stack.layers.begin() + (stack.find(Rank::gms) - stack.layers.data());
  stack.layers.insert(gms, {std::make_shared<const LayerType>(type)});
}

}  // namespace covey::sim
