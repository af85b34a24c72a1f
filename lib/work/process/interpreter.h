#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "process/library.h"
#include "process/position.h"

namespace covey::process {

class BranchData;
class InstanceData;

/// The instance itself, or one branch of an `all`. It is valid until the next `advance`.
struct Branch {
  Position* position = nullptr;
  std::string path;                      ///< As in `InstanceData`.
  std::shared_ptr<const Branch> parent;  ///< Null for the instance itself.
};

struct Failure {
  std::string code;  ///< What an `onFault` matches.
  std::string text;  ///< For the instance's error.
  bool final = false;
};

/// Moves an instance through its graph, whether that came from a list of steps or from BPML. It has
/// no thread, clock or store, and calls no service: from a position and its data, it works out the
/// next operations, and is told how they ended.
class Interpreter {
 public:
  /// `library` and `data` are null for a list of steps. `error` is the instance's so far.
  Interpreter(const ProcessDefinition& process, const Library* library, Position& position,
              InstanceData* data, std::string error, std::vector<store::Event>& history);

  /// Takes each branch to its next operation, unless that needs over `most` activities. Returns how
  /// many it has carried out.
  int advance(int most);
  /// The branches whose operation can be called now, the leading one first.
  std::vector<Branch> ready(store::WallTime now);

  // Call one of these four when an operation has been called.
  void succeed(const Branch& branch);
  void fail(const Branch& branch, const Failure& failure, store::WallTime now);
  void wait(const Branch& branch, Wait wait);
  /// Goes on in another process, and afterwards with the operation's successor.
  void enter(const Branch& branch, const ProcessDefinition& process);

  void forbid_restart() const { root_.position->has_only_copy = true; }

  const ProcessDefinition& process_of(const Branch& branch) const;
  /// What the branch runs next: its step, or that step's on-fault step.
  const StepDefinition& step_of(const Branch& branch) const;
  /// Whether an `onFault` would take this fault, or without a code at least some fault.
  bool is_handled(const Branch& branch, const std::optional<std::string>& code) const;

  bool ended() const { return root_.position->ended; }
  /// Set once a fault has found no handler, or a limit is reached.
  const std::optional<Failure>& halt() const { return halt_; }
  const std::string& error() const { return error_; }

 private:
  struct Handler {
    std::size_t callers = 0;  ///< How many of the branch's callers remain.
    Place place;
  };

  const ProcessDefinition& version(store::VersionId within) const;
  void advance(const Branch& branch);
  bool advance_branches(const Branch& branch);
  void perform(const Branch& branch);
  void choose(const Branch& branch);
  void fork(const Branch& branch);
  void merge(const Branch& branch);
  void add_ready(const Branch& branch, store::WallTime now, std::vector<Branch>& found);
  void go_to(const Branch& branch, int step);
  bool count_idle(const Branch& branch);
  std::optional<Handler> own_handler(const Position& at,
                                     const std::optional<std::string>& code) const;
  void raise(const Branch& branch, const Failure& failure, const std::string& participant);
  void stop(const Branch& branch, const Failure& failure);
  void record(const Branch& branch, std::string outcome, std::string detail);

  const ProcessDefinition& process_;
  const Library* const library_;
  const Branch root_;
  InstanceData* const data_;
  std::string error_;
  std::vector<store::Event>& history_;
  std::optional<Failure> halt_;
  int allowed_ = 0;
  int recorded_ = 0;
};

}  // namespace covey::process
