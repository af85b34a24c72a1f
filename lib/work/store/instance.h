#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/bytes.h"

// What the store keeps of a process instance. The enums' numbers are stored, so they never change.
namespace covey::store {

using InstanceId = std::int64_t;
/// Names immutable bytes. Zero is the empty document.
using DocumentId = std::int64_t;
/// Names one version of a process by its content. Positive, and below 2^53.
using VersionId = std::int64_t;
/// Milliseconds since 1970. Shown to people and used for purging, never for ownership.
using WallTime = std::int64_t;

WallTime wall_time();
/// The `not_before` of an instance that sleeps with no deadline.
inline constexpr WallTime never = WallTime{1} << 52;

inline constexpr std::size_t max_document_bytes = std::size_t{512} << 20;
/// This limits the name of a process, a node or a step, and also a key or a label.
inline constexpr std::size_t max_name_bytes = 1024;

/// A step that is cancelled is taken to run on for this long after its node has heard.
inline constexpr WallTime cancellation_ms = 2000;

using Attributes = std::map<std::string, std::string, std::less<>>;
/// What the whole cluster obeys, by name. See `cluster_settings.h`. A value may be any bytes.
using ClusterSettings = std::map<std::string, std::string>;

// An instance in a state below `waiting` is in no node's memory.
enum class State {
  limited = -3,   ///< It waits for room in a limit, or for its process to be resumed.
  held = -2,      ///< It waits for another instance with its order key.
  sleeping = -1,  ///< It waits for `not_before` or for a signal.
  waiting = 0,
  running = 1,
  halted = 2,       ///< A step failed for good. Waits for an operator.
  interrupted = 3,  ///< Its node died in mid-step. Waits for an operator.
  completed = 4,
  terminated = 5,
};

/// What becomes of an instance whose node died in mid-step.
enum class Recovery { manual = 0, resume = 1, restart = 2, terminate = 3 };

std::string_view to_string(State state);
std::optional<State> parse_state(std::string_view text);
constexpr bool is_active(State state) {
  return state <= State::running;
}
constexpr bool is_finished(State state) {
  return state >= State::completed;
}

const std::vector<State>& active_states();

/// An instance's row, without its documents and history. `error`, `position` and `links` may hold
/// any bytes; other strings are UTF-8 without NUL.
struct Instance {
  InstanceId id = 0;       ///< Set by the store. Below 2^53, and rising with submission.
  std::int64_t epoch = 0;  ///< Set by the store: 1 when submitted, and one more at each change.
  std::string process;     ///< Fixed at submission.
  std::string key;         ///< Fixed at submission. See `Submission::run_if_changed`.
  std::string label;       ///< Fixed at submission. For people, such as a file's name.
  State state = State::waiting;
  std::string owner;  ///< A node's name. Empty leaves an active instance to any node's `take_over`.
  int queue = 4;
  int weight = 3;
  Recovery recovery = Recovery::manual;
  VersionId version = 0;  ///< Zero for an instance from store version 1, until it runs again.
  /// How often its current step was started. Raise it in the change that starts the step.
  int attempts = 0;
  WallTime not_before = 0;  ///< For back-off, and the end of a sleep.
  std::string error;
  std::string position;  ///< Where it is in its version. Empty at the start, and otherwise opaque.

  // All set by the store.
  WallTime submitted = 0;
  WallTime updated = 0;
  DocumentId original = 0;
  DocumentId document = 0;
  std::int64_t original_bytes = 0;
  std::int64_t document_bytes = 0;
  std::string links;  ///< See `links.h`. Empty for most instances.
  /// See `limits.h`. The limits that its running step counts against, or the one for which it is
  /// `limited`, or has been woken.
  std::string limits;

  std::string order_key;  ///< Fixed at submission. See `turns.h`.
  Attributes attributes;  ///< Given at submission, and changed only by `Effects::attributes`.

  bool operator==(const Instance&) const = default;
};

/// One line of an instance's history.
struct Event {
  WallTime time = 0;  ///< Zero means the time of the commit.
  std::string node;
  std::string step;
  std::string outcome;
  std::int64_t microseconds = 0;
  std::string detail;     ///< Any bytes, such as the step's standard error.
  DocumentId input = -1;  ///< Set by the store: the document before this event, or -1 if not kept.

