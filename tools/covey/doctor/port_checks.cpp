#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "doctor/checks.h"
#include "transports/sockets.h"

namespace covey::tool::doctor {
namespace {

constexpr std::uint16_t default_router_port = 12001;

std::string let_through(const Endpoint& place) {
  return fmt::format(
      "Let TCP to port {} of {} through every firewall, and check that the host is up", place.port,
      place.host());
}

void check_routers(const std::vector<HostPort>& routers, Duration patience, Report& report) {
  for (const HostPort& router : routers) {
    std::set<Endpoint> places;
    for (const Endpoint& address : look_up_host(router.host)) {
      places.insert(address.with_port(router.port != 0 ? router.port : default_router_port));
    }
    if (places.empty()) {
      report.fail(fmt::format("the router's host {} is unknown", router.host));
      continue;
    }
    const auto outcomes = knock({}, places, patience);
    const auto [place, error] =
        *std::ranges::min_element(outcomes, {}, [](const auto& entry) { return entry.second; });
    if (error == 0) {
      report.fine(fmt::format("the router at {} takes connections", place.to_string()));
    } else {
      report.fail(
          fmt::format("cannot reach the router at {}: {}", place.to_string(), error_text(error)),
          error == ECONNREFUSED ? "Start 'covey router' there" : let_through(place));
    }
  }
}

/// The places that were asked in vain. Discovery guesses at ports, so one answer clears a host.
std::set<Endpoint> unanswered(const Target& target, const Survey& survey) {
  std::set<Endpoint> answering;
  for (const auto& [id, peer] : survey.peers) {
    answering.insert(peer.endpoint);
    answering.insert(peer.endpoint.with_port(0));
  }
  std::set<Endpoint> places = survey.asked;
  std::erase_if(places, [&](const Endpoint& place) {
    return answering.contains(target.peers.contains(place) ? place : place.with_port(0));
  });
  return places;
}

/// For each host its most telling outcome, and that of every peer named outright.
std::map<Endpoint, int> most_telling(const Target& target,
                                     const std::map<Endpoint, int>& outcomes) {
  const auto weight = [](int error) { return error == 0 ? 2 : error == ECONNREFUSED ? 0 : 1; };
  std::map<Endpoint, std::pair<Endpoint, int>> best;
  for (const auto& [place, error] : outcomes) {
    const Endpoint key = target.peers.contains(place) ? place : place.with_port(0);
    const auto entry = best.try_emplace(key, place, error).first;
    if (weight(error) > weight(entry->second.second)) entry->second = {place, error};
  }
  std::map<Endpoint, int> chosen;
  for (const auto& entry : best) chosen.insert(entry.second);
  return chosen;
}

void judge_port(const Target& target, const Endpoint& place, int error, const Wording& wording,
                Report& report) {
  const auto named = target.peers.find(place);
  const bool running = named != target.peers.end() && !named->second.empty();
  const std::string who =
      running ? fmt::format("{} at {}", named->second, place.to_string()) : place.to_string();
  if (error == 0) {
    report.fail(fmt::format("{} takes connections, but does not answer as a member: {}, or its key "
                            "or TLS settings do",
                            who, wording.identity),
                wording.identity_remedy + ", and the same security settings");
  } else if (error != ECONNREFUSED || running) {
    report.fail(fmt::format("the port of {} is blocked: {}", who, error_text(error)),
                let_through(place));
  } else {
    report.warn(
        fmt::format("nothing listens at {}", who),
        fmt::format("Start that member, or check its {} and port", wording.address_setting));
  }
}

}  // namespace

void check_ports(const Target& target, const Survey& survey, const Wording& wording,
                 Report& report) {
  for (const char* transport : {"TUNNEL", "TCP"}) {
    const Attributes* own = attributes_of(target, transport);
    if (own == nullptr || own->hosts("gossip_router_hosts").empty()) continue;
    check_routers(own->hosts("gossip_router_hosts"), target.patience, report);
  }
  if (const Attributes* gossip = attributes_of(target, "TCPGOSSIP")) {
    check_routers(gossip->hosts("initial_hosts"), target.patience, report);
  }
  const std::set<Endpoint> places = unanswered(target, survey);
  if (attributes_of(target, "TCP") != nullptr) {
    for (const auto& [place, error] :
         most_telling(target, knock(survey.wire.bound, places, target.patience))) {
      judge_port(target, place, error, wording, report);
    }
    return;
  }
  Endpoint previous;
  for (const Endpoint& place : places) {
    if (std::exchange(previous, place).address == place.address) continue;
    report.warn(fmt::format("{} does not answer", place.to_string()),
                "Start that member, and let UDP to its port through");
  }
}

}  // namespace covey::tool::doctor
