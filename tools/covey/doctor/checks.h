#pragma once

#include <optional>
#include <string>

#include "doctor/report.h"
#include "doctor/survey.h"

// Judges what a survey found.
namespace covey::tool::doctor {

/// Nodes and plain members are put right by different settings.
struct Wording {
  std::string address_setting = "bind_addr";
  std::string group_setting = "mcast_addr and mcast_port";
  std::string identity = "its cluster name differs";
  std::string identity_remedy = "Give the members of one group the same cluster name";
};

/// Surveys the channel and reports on it. Gives nothing if its stack cannot start.
std::optional<Survey> examine(const Target& target, const Wording& wording, Report& report);

/// For a member that is expected but was not heard: the likeliest causes with this stack.
std::string remedy_for_silence(const Target& target, const Survey& survey, const Wording& wording);

/// The parts of `examine`.
void check_datagram_sockets(const Attributes& udp, const Endpoint& bound, Report& report);
void check_datagram_paths(const Target& target, const Survey& survey, Report& report);
void check_ports(const Target& target, const Survey& survey, const Wording& wording,
                 Report& report);

/// Null if the stack lacks the layer.
const Attributes* attributes_of(const Target& target, std::string_view layer);
/// The interface that has this address.
std::string interface_of(const Endpoint& bound);
/// `ADDRESS[PORT]`; empty if the stack does not use multicast.
std::string multicast_group_of(const Target& target, const Survey& survey);

}  // namespace covey::tool::doctor
