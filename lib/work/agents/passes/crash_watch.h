#pragma once

#include <vector>

#include "agents/context.h"

namespace covey::agents {

/// Finds a job that keeps killing the lock holder's own node. Unless the queue is the store's, the
/// count of a job's lost nodes dies with that node too. So once two lock holders have been lost at
/// the same place in a pass, the next runs one job at a time, and saves each job's key first.
class CrashWatch {
 public:
  CrashWatch(Context& context, PassRecord& record) : context_(context), record_(record) {}
  ~CrashWatch() { context_.solo.reset(); }
  CrashWatch(const CrashWatch&) = delete;
  CrashWatch& operator=(const CrashWatch&) = delete;

  void begin_pass() { record_.crashes = {.held = true}; }
  /// Takes the pass over, and counts a crash unless the last lock holder has handed it over.
  void resume_pass();
  void end_pass();
  /// Exchanges the running job's key with the workers. Returns whether they wait for a save.
  bool advance(const PassRecord& saved);
  /// Takes the jobs that have killed too many lock holders out of a page, as dead letters.
  std::vector<DeadLetter> take_lethal(std::vector<Job>& page) const;

 private:
  Context& context_;
  PassRecord& record_;
  std::int64_t watch_until_ = 0;  ///< The number of finished jobs at which the watch ends.
};

/// Notes in the record that its lock holder ends on purpose.
void note_hand_over(PassRecord& record);

}  // namespace covey::agents
