#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "agents/lot.h"
#include "agents/state.h"

// The engine's messages and stored values, so that only one file compiles Protocol Buffers.
namespace covey::agents {

/// A hint to look at the store now, rather than at the next poll.
struct Nudge {
  bool state = false;  ///< The agent's state has changed. Otherwise there are jobs to take.
};

/// From the lock holder: it has jobs, has forgotten the addressee's asks, and wants a `Holding`.
struct Poll {
  std::int64_t token = 0;
  std::uint64_t next_lot = 0;
};

/// A lot before `next_lot` that was sent to this node, is unreported and is not among these is
/// lost.
struct Holding {
  std::int64_t token = 0;
  std::uint64_t next_lot = 0;
  std::vector<std::uint64_t> lots;
};

/// One idle thread's credit.
struct Ask {
  std::int64_t token = 0;
  std::size_t jobs = 0;
};

struct Results {
  std::int64_t token = 0;
  std::vector<std::pair<std::uint64_t, Outcome>> lots;
};

/// From a worker to the lock holder: the jobs cannot run, so passes are to end with this error.
struct Objection {
  std::string error;
  std::int64_t pass = 0;     ///< It holds up to this pass,
  std::int64_t ticket = -1;  ///< and for those that serve no later manual trigger than this.

  bool applies_to(const Progress& progress) const {
    return progress.passes <= pass || progress.serving <= ticket;
  }
};

using Body = std::variant<Nudge, Poll, Holding, Ask, Lot, Results, Order, Answer, Objection>;

struct Envelope {
  std::string agent;
  Body body;
};

std::string encode(const std::string& agent, const Body& body);
/// Nothing for bytes that are malformed or of another version.
std::optional<Envelope> decode(std::string_view bytes);

// The version of these two is that of their tables. Reading throws `Error` for damaged bytes.
/// The jobs must all be at the same attempt.
std::string encode_jobs(std::span<const Job> jobs);
std::vector<Job> decode_jobs(std::string_view bytes);
std::string encode_progress(const Progress& progress);
Progress decode_progress(std::string_view bytes);

}  // namespace covey::agents
