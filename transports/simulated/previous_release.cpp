#include "simulated/previous_release.h"

#include <algorithm>

#include "group/membership.pb.h"
#include "stack/headers.h"

namespace covey::sim {
namespace {

class PreviousRelease final : public Protocol {
 public:
  PreviousRelease(Environment& environment, const Attributes& /*attributes*/)
      : Protocol(environment) {}

  void handle_up(Batch&& batch) override {
    if (strip(batch)) env().pass_up(std::move(batch));
  }

  void handle_down(Batch&& batch) override {
    if (strip(batch)) env().pass_down(std::move(batch));
  }

 private:
  /// False if nothing is left. A message that travels in several pieces stays as it is.
  static bool strip(Batch& batch) {
    wire::Membership message;
    if (top_tag(batch) != tag_of("GMS") || batch.headers.size() != header_cost ||
        !message.ParseFromArray(batch.body.data(), static_cast<int>(batch.body.size()))) {
      return true;
    }
    if (message.has_vote_request() || message.has_vote() || message.has_refusal()) return false;
    message.clear_electorate();
    message.clear_has_leader();
    message.clear_age_ms();
    batch.body = Bytes(message.SerializeAsString());
    return true;
  }
};

}  // namespace

void act_as_previous_release(ResolvedStack& stack) {
  const LayerType type{.name = "PREVIOUS_RELEASE", .create = create_layer<PreviousRelease>};
  const auto gms = stack.layers.begin() + (stack.find(Rank::gms) - stack.layers.data());
  stack.layers.insert(gms, {std::make_shared<const LayerType>(type)});
}

}  // namespace covey::sim
