#include "consensus/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "config/text.h"
#include "consensus/operations.h"
#include "covey/error.h"

namespace covey::raft {

std::vector<Attribute> Settings::table() {
  return {{.name = "members",
           .help = "The voters' names, separated by commas. Other members are clients. After the "
                   "first start, the list in the log counts",
           .required = true},
          {.name = "log_dir", .help = "Where a voter keeps its log. Clients need none"},
          {.name = "raft_id", .help = "This member's name in members; by default its own name"},
          {.name = "log_prefix", .help = "The log's folder under log_dir; by default raft_id"},
          {.name = "max_log_size",
           .type = AttributeType::size,
           .default_value = "8M",
           .help = "A snapshot replaces the log once it is larger than this, and than the state",
           .min = 100,
           .max = 256e6},
          {.name = "heartbeat_interval",
           .type = AttributeType::duration,
           .default_value = "50",
           .help = "How often the leader shows that it is alive",
           .min = 1},
          {.name = "election_min_interval",
           .type = AttributeType::duration,
           .default_value = "300",
           .help = "The least silence after which a voter stands for election",
           .min = 10},
          {.name = "election_max_interval",
           .type = AttributeType::duration,
           .default_value = "450",
           .help = "The most; by default half as much again as the least",
           .min = 10}};
}

Settings::Settings(const Attributes& attributes, const std::string& member_name)
    : members(config::split(attributes.text("members"), ",")),
      name(attributes.written("raft_id") ? attributes.text("raft_id") : member_name),
      max_log_bytes(attributes.size("max_log_size")),
      heartbeat(attributes.duration("heartbeat_interval")),
      election_min(attributes.duration("election_min_interval")),
      election_max(attributes.written("election_max_interval")
                       ? attributes.duration("election_max_interval")
                       : election_min * 3 / 2) {
  std::ranges::sort(members);
  if (members.empty() || members.size() > max_voters) {
    throw ConfigError(fmt::format("members must name 1 to {} voters", max_voters));
  }
  if (const auto twice = std::ranges::adjacent_find(members); twice != members.end()) {
    throw ConfigError(fmt::format("members names {} twice", config::excerpt(*twice)));
  }
  for (const std::string& member : members) {
    if (auto fault = fault_in_voter_name(member); !fault.empty()) throw ConfigError(fault);
  }
  if (election_min < 2 * heartbeat || election_max <= election_min) {
    throw ConfigError(
        "election_min_interval must be at least twice heartbeat_interval, and below "
        "election_max_interval");
  }
  if (!keeps_log() && std::ranges::binary_search(members, member_name)) {
    throw ConfigError(fmt::format("members names {}, but that member's raft_id is {}",
                                  config::excerpt(member_name), config::excerpt(name)));
  }
  if (!attributes.written("log_dir")) return;
  const std::string& prefix =
      attributes.written("log_prefix") ? attributes.text("log_prefix") : name;
  folder = fmt::format("{}/{}.raft", attributes.text("log_dir"), prefix);
}

bool Settings::keeps_log() const {
  return std::ranges::binary_search(members, name);
}

std::string fault_in_voter_name(const std::string& name) {
  if (!name.empty() && name.size() <= limits::name_bytes && !config::matches("*[/,]*", name)) {
    return {};
  }
  return fmt::format("'{}' cannot name a voter: it needs 1 to {} bytes, and no '/' or ','",
                     config::excerpt(name), limits::name_bytes);
}

}  // namespace covey::raft
