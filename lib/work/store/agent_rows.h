#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/instance.h"
#include "store/lease.h"

// What the store keeps for an agent. The agent engine gives the blobs their meaning.
namespace covey::store {

/// The lease that is an agent's lock. It is never renewed, and ends with its holder's node lease.
inline std::string agent_lock(const std::string& agent) {
  return "agent/" + agent;
}

struct AgentRow {
  std::int64_t triggers = 0;  ///< How many manual triggers there have been.
  std::int64_t replays = 0;   ///< How many replays have been asked for.
  bool paused = false;
  std::int64_t pass = 0;    ///< The number of the latest pass.
  std::int64_t posted = 0;  ///< How many jobs all passes have posted. It only rises.
  std::string last_key;     ///< Where the next lock holder would go on.
  std::string record;       ///< The rest of what the lock holder saves.
  Lease lock;
};

/// A batch of jobs in the store's queue.
struct JobRow {
  std::int64_t id = 0;
  std::int64_t place = 0;     ///< Rows with a lower place are taken first.
  std::int64_t size = 0;      ///< How many jobs it holds.
  std::int64_t losses = 0;    ///< How often a node died while it had them.
  std::int64_t delay_ms = 0;  ///< If not zero, they wait for a retry, and nobody takes them.
  std::string owner;          ///< The lease holder whose worker runs them, or empty.
  std::string jobs;
};

/// The state of a dead letter. These numbers are stored, so they must not change.
enum class LetterMark {
  dead = 0,
  to_replay = 1,
  revived = 2,  ///< Its job has been posted again. The letter is removed unless that fails too.
};

/// A job that has failed too often.
struct LetterRow {
  std::string key;
  std::string data;
  std::string error;
  std::string node;
  std::int64_t attempts = 0;
  WallTime failed = 0;
};

struct LetterCounts {
  std::int64_t all = 0;
  std::int64_t of_pass = 0;  ///< Those that failed in the given pass, and are not revived.
  std::int64_t to_replay = 0;
};

/// One agent's rows, within one transaction. A memory store cannot roll back, so make every check
/// before the first change.
class AgentTables {
 public:
  virtual ~AgentTables() = default;

  virtual AgentRow row() = 0;
  /// Reads the lock, and keeps it from changing hands until the transaction ends.
  virtual Lease pin_lock() = 0;
  virtual void add_requests(std::int64_t triggers, std::int64_t replays) = 0;
  virtual void set_paused(bool paused) = 0;
  /// Writes `pass` and `record`. It also writes `posted` and `last_key`, unless the stored `posted`
  /// is higher than the new one.
  virtual void save(const AgentRow& row) = 0;
  /// Writes `posted` and `last_key`, and returns true, only if that raises the stored `posted`.
  virtual bool raise_posted(std::int64_t posted, const std::string& last_key) = 0;

  virtual void insert_jobs(const JobRow& row) = 0;
  virtual std::optional<JobRow> remove_jobs(std::int64_t id) = 0;
  /// Removes the first row that has no owner and no delay.
  virtual std::optional<JobRow> remove_next_jobs() = 0;
  /// Returns the rows in order of `place`. Their `jobs` are left empty unless `whole` is set.
  virtual std::vector<JobRow> list_jobs(bool whole) = 0;
  virtual void clear_jobs() = 0;

  /// Replaces any letter with its key. It is marked dead, and belongs to the stored `pass`.
  virtual void put_letter(const LetterRow& letter) = 0;
  /// Returns the dead letters after `after`, in order of key.
  virtual std::vector<LetterRow> letters(const std::string& after, std::size_t limit) = 0;
  /// Gives `mark` to the letters with these keys whose mark lies between `least` and it, both
  /// included. Returns their keys.
  virtual std::vector<std::string> raise_marks(std::span<const std::string> keys, LetterMark least,
                                               LetterMark mark) = 0;
  /// Changes the mark of every dead letter from `from` to `to`, and returns how many there were.
  virtual std::int64_t replace_marks(LetterMark from, LetterMark to) = 0;
  /// Each of these returns how many letters it has removed.
  virtual std::int64_t remove_marked_letters(LetterMark mark) = 0;
  virtual std::int64_t remove_letters(std::span<const std::string> keys) = 0;
  virtual LetterCounts count_letters(std::int64_t pass) = 0;
};

/// What any node, with or without the lock, may ask of an agent's rows.
struct AgentRequest {
  /// These numbers go on the wire, so they must not change.
  enum class Kind {
    read = 0,
    trigger = 1,
    pause = 2,
    resume = 3,
    list_letters = 4,
    replay = 5,
    dismiss = 6
  };

  Kind kind = Kind::read;
  std::string after;  ///< For `list_letters`, with `limit`.
  std::size_t limit = 0;
  std::vector<std::string> keys;  ///< For `replay` and `dismiss`; none stands for all.

  bool only_reads() const { return kind == Kind::read || kind == Kind::list_letters; }
};

struct AgentReply {
  AgentRow row;  ///< After the request.
  std::vector<LetterRow> letters;
  std::int64_t matched = 0;  ///< How many letters were marked for a replay, or dismissed.
};

AgentReply carry_out(const AgentRequest& request, AgentTables& tables);

}  // namespace covey::store
