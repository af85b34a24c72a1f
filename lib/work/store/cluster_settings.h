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
  Span keys = std::chrono::days(400);   ///< A key is also kept for as long as its instance.
  Span audit = std::chrono::days(400);  ///< Counted from when an entry was stored.
};

/// Holds the retention times that a node's settings or an operator asked for.
struct RetentionRequest {
  std::optional<Retention::Span> finished;
  std::optional<Retention::Span> keys;
  std::optional<Retention::Span> audit;
};

Retention retention_in(const ClusterSettings& settings);
Retention read_retention(Store& store);
/// Applies a starting node's retention. It sets that of a new store, and otherwise can only
/// lengthen it. A time that the request leaves out counts as the default, unless `choose_retention`
/// has set it.
Retention propose_retention(Store& store, const RetentionRequest& request);
/// Applies an operator's retention, which may also be shorter than the present one.
Retention choose_retention(Store& store, const RetentionRequest& request);
/// Formats the time in the largest unit that divides it, as in `7d` or `90s`.
std::string format_span(Retention::Span span);

/// By process, for those that have a time of their own.
using ProcessRetention = std::map<std::string, Retention::Span>;
/// A time that no node gives any longer, and that no operator chose, is at least the cluster's.
ProcessRetention process_retention(const ClusterSettings& settings);
/// Applies a node's retention for each of its processes, as `propose_retention` does. A process
/// that has none yet can be given a shorter time than the cluster's only if it is not in
/// `finished`. Its time is dropped only once no node gives one as a `keep_finished_rule`.
void propose_process_retention(ClusterSettings& settings,
                               const std::map<std::string, std::optional<Retention::Span>>& request,
                               const std::map<std::string, WallTime>& finished);
/// Applies an operator's. Without a time, the process follows the cluster's retention again.
void choose_process_retention(ClusterSettings& settings, const std::string& process,
                              std::optional<Retention::Span> span);

/// The kind of rule by which a node gives a process, its id, a time of its own.
inline constexpr const char* keep_finished_rule = "keepFinished";
/// The kind of rule whose value is the folder in which a process's instances are archived before
/// they are purged. Its id is the process, or empty for all others.
inline constexpr const char* archive_rule = "archive";

/// The settings whose names begin with `prefix`, by the rest of their names.
ClusterSettings settings_under(const ClusterSettings& settings, const std::string& prefix);

inline constexpr const char* channel_key_setting = "channelKey";
/// Returns the secret with which the store's nodes encrypt their channels. The first call makes it.
std::string channel_key(Store& store);

}  // namespace covey::store
