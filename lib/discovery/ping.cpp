#include "discovery/discovery.h"
#include "discovery/layers.h"
#include "stack/registry.h"

namespace covey {
namespace {

class Ping final : public Discovery {
 public:
  Ping(Environment& environment, const Attributes& /*attributes*/) : Discovery(environment) {}

  void start() override {
    if (stack().wire().multicast || stack().wire().routers) return;
    env().log(LogLevel::warning,
              "this transport has no multicast, so PING finds nobody; use TCPPING");
  }

 private:
  void find() override { ask_everyone(); }
};

}  // namespace

LayerType ping_layer() {
  return {.name = "PING",
          .summary = "Finds members by the transport's multicast",
          .rank = Rank::discovery,
          .create = create_layer<Ping>};
}

}  // namespace covey
