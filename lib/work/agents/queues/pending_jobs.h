#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agents/queues/job_queue.h"

namespace covey::agents {

/// Tracks the unfinished jobs for the lock holder, when the queue is not in the store. It does no
/// I/O, and is not thread-safe.
class PendingJobs {
 public:
  /// Selects among the batches that have been handed out, by their id and their node.
  using Choice = std::function<bool(std::uint64_t batch, const std::string& node)>;

  /// `wall_time` dates the dead letters.
  PendingJobs(const AgentSettings& settings, std::int64_t token,
              std::function<SystemTime()> wall_time)
      : settings_(settings), token_(token), wall_time_(std::move(wall_time)) {}

  std::int64_t token() const { return token_; }
  std::uint64_t next_batch() const { return next_batch_; }
  bool empty() const { return cursors_.empty(); }

  void add(Post post);
  /// With an empty `node`, the batch goes to a broker, and does not count as running.
  std::optional<JobBatch> hand_out(std::size_t most, const std::string& node);
  /// Gives a batch that went to a broker to the node that has received it. Returns false if the
  /// batch is no longer handed out, or another node has it.
  bool assign(std::uint64_t batch, const std::string& node);
  /// Records a batch's result. Ignores a batch that is not handed out, or that another node has.
  void settle(std::uint64_t batch, const BatchResult& result, const std::string& node,
              TimePoint now);
  /// Takes back batches that never reached a worker, and returns how many there were.
  std::size_t recall(const Choice& choice);
  /// Takes back batches whose node has gone. Jobs that are lost too often become dead letters.
  void lose(const Choice& choice);
  /// Makes the due retries available, and returns a report that holds the new dead letters.
  QueueReport advance(TimePoint now);
  Keys unfinished() const;

 private:
  /// Maps a group's position in the pass to the key after which a fetch would find its jobs again.
  using Cursors = std::multimap<std::uint64_t, std::string>;

  /// Jobs that are at the same attempt.
  struct Group {
    Cursors::iterator cursor;
    bool consecutive = true;  ///< No other unfinished job lies between two of them.
    int losses = 0;
    std::vector<Job> jobs;
    std::size_t first = 0;  ///< The jobs before this index have been handed out.
    std::string node;       ///< The node that the jobs are handed out to.
  };

  /// Adds a cursor for the group's jobs from `index` on. The group's own cursor is for the jobs
  /// from `first` on.
  Cursors::iterator cursor_from(const Group& group, std::size_t index);
  /// Removes a batch from `out_`.
  Group take_out(std::map<std::uint64_t, Group>::iterator batch);
  std::vector<Group> take_back(const Choice& choice);

  const AgentSettings& settings_;
  const std::int64_t token_;
  const std::function<SystemTime()> wall_time_;
  std::uint64_t pass_ = 0;  ///< The pending jobs all belong to one pass.
  std::uint64_t posted_ = 0;
  std::uint64_t next_batch_ = 1;
  Cursors cursors_;
  std::deque<Group> ready_;
  std::map<std::uint64_t, Group> out_;
  std::multimap<TimePoint, Group> delayed_;
  std::vector<DeadLetter> dead_;
  std::int64_t pending_ = 0;
  std::int64_t running_ = 0;
  std::int64_t waiting_ = 0;
};

}  // namespace covey::agents
