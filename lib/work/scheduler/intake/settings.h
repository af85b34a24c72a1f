#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/clock.h"
#include "runtime/node_set.h"
#include "store/instance.h"

namespace covey::intake {

using Path = std::filesystem::path;

/// The part of an intake's settings that the whole cluster obeys.
struct IntakeRule {
  std::string process;
  std::string order_key;
  std::vector<std::string> patterns{"*"};
  std::vector<std::string> ignored;
  Duration settle = std::chrono::seconds(1);
  std::int64_t max_bytes = store::max_document_bytes;
  std::optional<Duration> keep_done;  ///< Empty for ever.

  bool matches(const std::string& name) const;
  bool operator==(const IntakeRule&) const = default;
};

struct IntakeSettings {
  IntakeRule rule;
  // Each node has its own paths, which are absolute.
  Path folder;
  Path done;
  Path rejects;
  runtime::NodeSet nodes;
  std::vector<Path> own_files;  ///< The node's store, settings and secrets, which it must not take.

  bool operator==(const IntakeSettings&) const = default;
};

/// What becomes of ticks that no node started in time. These numbers are stored.
enum class Missed { once = 0, skip = 1, all = 2 };
/// The words for `Missed`, in its order.
const std::vector<std::string>& missed_words();

struct ScheduleRule {
  std::string cron;
  std::string zone = "UTC";
  std::string process;
  std::string document;
  std::string order_key;
  Missed missed = Missed::once;
  bool skips_overlap = false;

  /// Names the ticks. A plan that was made for other times is dropped.
  std::string times() const { return "'" + cron + "' in " + zone; }
  bool operator==(const ScheduleRule&) const = default;
};

/// A node's intakes and schedules, by id.
struct Settings {
  std::map<std::string, IntakeSettings> intakes;
  std::map<std::string, ScheduleRule> schedules;
};

/// Reads the `intake.*` and `schedule.*` keys, and records their faults in `keys`.
Settings read_settings(config::Settings& keys, bool shared_store);

}  // namespace covey::intake
