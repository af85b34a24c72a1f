#include "stack/wire_layers.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "stack/features.h"
#include "stack/headers.h"

namespace covey {
namespace {

using Stage = WireUse::Stage;

struct WireLayer {
  std::string shown() const {
    return config::excerpt(settings.empty() ? name : fmt::format("{}({})", name, settings));
  }

  int stage = 0;
  std::string name;
  std::string settings;
};

std::vector<WireLayer> read_wire_layers(const std::string& text) {
  std::vector<WireLayer> layers;
  for (const std::string& line : config::split(text, "\n")) {
    if (line.size() < 3) continue;
    const std::size_t end = std::min(line.find(' ', 2), line.size());
    layers.push_back(
        {line[0] - '0', line.substr(2, end - 2), line.substr(std::min(end + 1, line.size()))});
  }
  return layers;
}

/// What one member's stack says, with the member's name.
struct Side {
  const WireLayer* find(const std::string& layer) const {
    const auto found = std::ranges::find(layers, layer, &WireLayer::name);
    return found != layers.end() ? &*found : nullptr;
  }

  std::string name;
  std::vector<WireLayer> layers;
};

/// Looks only at the layers that `one` has.
std::optional<std::string> find_unmatched(const Side& one, const Side& other) {
  const WireLayer* previous = nullptr;
  for (const WireLayer& layer : one.layers) {
    const WireLayer* twin = other.find(layer.name);
    if (twin == nullptr) {
      if (layer.stage <= static_cast<int>(Stage::reads)) continue;
      return fmt::format("{} has {}, but {} does not", one.name, layer.shown(), other.name);
    }
    if (twin->settings != layer.settings) {
      return fmt::format("{} has {}, but {} has {}", one.name, layer.shown(), other.name,
                         twin->shown());
    }
    if (layer.stage > twin->stage + 1) {
      return fmt::format("{} is two stages further than {} in turning on {}", one.name, other.name,
                         layer.shown());
    }
    if (previous != nullptr && previous > twin) {
      return fmt::format("{} has {} above {}, but {} has it below", one.name, layer.shown(),
                         previous->shown(), other.name);
    }
    previous = twin;
  }
  return {};
}

/// Release 0.1 advertises no layers. It accepts FLUSH and FORK in a stack, but does not have them.
std::optional<std::string> find_ignored_layer(const Member& later, const Member& silent) {
  const auto layers = later.advertised.find(wire_layers_key);
  if (layers == later.advertised.end() || level_of(silent) > 1) return {};
  const Side side{config::excerpt(later.name), read_wire_layers(layers->second)};
  for (const char* layer : {"FLUSH", "FORK"}) {
    if (side.find(layer) == nullptr) continue;
    return fmt::format("{} has {}, but {} is of release 0.1, which ignores it", side.name, layer,
                       config::excerpt(silent.name));
  }
  return {};
}

/// The layers that every stack has, and between which a header's place matters.
bool is_landmark(Rank rank) {
  return rank == Rank::fd_all || rank == Rank::nakack || rank == Rank::unicast ||
         rank == Rank::frag;
}

}  // namespace

std::string describe_wire_layers(const ResolvedStack& stack,
                                 const std::vector<std::size_t>& overheads) {
  std::string text;
  std::string landmark = "the transport";
  for (std::size_t i = 0; i < stack.layers.size(); ++i) {
    const auto& [type, attributes] = stack.layers[i];
    if (is_landmark(type->rank)) landmark = type->name;
    const bool own = type->rank == Rank::as_written;
    const bool adds_bytes = own && i < overheads.size() && overheads[i] > 0;
    WireUse use = type->wire_use ? type->wire_use(attributes)
                                 : WireUse{adds_bytes ? Stage::required : Stage::absent};
    if (use.stage == Stage::absent) continue;
    if (own) use.settings += fmt::format("{}above {}", use.settings.empty() ? "" : ", ", landmark);
    std::ranges::replace(use.settings, '\n', ' ');
    text += fmt::format("{} {} {}\n", static_cast<int>(use.stage), type->name, use.settings);
  }
  return text;
}

std::optional<std::string> find_conflict(const Member& one, const Member& other) {
  const auto first = one.advertised.find(wire_layers_key);
  const auto second = other.advertised.find(wire_layers_key);
  if (first == one.advertised.end() || second == other.advertised.end()) {
    const auto conflict = find_ignored_layer(one, other);
    return conflict ? conflict : find_ignored_layer(other, one);
  }
  if (first->second == second->second) return {};
  const Side left{config::excerpt(one.name), read_wire_layers(first->second)};
  const Side right{config::excerpt(other.name), read_wire_layers(second->second)};
  const auto conflict = find_unmatched(left, right);
  return conflict ? conflict : find_unmatched(right, left);
}

std::optional<std::string> missing_layer(const ResolvedStack& stack, std::uint16_t tag) {
  const auto tagged = [&](const auto& type) { return tag_of(type->name) == tag; };
  if (std::ranges::any_of(stack.layers, tagged, &ResolvedLayer::type)) return {};
  const auto known = std::ranges::find_if(stack.registry.types(), tagged);
  if (known == stack.registry.types().end()) return "a layer that this program does not know";
  if (!(*known)->wire_use && (*known)->rank != Rank::as_written) return {};
  return (*known)->name;
}

bool has_flush(const ResolvedStack& stack) {
  const ResolvedLayer* layer = stack.find(Rank::flush);
  return layer != nullptr && !layer->attributes.boolean("bypass");
}

bool is_sealed(const ResolvedStack& stack) {
  return std::ranges::any_of(stack.layers, [](const ResolvedLayer& layer) {
    const bool guards = layer.type->rank == Rank::encrypt || layer.type->rank == Rank::auth;
    return guards && layer.type->wire_use(layer.attributes).stage == Stage::required;
  });
}

}  // namespace covey
