#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scheduler/load.h"
#include "store/instance.h"

// The messages of proto/work/scheduler.proto, which says what each means.
namespace covey::scheduler {

/// No larger document travels between nodes that share no store.
inline constexpr std::size_t max_travelling_bytes = std::size_t{64} << 20;

struct Offer {
  struct Item {
    int queue = 4;
    int weight = 3;
    Ability ability = 0;
    bool forced = false;
    Prospect at_sender;
  };
  std::uint64_t id = 0;
  bool by_weight = false;
  std::vector<Item> items;
};

struct Answer {
  std::uint64_t id = 0;
  std::vector<bool> accepted;
  Load load;
};

struct Go {
  std::uint64_t id = 0;
  std::vector<store::Change> contexts;
};

struct Relay {
  std::vector<store::Change> changes;
};

struct Recall {
  std::vector<store::InstanceId> ids;
};

using PeerMessage = std::variant<Offer, Answer, Go, Relay, Recall>;

std::string encode(const PeerMessage& message);
std::string encode(const Load& load);
/// These return nothing for malformed input, values out of range, or a kind from a later version.
std::optional<PeerMessage> decode_message(std::string_view data);
std::optional<Load> decode_load(std::string_view data);

/// The scheduler's part of a row, kept in `Instance::context`.
struct Progress {
  int failures = 0;
  bool in_fault = false;
};

std::string encode(const Progress& progress);
Progress decode_progress(const std::string& context);

}  // namespace covey::scheduler
