#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "agents/job_batch.h"

// The engine's messages and stored values, so that only one file compiles Protocol Buffers.
namespace covey::agents {

/// Tells a node to look at the store now, rather than at its next regular read.
struct Hint {
  bool state = false;  ///< The agent's state has changed. Otherwise there are jobs to take.
};

/// From the lock holder: it has jobs, has forgotten the addressee's requests, and wants a reply.
struct Poll {
  std::int64_t token = 0;
  std::uint64_t next_batch = 0;
};

/// Lists the batches that a node has. Any other before `next_batch` that was sent there, and whose
/// result has not come, is lost.
struct PollReply {
  std::int64_t token = 0;
  std::uint64_t next_batch = 0;
  std::vector<std::uint64_t> batches;
};

/// An idle worker asks for one batch of up to so many jobs.
struct BatchRequest {
  std::int64_t token = 0;
  std::size_t jobs = 0;
};

struct Results {
  std::int64_t token = 0;
  std::vector<std::pair<std::uint64_t, BatchResult>> batches;
  std::uint64_t receipt = 0;  ///< If not zero, the sender waits for a `Receipt` with this number.
};

struct Receipt {
  std::uint64_t number = 0;
};

/// From a worker to the lock holder: the jobs cannot run, so passes are to end with this error.
struct Abort {
  std::string error;
  std::int64_t pass = 0;     ///< It applies to every pass up to this one.
  std::int64_t ticket = -1;  ///< It also applies until there is a manual trigger after this one.

  bool applies_to(const PassRecord& record) const {
    return record.passes <= pass || record.serving <= ticket;
  }
};

using Body = std::variant<Hint, Poll, PollReply, BatchRequest, JobBatch, Results, Receipt, Abort>;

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
std::string encode_record(const PassRecord& record);
PassRecord decode_record(std::string_view bytes);

}  // namespace covey::agents
