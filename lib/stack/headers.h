#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "covey/batch.h"

// A batch's headers form a stack that grows at the end. Each is its bytes, their count, and the tag
// of the layer that it is for.
namespace covey {

constexpr std::uint16_t tag_of(std::string_view layer) {
  return static_cast<std::uint16_t>(stable_hash(layer));
}

/// None if the batch has no header.
std::optional<std::uint16_t> top_tag(const Batch& batch);
void push_tagged_header(Batch& batch, std::uint16_t tag, std::string_view header);
/// None unless the top header has that tag.
std::optional<std::string> pop_tagged_header(Batch& batch, std::uint16_t tag);

}  // namespace covey
