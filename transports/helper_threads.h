#pragma once

#include <functional>
#include <memory>

namespace covey {

/// Runs blocking jobs, each on a thread of its own so that a slow one delays no other.
class HelperThreads {
 public:
  HelperThreads();
  /// Waits a moment for running jobs. Any that take longer go on, but their `finished` is not
  /// called.
  ~HelperThreads();

  /// `finished` follows on the job's thread, unless this object has been destroyed by then.
  /// Past 64 running jobs, new ones wait for a thread.
  void run(std::function<void()> job, std::function<void()> finished);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace covey