  bool operator==(const Event&) const = default;
};

/// A further document that an instance is to have.
struct NewAttachment {
  std::string name;
  Bytes bytes;
  bool kept = false;  ///< The row has it already, so `bytes` is not written.
};

struct Submission {
  /// An instance that a stopping node's memory store hands over keeps its nonzero `id`,
  /// `epoch` and `submitted`. Otherwise leave them zero.
  Instance instance;
  Bytes document;
  /// Set only for an instance that is handed over, and only if it differs from `document`.
  std::optional<Bytes> original;
  std::vector<Event> events;
  /// A key that the process has seen with this document is a `duplicate`. One that it has seen only
  /// with other documents is `changed`, unless this is set.
  bool run_if_changed = false;
  std::string digest;  ///< Of the document, if there is a key. Set by the store.
  std::vector<NewAttachment> attachments;
};

struct Effects;

/// Replaces the row `instance.id`, provided that its epoch is still `instance.epoch`. To make one,
/// copy the row as last seen and edit it. Every handoff, start, save and finish is such a change.
struct Change {
  Instance instance;
  std::optional<Bytes> document;  ///< The next document, if there is a new one.
  std::vector<Event> events;
  bool rewind = false;  ///< Goes back to the original document, and to `start_attachment` alone.
  bool erase = false;   ///< Removes the instance with its documents and history instead.
  std::shared_ptr<const Effects> effects;  ///< See `links.h`. Null for none.
  /// The limits of the step that this change starts. If one has no room, the row becomes `limited`
  /// instead, and uses up no attempt. A change to `limited` names the limit here too.
  std::string limits;
  bool keeps_input = false;  ///< The document before this change stays, with its first event.
  /// Set if this cancels a running step. Until then, the step keeps its limits and its order key.
  WallTime step_ends_by = 0;
  WallTime step_ends_in = cancellation_ms;  ///< The same from now, for use with another clock.
};

enum class Verdict : char {
  applied = 'a',
  conflict = 'c',   ///< The epoch had moved on. Nothing of this item was written.
  missing = 'm',    ///< There is no such instance.
  duplicate = 'd',  ///< The submission's key or id is taken; the outcome holds that instance.
  changed = 'k',    ///< The key is that of the outcome's instance, which had another document.
  withheld = 'w',   ///< Not written, because another submission of its transaction is `changed`.
};

struct Outcome {
  Verdict verdict = Verdict::applied;
  Instance instance;    ///< The row as this item left or found it. Only the id if it is missing.
  bool purged = false;  ///< Of the instance that has the key, only the id and state are left.

  bool applied() const { return verdict == Verdict::applied; }
};

/// Selects instances. Every field that is set must match.
struct Filter {
  std::vector<InstanceId> ids;
  std::vector<State> states;
  std::optional<std::string> process;
  std::optional<std::string> key;
  std::optional<std::string> owner;
  std::optional<int> queue;
  std::optional<WallTime> updated_before;
  std::optional<WallTime> updated_since;
  /// With `owner` and the single state `sleeping`: those whose `not_before` is at most this. The
  /// earliest come first, and there is no second page.
  std::optional<WallTime> due_by;
  std::optional<std::string> label;  ///< In any ASCII case. A `*` stands for any text.
  std::optional<std::string> order_key;
  Attributes attributes;
  std::optional<WallTime> submitted_before;
  std::optional<WallTime> submitted_since;

  bool operator==(const Filter&) const = default;
};

struct Page {
  /// The last id of the previous page, or zero for the first.
  InstanceId after = 0;
  std::size_t limit = 1000;
  bool newest_first = false;
};

struct Tally {
  State state{};
  int queue = 0;
  std::int64_t count = 0;
  std::int64_t weight = 0;

  bool operator==(const Tally&) const = default;
};

/// Counts the instances of one process that are in one state and not finished.
struct ProcessTally {
  std::string process;
  State state{};
  std::int64_t count = 0;
  WallTime least_updated = never;
  WallTime least_submitted = never;
  std::int64_t failed = 0;  ///< Those that have an error.
};

/// The unfinished instances that have one order key.
struct OrderKey {
  InstanceId first = 0;
  std::int64_t count = 0;
};

/// Narrows a purge.
struct PurgeScope {
  std::optional<std::string> process;
  std::vector<InstanceId> ids;  ///< Needs `process`.
};

}  // namespace covey::store
