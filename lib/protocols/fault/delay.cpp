#include "protocols/fault/delay.h"

#include <algorithm>
#include <deque>

#include "stack/registry.h"
#include "stack/timer.h"

namespace covey {
namespace {

/// Beyond this, frames are dropped, as a router's full queue would drop them.
constexpr std::size_t max_delayed_bytes = std::size_t{64} << 20;

/// Delays the frames of one direction, and keeps their order.
class DelayLine {
 public:
  DelayLine(Environment& environment, Duration delay, bool constant,
            std::function<void(Batch&&)> release)
      : environment_(environment),
        delay_(delay),
        constant_(constant),
        release_(std::move(release)) {}

  void add(Batch&& batch) {
    if (delay_ == Duration{}) return release_(std::move(batch));
    if (bytes_ >= max_delayed_bytes) return;
    const Duration delay = constant_ ? delay_ : Duration(environment_.random() % delay_.count());
    bytes_ += weight(batch);
    frames_.emplace_back(environment_.now() + delay, std::move(batch));
    if (!timer_.running()) timer_.start(delay);
  }

 private:
  static std::size_t weight(const Batch& batch) {
    return sizeof batch + batch.headers.size() + batch.body.size();
  }

  void release_due() {
    const TimePoint now = environment_.now();
    for (; !frames_.empty() && frames_.front().first <= now; frames_.pop_front()) {
      bytes_ -= weight(frames_.front().second);
      release_(std::move(frames_.front().second));
    }
    if (!frames_.empty()) timer_.start(frames_.front().first - now);
  }

  Environment& environment_;
  Duration delay_;
  bool constant_;
  std::function<void(Batch&&)> release_;
  std::deque<std::pair<TimePoint, Batch>> frames_;
  std::size_t bytes_ = 0;
  Timer timer_{environment_, [this] { release_due(); }};
};

class Delay final : public Protocol {
 public:
  Delay(Environment& environment, const Attributes& attributes)
      : Protocol(environment),
        in_(environment, attributes.duration("in_delay"), attributes.boolean("constant_delay"),
            [this](Batch&& batch) { env().pass_up(std::move(batch)); }),
        out_(environment, attributes.duration("out_delay"), attributes.boolean("constant_delay"),
             [this](Batch&& batch) { env().pass_down(std::move(batch)); }) {}

  void handle_up(Batch&& batch) override { in_.add(std::move(batch)); }
  void handle_down(Batch&& batch) override { out_.add(std::move(batch)); }

 private:
  DelayLine in_;
  DelayLine out_;
};

}  // namespace

LayerType delay_layer() {
  return {.name = "DELAY",
          .summary = "Holds frames back, for trying faults",
          .rank = Rank::fault,
          .attributes = {{"in_delay", AttributeType::duration, "0", "The most for arriving frames"},
                         {"out_delay", AttributeType::duration, "0", "The most for leaving frames"},
                         {"constant_delay", AttributeType::boolean, "false",
                          "Always delay by the most, rather than at random"}},
          .create = create_layer<Delay>};
}

}  // namespace covey
