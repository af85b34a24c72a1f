#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "agents/job_batch.h"

// These are the agent engine's messages and stored values. They are plain structs, so that only
// messages.cpp has to compile the Protocol Buffers headers.
namespace covey::agents {

/// Tells a node to read the agent's state now, rather than at its next regular read.
struct StateChanged {};

/// Tells a node that the store's queue has jobs to take.
struct JobsQueued {};

/// The lock holder sends this while it has jobs. It has dropped the receiver's earlier batch
/// requests, and expects a `PollReply`.
struct Poll {
  std::int64_t token = 0;
  std::uint64_t next_batch = 0;
};

/// Lists the job batches that a node has. A batch that was sent there with an id below `next_batch`
/// is lost if it is not listed and its result has not arrived.
struct PollReply {
  std::int64_t token = 0;
  std::uint64_t next_batch = 0;
  std::vector<std::uint64_t> batches;
};

/// An idle worker asks for one job batch of at most `jobs` jobs.
struct BatchRequest {
  std::int64_t token = 0;
  std::size_t jobs = 0;
};

struct Results {
  std::int64_t token = 0;
  std::vector<std::pair<std::uint64_t, BatchResult>> batches;
};

/// A node has these jobs' messages from the broker, and an idle worker for them. It repeats this
/// until it gets a `RunGrant` with the same number.
struct RunRequest {
  std::int64_t token = 0;
  std::uint64_t number = 0;
  std::vector<std::uint64_t> batches;
};

/// Lists, in rising order, those of the requested jobs that the node may run. The others have
/// ended, run elsewhere, or have been posted again.
struct RunGrant {
  std::uint64_t number = 0;
  std::vector<std::uint64_t> batches;
};

/// The sender has idle workers, and has had nothing from the broker's queue for a while.
struct QueueEmpty {};

/// The sender drains or stops, and has reported on every job that it ran. Any others that it was
/// given are handed out again, and do not count as lost with a node.
struct Leaving {};

/// The sender has started while no pass was under way. It repeats this until it sees a trigger or
/// a pass, and so the message counts only while the agent has had just this many passes.
struct NodeStarted {
  std::int64_t passes = 0;
};

/// Says which agents the sender has workers for. Its envelope names no agent.
struct WorkerReport {
  std::string site;
  /// For each of those agents, why the sender takes no jobs at present. Empty if it takes some.
  std::map<std::string, std::string> refusals;
  /// For some of them, the fault that keeps the sender's workers from running jobs.
  std::map<std::string, std::string> troubles;

  bool operator==(const WorkerReport&) const = default;
};

/// A worker sends this to the lock holder when jobs cannot run. Passes then end with this error.
struct Abort {
  std::string error;
  std::int64_t pass = 0;     ///< It applies to every pass up to this one.
  std::int64_t ticket = -1;  ///< It also applies until there is a manual trigger after this one.

  bool applies_to(const PassRecord& record) const {
    return record.passes <= pass || record.serving <= ticket;
  }
};

using Body =
    std::variant<StateChanged, JobsQueued, Poll, PollReply, BatchRequest, JobBatch, Results,
                 RunRequest, RunGrant, QueueEmpty, Leaving, Abort, NodeStarted, WorkerReport>;

struct Envelope {
  std::string agent;
  Body body;
};

std::string encode(const std::string& agent, const Body& body);
/// Returns nothing if the bytes are malformed or of another version.
std::optional<Envelope> decode(std::string_view bytes);

// Stored jobs and records carry no version, because their tables have one. The decoders throw
// `Error` for damaged bytes.
/// The jobs must all be at the same attempt.
std::string encode_jobs(std::span<const Job> jobs);
std::vector<Job> decode_jobs(std::string_view bytes);
std::string encode_record(const PassRecord& record);
PassRecord decode_record(std::string_view bytes);

}  // namespace covey::agents
