#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/export.h"
#include "covey/step.h"

// Plain values that describe process instances.
namespace covey {

enum class InstanceState {
  waiting,
  running,
  halted,       ///< A step failed for good. Waits for an operator.
  interrupted,  ///< Its node died in mid-step. Waits for an operator.
  completed,
  terminated,
};

COVEY_API std::string_view to_string(InstanceState state);
COVEY_API std::optional<InstanceState> parse_instance_state(std::string_view text);

struct Submission {
  std::string process;
  Bytes document;     ///< At most 512 MiB.
  std::string key;    ///< If set, a second submission of this process and key stores nothing.
  std::string label;  ///< For people, such as a file's name.
};

struct Receipt {
  InstanceId id = 0;
  bool duplicate = false;  ///< The key was taken, and `id` is the instance that has it.
};

struct Instance {
  InstanceId id = 0;
  std::string process;
  std::string key;
  std::string label;
  InstanceState state = InstanceState::waiting;
  std::string node;  ///< Its owner, or the last one.
  int queue = 0;
  int step = 0;           ///< From 0: the step that is running, is next, or failed.
  std::string step_name;  ///< Empty past the last step, or if the asked node lacks the process.
  std::string error;      ///< Any bytes.
  WallTime submitted;
  WallTime updated;
  std::int64_t document_bytes = 0;
};

/// One line of an instance's history.
struct InstanceEvent {
  WallTime time;
  std::string node;
  std::string step;  ///< Empty for recovery and for an operator's actions.
  /// `ok`, `failed`, `timed out`, `interrupted`, `resumed`, `restarted` or `terminated`.
  std::string outcome;
  Duration took{};
  std::string detail;  ///< Any bytes, such as the end of a failed command's standard error.
};

/// Every field that is set must match, so the default selects all instances.
struct InstanceFilter {
  std::vector<InstanceId> ids;
  std::vector<InstanceState> states;
  std::optional<std::string> process;
  std::optional<std::string> key;
  std::optional<std::string> node;
  std::optional<int> queue;
  std::optional<WallTime> updated_before;
  std::optional<WallTime> updated_since;
};

struct InstancePage {
  InstanceId after = 0;      ///< The last id of the previous page, or zero for the first.
  std::size_t limit = 1000;  ///< At most 10,000.
  bool newest_first = false;
};

}  // namespace covey
