#pragma once

#include <map>
#include <set>
#include <string>

#include "store/agent_rows.h"

namespace covey::store {

/// One agent's rows in a memory store. Not thread-safe.
class MemoryAgent final : public AgentTables {
 public:
  /// The store keeps the lock among its leases, and passes it in before each transaction.
  void show_lock(const Lease& lock) { row_.lock = lock; }
  /// Takes all of the row but its lock.
  void copy_row(AgentRow row);

  AgentRow row() override { return row_; }
  Lease pin_lock() override { return row_.lock; }
  void add_requests(std::int64_t triggers, std::int64_t replays) override;
  void set_paused(bool paused) override { row_.paused = paused; }
  void save(const AgentRow& row) override;
  bool raise_posted(std::int64_t posted, const std::string& last_key) override;

  void insert_jobs(const JobRow& row) override;
  std::optional<JobRow> remove_jobs(std::int64_t id) override;
  std::optional<JobRow> remove_next_jobs() override;
  std::vector<JobRow> list_jobs(bool whole) override;
  void clear_jobs() override;

  void put_letter(const LetterRow& letter) override;
  std::vector<LetterRow> letters(const std::string& after, std::size_t limit) override;
  std::vector<std::string> raise_marks(std::span<const std::string> keys, LetterMark least,
                                       LetterMark mark) override;
  std::int64_t replace_marks(LetterMark from, LetterMark to) override;
  std::int64_t remove_marked_letters(LetterMark mark) override;
  std::int64_t remove_letters(std::span<const std::string> keys) override;
  LetterCounts count_letters(std::int64_t pass) override;

 private:
  struct Letter {
    LetterRow row;
    std::int64_t pass = 0;
    LetterMark mark = LetterMark::dead;
  };

  AgentRow row_;
  std::map<std::int64_t, JobRow> jobs_;
  std::set<std::pair<std::int64_t, std::int64_t>> job_order_;  ///< Each row's place and id.
  std::map<std::string, Letter> letters_;
  std::int64_t unkept_letters_ = 0;  ///< How many dead letters of the latest pass had no room.
};

}  // namespace covey::store
