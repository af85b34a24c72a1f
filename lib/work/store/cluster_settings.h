#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>

#include "store/store.h"

// The settings that the store keeps for the whole cluster.
namespace covey::store {

/// How long finished work is kept, counted from when it finished.
struct Retention {
  using Span = std::chrono::milliseconds;

  Span finished = std::chrono::days(7);
  Span keys = std::chrono::days(400);   ///< A key is also kept for as long as its instance.
  Span audit = std::chrono::days(400);  ///< Counted from when an entry was stored.
};

/// Holds the retention times that a node's settings or an operator asked for.
struct RetentionRequest {
  std::optional<Retention::Span> finished;
  std::optional<Retention::Span> keys;
  std::optional<Retention::Span> audit;
};

Retention read_retention(Store& store);
/// Applies a starting node's retention. It sets that of a new store, and otherwise can only
/// lengthen it. A time that the request leaves out counts as the default, unless `choose_retention`
/// has set it.
Retention propose_retention(Store& store, const RetentionRequest& request);
/// Applies an operator's retention, which may also be shorter than the present one.
Retention choose_retention(Store& store, const RetentionRequest& request);
/// Formats the time in the largest unit that divides it, as in `7d` or `90s`.
std::string format_span(Retention::Span span);

/// Returns the queues that are paused on every node, including those that start later.
std::set<int> paused_queues(const ClusterSettings& settings);
void set_paused(ClusterSettings& settings, int queue, bool paused);

inline constexpr const char* channel_key_setting = "channelKey";
/// Returns the secret with which the store's nodes encrypt their channels. The first call makes it.
std::string channel_key(Store& store);

}  // namespace covey::store
