#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "store/store.h"

// The settings that the store keeps for the whole cluster.
namespace covey::store {

/// How long finished work is kept, counted from when it finished.
struct Retention {
  using Span = std::chrono::milliseconds;

  Span finished = std::chrono::days(7);
  Span keys = std::chrono::days(400);  ///< A key is also kept for as long as its instance.
};

/// The parts of a retention that someone has written down.
struct RetentionRequest {
  std::optional<Retention::Span> finished;
  std::optional<Retention::Span> keys;
};

Retention read_retention(Store& store);
/// For a starting node. It sets the retention of a new store, and otherwise can only lengthen it.
/// A part that it leaves out counts as the default, unless `choose_retention` has set that part.
Retention propose_retention(Store& store, const RetentionRequest& request);
/// For an operator, who may also shorten it.
Retention choose_retention(Store& store, const RetentionRequest& request);
/// In the largest unit that divides it, as in `7d` or `90s`.
std::string format_span(Retention::Span span);

inline constexpr const char* channel_key_setting = "channelKey";
/// The secret with which the store's nodes seal their channels. The first call makes it.
std::string channel_key(Store& store);

}  // namespace covey::store
