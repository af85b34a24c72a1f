#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agents/context.h"
#include "agents/sql_agent.h"

namespace covey::agents {

/// Calls an agent's getJobs on a thread of its own, so that one that hangs can be left behind.
/// Not thread-safe.
class Source {
 public:
  /// `sql` is null for an agent without SQL.
  Source(Context& context, std::shared_ptr<SqlAgent> sql);
  ~Source();
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  /// Rings the context's bell when it is done. `first` has the agent's SQL checked too.
  /// For a replay it only takes the claim on the jobs' database, and gives an empty page.
  void start(std::string last_key, bool first, bool replay);
  /// The page, once it is there. Throws what getJobs threw.
  std::optional<std::vector<Job>> collect();
  /// Cancels the call, if there is one.
  void abandon();
  /// Whether a call that was abandoned has still not returned.
  bool stuck();

 private:
  struct Call;

  Context& context_;
  const std::shared_ptr<SqlAgent> sql_;
  std::shared_ptr<Call> call_;
};

}  // namespace covey::agents
