#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "covey/clock.h"

// Owners for descriptors and child processes. Failures are thrown as `std::system_error`.
namespace covey::runtime {

[[noreturn]] void throw_errno(const std::string& action);

class Descriptor {
 public:
  Descriptor() = default;
  /// Owns `descriptor`, the result of the system call named `action`. Throws if it is negative.
  Descriptor(int descriptor, const char* action);
  Descriptor(Descriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return descriptor_; }
  /// Leaves the descriptor open for good.
  void release() { descriptor_ = -1; }

 private:
  int descriptor_ = -1;
};

struct Pipe {
  Descriptor read;
  Descriptor write;
};

Pipe make_pipe();
/// Makes a file in memory that holds `data`. It can be sealed, and is read from its start.
Descriptor memory_file(const char* name, std::string_view data);

/// A new process group. Its leader has exited and is waited for only at the end, which keeps any
/// other group from getting its id. Whatever is in the group when this is destroyed is killed.
class ProcessGroup {
 public:
  ProcessGroup();
  ~ProcessGroup();
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;

  pid_t id() const { return id_; }
  /// Waits until its last process has left or has been waited for, or until the deadline.
  void await_empty(TimePoint deadline);
  void kill();

 private:
  void reap_leader();

  pid_t id_;
  bool leader_reaped_ = false;
  bool ended_ = false;  ///< Its id may be another group's by now.
};

/// A process with default signal handling and no descriptors but the standard three. It is killed
/// if it still runs when this is destroyed.
class Child {
 public:
  /// `environment` is all that it gets, as `NAME=value`. A stream of -1 is /dev/null. `group` 0
  /// makes the child the leader of a new process group. An empty `directory` is this process's.
  /// If `extra` is a descriptor, the child has it too, under the number `extra_number`.
  Child(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
        std::array<int, 3> streams, pid_t group, const std::string& directory = {}, int extra = -1);
  /// Shell scripts use the descriptors up to 9 for themselves.
  static constexpr int extra_number = 19;
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t id() const { return id_; }
  /// Becomes readable when the child exits. It is -1 if the process has no descriptor to spare.
  Descriptor exit_signal() const;
  bool exited() const;
  /// Returns the status as `waitpid` gives it.
  int wait();
  /// Does nothing once the child has been waited for, since its id may then be another's.
  void signal(int number) const;
  /// Kills the process group that the child leads, if it leads one.
  void kill_group() const;

 private:
  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace covey::runtime
