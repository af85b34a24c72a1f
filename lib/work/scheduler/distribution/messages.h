#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scheduler/distribution/load.h"
#include "store/instance.h"

// The messages of proto/work/scheduler.proto, which says what each means.
namespace covey::scheduler {

struct Offer {
  struct Item {
    int queue = 4;
    int weight = 3;
    StepId step = 0;
    bool forced = false;
    QueuePosition at_sender;
    bool even_if_closed = false;
  };
  std::uint64_t id = 0;
  bool by_weight = false;
  std::vector<Item> items;
};

struct OfferReply {
  std::uint64_t id = 0;
  std::vector<bool> accepted;
  Load load;
};

struct Go {
  std::uint64_t id = 0;
  std::vector<store::Instance> rows;
  std::vector<int> moves;
};

struct Terminated {
  std::vector<store::InstanceId> ids;
};

using PeerMessage = std::variant<Offer, OfferReply, Go, Terminated>;

std::string encode(const PeerMessage& message);
std::string encode(const Load& load);
/// These return nothing for malformed input, values out of range, or a kind from a later version.
std::optional<PeerMessage> decode_message(std::string_view data);
std::optional<Load> decode_load(std::string_view data);

}  // namespace covey::scheduler
