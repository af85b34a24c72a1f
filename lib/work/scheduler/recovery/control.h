#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

// store::Recovery and the operator's commands, as changes to the store.
namespace covey::scheduler {

/// Returns the change to make to an instance, or nothing to leave it alone.
using Editor = std::function<std::optional<store::Change>(const store::Instance&)>;
/// Is told of each page of rows that were changed, as they now are.
using Edited = std::function<void(const std::vector<store::Instance>&)>;

/// Edits every match, a page to a transaction, under the `fence` and `vacant` of `guard`. A row
/// that changes meanwhile is judged again. Returns how many were changed.
std::size_t edit_all(store::Store& store, const store::Filter& filter,
                     const store::Transaction& guard, const Editor& edit,
                     const Edited& edited = {});

/// What an instance that was running on a dead node becomes, by its recovery level. One that has
/// been started `max_attempts` times is parked at any level but `terminate`, since it may be what
/// kills its nodes. `resume` and `restart` both keep the count of attempts.
store::Change recover(const store::Instance& running, int max_attempts);

struct Takeover {
  store::Fence fence;  ///< The caller's own node lease.
  /// One of `absent_owners`, or the caller's own name when it starts and has run nothing yet.
  std::string from;
  int max_attempts = 3;
  /// Names the new owner of an instance that is to wait; returning `from` leaves it where it is.
  std::function<std::string(const store::Instance&)> heir;
  Edited edited;
};

/// Recovers what `from` was running and rehomes what it had waiting. Stops early if `from` comes
/// back. Several nodes may do so at once. Returns how many instances were changed.
std::size_t take_over(store::Store& store, const Takeover& takeover);

enum class Action {
  resume,     ///< A halted or interrupted instance runs its step again.
  restart,    ///< One that is not active starts again from its original document.
  terminate,  ///< An unfinished one ends. The result of a step that still runs will be refused.
};

/// The change by which `node` carries out an operator's action, and owns the instance if it is to
/// wait. Nothing if the action does not apply to its state. `restart` clears the context.
std::optional<store::Change> control(const store::Instance& instance, Action action,
                                     const std::string& node);

}  // namespace covey::scheduler
