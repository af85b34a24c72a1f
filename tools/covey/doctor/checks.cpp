#include "doctor/checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/error.h"
#include "stack/bind_address_error.h"
#include "stack/wire_layers.h"
#include "transports/addresses.h"

namespace covey::tool::doctor {
namespace {

std::string list_places(const std::set<Endpoint>& places) {
  std::vector<std::string> names;
  names.reserve(places.size());
  for (const Endpoint& place : places)
    names.push_back(place.empty() ? "a peer" : place.to_string());
  return config::join(names);
}

void check_address(const Endpoint& bound, const Wording& wording, Report& report) {
  if (bound.empty()) return;
  if (!bound.is_loopback()) {
    return report.fine(fmt::format("uses {} on {}", bound.host(), interface_of(bound)));
  }
  report.warn(
      fmt::format("uses the loopback address {}, which no other host can reach", bound.host()),
      fmt::format("For more than one host, set {} to this host's address on their network",
                  wording.address_setting));
}

void check_discovery(const Survey& survey, Report& report) {
  const bool blocked = !survey.obstacle.empty() && survey.peers.empty();
  if (blocked)
    report.fail(survey.obstacle, "Until that is put right, no member here founds a group");
  for (const std::string& warning : survey.warnings) {
    if (!blocked || warning.find(survey.obstacle) == warning.npos) report.warn(warning);
  }
}

void check_strangers(const Survey& survey, const Wording& wording, Report& report) {
  const std::string remedy = fmt::format(
      "{}, and give a separate cluster its own addresses or ports", wording.identity_remedy);
  for (const auto& [fault, senders] : survey.strangers) {
    const std::string who = list_places(senders);
    if (fault == FrameFault::other_cluster) {
      report.fail(fmt::format("another cluster is heard here, from {}: {}", who, wording.identity),
                  remedy);
    } else if (fault == FrameFault::other_version) {
      report.fail(fmt::format("another wire version of Covey is heard from {}", who),
                  "Run the same release on all hosts");
    } else {
      report.warn(
          fmt::format("traffic that is not Covey's is heard from {}", who),
          fmt::format("Covey cannot talk to JGroups; choose another {}", wording.group_setting));
    }
  }
  if (survey.foreign_beacons && survey.peers.empty()) {
    report.fail(fmt::format("MPING hears only another cluster: {}", wording.identity), remedy);
  }
}

void check_layers(const Target& target, const Survey& survey, Report& report) {
  const Member own{.name = "this stack",
                   .advertised = {{wire_layers_key, describe_wire_layers(target.stack)}}};
  for (const auto& [id, peer] : survey.peers) {
    const std::string name = "the member at " + list_places({peer.endpoint});
    std::optional<std::string> conflict;
    if (peer.wire_layers) {
      conflict =
          find_conflict(own, {.name = name, .advertised = {{wire_layers_key, *peer.wire_layers}}});
    } else if (!peer.missing_layer.empty()) {
      conflict = fmt::format("{} has {}, but this stack does not", name, peer.missing_layer);
    }
    if (!conflict) continue;
    report.fail(*conflict,
                "Give every member that layer, or none; a running group takes it in stages");
    break;
  }
  for (const std::string& mismatch : survey.mismatches) {
    report.fail(mismatch, "Give every member the same transport, or join the groups with RELAY2");
  }
}

void check_members(const Survey& survey, Report& report) {
  std::set<Endpoint> unreadable;
  std::map<MemberId, std::size_t> groups;
  for (const auto& [id, peer] : survey.peers) {
    if (!peer.understood && peer.missing_layer.empty()) unreadable.insert(peer.endpoint);
    if (peer.coordinator != everyone) groups[peer.coordinator] = peer.view_size;
  }
  if (!unreadable.empty()) {
    report.fail(fmt::format("the frames from {} fail the check of ENCRYPT or AUTH",
                            list_places(unreadable)),
                "Give every member the same security layers, and a copy of the same key");
  }
  if (groups.size() == 1) {
    report.fine(fmt::format("found one group, of {}", groups.begin()->second));
  } else if (groups.size() > 1) {
    report.fail(fmt::format("found {} separate groups of this cluster", groups.size()),
                "They merge once they reach each other; run this on a host of each");
  }
}

}  // namespace

const Attributes* attributes_of(const Target& target, std::string_view layer) {
  for (const ResolvedLayer& candidate : target.stack.layers) {
    if (candidate.type->name == layer) return &candidate.attributes;
  }
  return nullptr;
}

std::string interface_of(const Endpoint& bound) {
  for (const LocalAddress& local : local_addresses()) {
    if (local.endpoint == bound.with_port(0)) return local.interface;
  }
  return "lo";
}

std::string multicast_group_of(const Target& target, const Survey& survey) {
  const Attributes* udp = attributes_of(target, "UDP");
  const Attributes* user = udp && udp->boolean("ip_mcast") ? udp : attributes_of(target, "MPING");
  if (!user) return {};
  const bool v6_default =
      survey.wire.bound.family == Endpoint::Family::v6 && !user->written("mcast_addr");
  return fmt::format("{}[{}]", v6_default ? "ff0e::8:8:8" : user->text("mcast_addr"),
                     user->integer("mcast_port"));
}

std::string remedy_for_silence(const Target& target, const Survey& survey, const Wording& wording) {
  if (survey.wire.bound.is_loopback()) {
    return fmt::format("If it is on another host, the loopback address is the cause: set {}",
                       wording.address_setting);
  }
  const std::string group = multicast_group_of(target, survey);
  if (group.empty()) return "Its stack must name the same hosts, routers or directory as this one";
  return fmt::format(
      "Most likely multicast to {} is blocked between the hosts: let it through, or use TCP with "
      "TCPPING. Otherwise the hosts differ in {}, or {} is not on their common network",
      group, wording.group_setting, wording.address_setting);
}

std::optional<Survey> examine(const Target& target, const Wording& wording, Report& report) {
  Survey survey;
  try {
    survey = take_survey(target);
  } catch (const BindAddressError& error) {
    report.fail(error.what(),
                fmt::format("Set {} to the address that the other hosts reach this one at",
                            wording.address_setting));
    return std::nullopt;
  } catch (const Error& error) {
    report.fail(error.what());
    return std::nullopt;
  }
  check_address(survey.wire.bound, wording, report);
  check_discovery(survey, report);
  if (const Attributes* udp = attributes_of(target, "UDP")) {
    check_datagram_sockets(*udp, survey.wire.bound, report);
    check_datagram_paths(target, survey, report);
  }
  check_ports(target, survey, wording, report);
  check_strangers(survey, wording, report);
  check_layers(target, survey, report);
  check_members(survey, report);
  return survey;
}

}  // namespace covey::tool::doctor
