#include "protocols/state/lineage.h"

#include <algorithm>

#include "group/state_transfer.pb.h"
#include "protocols/control.h"

namespace covey {

void encode(const Lineage& lineage, TimePoint now, wire::StateLineage& out) {
  out.set_founder(on_wire(lineage.founder));
  out.set_age_ms((now - lineage.founded) / std::chrono::milliseconds(1));
  out.set_pushes(lineage.pushes);
  out.set_led_view(lineage.led_view);
  out.set_led_history(lineage.led_history);
  out.set_history(lineage.history);
  out.set_chosen_view(lineage.chosen_view);
}

Lineage decode(const wire::StateLineage& lineage, TimePoint now) {
  constexpr std::uint64_t longest_age = std::chrono::years(100) / std::chrono::milliseconds(1);
  return {MemberId{lineage.founder()},
          now - std::chrono::milliseconds(std::min(lineage.age_ms(), longest_age)),
          lineage.pushes(),
          lineage.led_view(),
          lineage.led_history(),
          lineage.history(),
          lineage.chosen_view()};
}

}  // namespace covey
