#include "protocols/fault/discard.h"

#include "stack/registry.h"

namespace covey {
namespace {

class Discard final : public Protocol {
 public:
  Discard(Environment& environment, const Attributes& attributes)
      : Protocol(environment), up_(attributes.decimal("up")), down_(attributes.decimal("down")) {}

  void handle_up(Batch&& batch) override {
    if (!drops(up_)) env().pass_up(std::move(batch));
  }

  void handle_down(Batch&& batch) override {
    if (!drops(down_)) env().pass_down(std::move(batch));
  }

 private:
  bool drops(double share) {
    const bool drop = static_cast<double>(env().random() >> 11) * 0x1p-53 < share;
    dropped_ += drop ? 1 : 0;
    return drop;
  }

  double up_;
  double down_;
  std::uint64_t& dropped_ = env().counter("dropped_frames");
};

}  // namespace

LayerType discard_layer() {
  return {
      .name = "DISCARD",
      .summary = "Drops frames at random, for trying faults",
      .rank = Rank::fault,
      .attributes = {{"up", AttributeType::decimal, "0", "The share of arriving frames", 0, 1},
                     {"down", AttributeType::decimal, "0", "The share of leaving frames", 0, 1}},
      .create = create_layer<Discard>};
}

}  // namespace covey
