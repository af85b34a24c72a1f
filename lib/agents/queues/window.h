#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agents/queues/queue.h"

namespace covey::agents {

/// The lock holder's account of the unfinished jobs of a queue that is not in the store. It does no
/// I/O, and is not thread-safe.
class Window {
 public:
  /// Picks lots that are out, by their id and by the node that they were handed to.
  using Choice = std::function<bool(std::uint64_t lot, const std::string& node)>;

  Window(const AgentSettings& settings, std::int64_t token) : settings_(settings), token_(token) {}

  std::int64_t token() const { return token_; }
  std::uint64_t next_lot() const { return next_lot_; }
  bool empty() const { return marks_.empty(); }

  void add(const Post& post);
  std::optional<Lot> hand_out(std::size_t most, const std::string& node);
  /// Ignores a lot that is not out.
  void settle(std::uint64_t lot, const Outcome& outcome, const std::string& node, TimePoint now);
  /// Takes lots back that never reached a worker.
  void recall(const Choice& choice);
  /// Takes lots back whose worker has gone.
  void lose(const Choice& choice);
  /// Frees the retries that are due, and hands the new dead letters over.
  Backlog tend(TimePoint now);
  KeySet unfinished() const;

 private:
  /// By place in the pass: the key after which a fetch would find a parcel's jobs again.
  using Marks = std::multimap<std::uint64_t, std::string>;

  /// Jobs that are at the same attempt.
  struct Parcel {
    Marks::iterator mark;
    bool consecutive = true;  ///< No other unfinished job lies between two of them.
    int losses = 0;
    std::vector<Job> jobs;
    std::size_t first = 0;  ///< Those before it have been handed out.
    std::string node;       ///< While it is out.
  };

  /// A new mark for the jobs from `index` on, of a parcel whose mark is for those from `first` on.
  Marks::iterator mark_from(const Parcel& parcel, std::size_t index);
  std::vector<Parcel> take_back(const Choice& choice);

  const AgentSettings& settings_;
  const std::int64_t token_;
  std::uint64_t posted_ = 0;
  std::uint64_t next_lot_ = 1;
  Marks marks_;
  std::deque<Parcel> ready_;
  std::map<std::uint64_t, Parcel> out_;
  std::multimap<TimePoint, Parcel> delayed_;
  std::vector<DeadLetter> dead_;
  std::int64_t pending_ = 0;
  std::int64_t running_ = 0;
  std::int64_t waiting_ = 0;
};

}  // namespace covey::agents
