#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "covey/error.h"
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
  Bytes document;  ///< At most 512 MiB.
  /// If set, a second submission with this process, key and document stores nothing, and one with
  /// another document is a `KeyConflict`. A key is kept for `store.keepKeys`.
  std::string key;
  std::string label;            ///< For people, such as a file's name.
  bool run_if_changed = false;  ///< Another document under a known key starts a new instance.
  /// If set, the instance starts only once every earlier one with this key has finished, whatever
  /// its process.
  std::string order_key;
  StepValues attributes;               ///< Up to 32, by which the instance can be found.
  std::optional<WallTime> not_before;  ///< When it is to start.
};

struct Receipt {
  InstanceId id = 0;
  bool duplicate = false;  ///< Nothing was stored, since instance `id` has this key and document.
  std::optional<InstanceState> purged;  ///< How that instance ended, if it has been purged since.
  /// Why it may wait long or run elsewhere than meant, such as a pin to a name that no node has.
  std::string warning;
};

/// This is thrown if a submission's key was already used for its process with another document.
/// Nothing from that call was stored.
class COVEY_API KeyConflict : public Error {
 public:
  struct Item {
    std::size_t index = 0;  ///< Among the call's submissions.
    std::string key;
    InstanceId id = 0;  ///< An instance that has the key; zero if the other is in the same call.
  };

  KeyConflict(const std::string& text, std::vector<Item> refused)
      : Error(text), items(std::move(refused)) {}

  std::vector<Item> items;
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
  std::string step_name;  ///< Empty past the last step.
  std::string error;      ///< Any bytes.
  WallTime submitted;
  WallTime updated;
  std::int64_t document_bytes = 0;
  std::int64_t version = 0;  ///< The number of its process's version, or zero if none is stored.
  /// Why no node can start it now, if it is waiting for more than a thread. `Node::wait` leaves
  /// this empty.
  std::string waits_because;
  InstanceId parent = 0;  ///< The instance that started it, if one did.
  std::string order_key;
  StepValues attributes;
  /// For a waiting instance, the time of its start or its next retry, or the deadline of its wait.
  std::optional<WallTime> not_before;
  std::int64_t original_bytes = 0;
};

/// One stored version of a process.
struct ProcessVersion {
  std::int64_t number = 0;  ///< From 1, in the order in which they were first stored.
  WallTime created;
  std::string author;  ///< The node that stored it.
  std::vector<std::string> steps;
  int queue = 0;
  int weight = 0;
  std::string recovery;
  std::vector<std::string> nodes;  ///< The running nodes whose settings give this version.
  bool current = false;            ///< New instances take it.
  bool deployed = false;
};

/// A BPML process for `Node::deploy`. What is not set stays as in the process's current version.
struct Deployment {
  std::string process;
  std::string bpml;  ///< As the file has it.
  std::optional<int> queue;
  std::optional<int> weight;
  std::string recovery;     ///< As `process.NAME.recovery`.
  std::string persistence;  ///< As `process.NAME.persistence`.
};

struct Deployed {
  std::int64_t version = 0;
  std::vector<std::string> warnings;  ///< Each begins with the number of its line and a colon.
};

/// Where `Node::move` puts instances.
struct MoveTarget {
  std::int64_t version = 0;  ///< A version's number, or zero for the one that new instances take.
  std::string step;          ///< If empty, each goes to the step with the name of its present one.
};

/// One line of an instance's history.
struct InstanceEvent {
  WallTime time;
  std::string node;
  std::string step;  ///< Empty for recovery and for an operator's actions.
  /// `ok`, `failed`, `timed out`, `interrupted`, `waiting`, `resumed`, `corrected`, `restarted`,
  /// `moved`, `skipped` or `terminated`. BPML adds `chose`, `handled` and `joined`.
  std::string outcome;
  Duration took{};
  std::string detail;      ///< Any bytes, such as the end of a failed command's standard error.
  bool has_input = false;  ///< `Node::input` has the document as it was before this.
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
  std::optional<std::string> label;  ///< In any ASCII case. A `*` stands for any text.
  std::optional<std::string> order_key;
  StepValues attributes;
  std::optional<WallTime> submitted_before;
  std::optional<WallTime> submitted_since;
};

struct InstancePage {
  InstanceId after = 0;      ///< The last id of the previous page, or zero for the first.
  std::size_t limit = 1000;  ///< At most 10,000.
  bool newest_first = false;
};

}  // namespace covey
