#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "consensus/types.h"

namespace covey::raft {

/// Remembers how far each client's requests have been applied, and the outcomes that it may still
/// ask for, so that a request is applied once however often it is in the log.
class Sessions {
 public:
  /// Voters must agree on these, so they can never change. Past either, the session that has been
  /// idle the longest is dropped.
  static constexpr std::size_t max_sessions = 16'384;
  static constexpr std::size_t max_bytes = std::size_t{64} << 20;

  /// Calls `effect` if the request is the next of its session. Returns what to tell the client,
  /// which is nothing if it no longer waits.
  std::optional<wire::Outcome> apply(const wire::Request& request, Index index,
                                     const std::function<wire::Outcome()>& effect);

  void save(wire::State& state) const;
  /// Requires an empty object.
  void load(const wire::State& state);

 private:
  struct Session {
    Index last_used = 0;
    std::uint64_t next = 0;
    std::deque<std::string> outcomes;  ///< Serialized; of the sequences just before `next`.
  };

  void keep(Session& session, std::string outcome);
  void forget_before(Session& session, std::uint64_t floor);
  void drop_idle();

  std::unordered_map<std::uint64_t, Session> sessions_;
  std::map<Index, std::uint64_t> by_last_use_;
  std::size_t bytes_ = 0;
  Index forgotten_ = 0;
};

}  // namespace covey::raft
