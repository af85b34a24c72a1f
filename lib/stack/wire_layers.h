#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stack/resolve.h"

// The layers that change the bytes, and which the members of a view must therefore have alike.
namespace covey {

/// The key under which a member advertises them: a line of `STAGE NAME SETTINGS` for each.
inline constexpr const char* wire_layers_key = "layers";

/// The text to advertise. `overheads`, if given, has each layer's `Protocol::overhead`.
std::string describe_wire_layers(const ResolvedStack& stack,
                                 const std::vector<std::size_t>& overheads = {});

/// Why the two cannot share a view, in words that name the layer and both members. None if they
/// can, or if one of them does not advertise its layers and the other has no FLUSH.
std::optional<std::string> find_conflict(const Member& one, const Member& other);

/// The name of the layer that puts this tag on headers, if the stack cannot do without it and does
/// not have it. A layer that is not even registered gets a description in place of a name.
std::optional<std::string> missing_layer(const ResolvedStack& stack, std::uint16_t tag);

/// Whether the stack has a FLUSH that is not bypassed.
bool has_flush(const ResolvedStack& stack);

/// Whether the stack has an ENCRYPT or AUTH that drops every frame made without the key.
bool is_sealed(const ResolvedStack& stack);

/// The `wire_use` of a layer that all members need, whatever its attributes.
inline WireUse needed_by_all(const Attributes& /*attributes*/) {
  return {};
}

}  // namespace covey
