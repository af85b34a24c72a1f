#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

// These functions turn recovery levels and an operator's commands into changes to the store.
namespace covey::scheduler {

/// Returns the change to make to an instance, or nothing to leave it alone.
using Editor = std::function<std::optional<store::Change>(const store::Instance&)>;
/// Is told of each page of rows that were changed, as they now are.
using Edited = std::function<void(const std::vector<store::Instance>&)>;

/// Edits every matching row, in one transaction for each page, under the `fence` and `vacant` of
/// `guard`. A row that changes meanwhile is passed to `edit` again. Returns how many were changed.
std::size_t edit_all(store::Store& store, store::Filter filter, const store::Transaction& guard,
                     const Editor& edit, const Edited& edited = {}, store::Page page = {});

/// Returns the change that an instance's recovery level asks for after its node died while it
/// ran. An instance that has been started `max_attempts` times becomes `interrupted` at any level
/// but `terminate`, since it may be crashing its nodes. `resume` and `restart` both keep the
/// count of attempts. `cause` is for the history, and by default says that the node was lost.
store::Change recover(const store::Instance& running, int max_attempts, std::string cause = {});

/// Whether it is unfinished, and has the only copy of a file that it collected or of a message. At
/// the recovery level `restart`, such an instance is resumed instead.
bool restart_would_lose_work(const store::Instance& instance);

struct Takeover {
  store::Fence fence;  ///< The caller's own node lease.
  /// The node to take over from. It is one of `absent_owners`, or the caller itself if that has
  /// just started and has run nothing yet.
  std::string from;
  int max_attempts = 3;
  /// Names the new owner of an instance that is to wait; returning `from` leaves it where it is.
  std::function<std::string(const store::Instance&)> heir;
  Edited edited;
};

/// Recovers the instances that `from` was running, and gives its waiting ones a new owner.
/// Stops early if `from` comes back. Several nodes may do this at once. Returns how many
/// instances were changed.
std::size_t take_over(store::Store& store, const Takeover& takeover);

enum class Action {
  resume,     ///< A halted or interrupted instance runs its step again.
  restart,    ///< One that is not active starts again from its original document.
  terminate,  ///< An unfinished one ends. The result of a step that still runs will be refused.
  skip,       ///< A halted or interrupted one ends, so that the next with its order key can run.
};

/// The states of the instances to which the action applies.
std::vector<store::State> states_for(Action action);

/// The change by which `node` carries out an operator's action, and owns the instance if it is to
/// wait. Nothing if the action does not apply to its state. To end a running step it needs `now`,
/// and the length of the owner's lease: another node may be stalled that long before it hears.
std::optional<store::Change> control(const store::Instance& instance, Action action,
                                     const std::string& node, store::WallTime now = 0,
                                     Duration lease = {});

}  // namespace covey::scheduler
