#include "transports/address_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "covey/error.h"

namespace covey {
namespace {

constexpr Duration address_check_interval = std::chrono::seconds(2);
/// A host that is being configured passes through states in which only some addresses are set.
constexpr int sightings_to_fail = 3;
/// An address that has existed alongside the bound one for this long, as a VPN's does, is not taken
/// for its replacement.
constexpr int looks_to_coexist = 15;

bool lists(const std::vector<LocalAddress>& addresses, const Endpoint& address) {
  return std::ranges::count(addresses, address, &LocalAddress::endpoint) > 0;
}

}  // namespace

AddressWatch::AddressWatch(Environment& environment, const Endpoint& bound)
    : environment_(environment), address_(bound.with_port(0)) {
  if (address_.empty() || address_.is_loopback()) return;
  recent_ = original_ = local_addresses(true);
  timer_.start(address_check_interval);
}

void AddressWatch::look() {
  auto present = std::make_shared<std::optional<std::vector<LocalAddress>>>();
  environment_.run_off_loop(
      [present] {
        try {
          *present = local_addresses(true);
        } catch (const std::exception&) {
          return;  // Out of descriptors, most likely, which says nothing about the address.
        }
      },
      [this, present] {
        timer_.start(address_check_interval);
        if (*present) judge(**present);
      });
}

void AddressWatch::judge(const std::vector<LocalAddress>& present) {
  const int earlier = std::exchange(sightings_, 0);
  if (lists(present, address_)) {
    if (++looks_ % looks_to_coexist == 0) original_ = std::exchange(recent_, present);
    return;
  }
  missing_("this host no longer has the address {}, so no other member can be reached",
           address_.host());
  const auto successor = std::ranges::find_if(present, [&](const LocalAddress& local) {
    return local.endpoint.family == address_.family && !local.endpoint.is_loopback() &&
           !is_link_local(local.endpoint) && !lists(original_, local.endpoint);
  });
  if (successor == present.end()) return;
  sightings_ = earlier + 1;
  if (sightings_ < sightings_to_fail) return;
  throw Error(fmt::format("this host's address has changed from {} to {}; start the member again",
                          address_.host(), successor->endpoint.host()));
}

}  // namespace covey
