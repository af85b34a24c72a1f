#include "store/memory/memory_agent.h"

#include <utility>

#include "base/invariant.h"

namespace covey::store {
namespace {

constexpr std::size_t max_letters_in_memory = 100'000;

}  // namespace

void MemoryAgent::copy_row(AgentRow row) {
  row.lock = row_.lock;
  row_ = std::move(row);
}

void MemoryAgent::add_requests(std::int64_t triggers, std::int64_t replays) {
  row_.triggers += triggers;
  row_.replays += replays;
}

void MemoryAgent::save(const AgentRow& row) {
  if (std::exchange(row_.pass, row.pass) != row.pass) unkept_letters_ = 0;
  row_.record = row.record;
  if (row_.posted > row.posted) return;
  row_.posted = row.posted;
  row_.last_key = row.last_key;
}

bool MemoryAgent::raise_posted(std::int64_t posted, const std::string& last_key) {
  if (row_.posted >= posted) return false;
  row_.posted = posted;
  row_.last_key = last_key;
  return true;
}

void MemoryAgent::insert_jobs(const JobRow& row) {
  invariant(jobs_.emplace(row.id, row).second, "each row of jobs has an id of its own");
  job_order_.emplace(row.place, row.id);
}

std::optional<JobRow> MemoryAgent::remove_jobs(std::int64_t id) {
  auto removed = jobs_.extract(id);
  if (!removed) return std::nullopt;
  job_order_.erase({removed.mapped().place, id});
  return std::move(removed.mapped());
}

std::optional<JobRow> MemoryAgent::remove_next_jobs() {
  for (const auto& [place, id] : job_order_) {
    const JobRow& row = jobs_.at(id);
    if (row.owner.empty() && row.delay_ms == 0) return remove_jobs(id);
  }
  return std::nullopt;
}

std::vector<JobRow> MemoryAgent::list_jobs(bool whole) {
  std::vector<JobRow> rows;
  for (const auto& [place, id] : job_order_) {
    rows.push_back(jobs_.at(id));
    if (!whole) rows.back().jobs.clear();
  }
  return rows;
}

void MemoryAgent::clear_jobs() {
  jobs_.clear();
  job_order_.clear();
}

void MemoryAgent::put_letter(const LetterRow& letter) {
  if (letters_.size() < max_letters_in_memory || letters_.contains(letter.key)) {
    letters_[letter.key] = {letter, row_.pass};
  } else {
    ++unkept_letters_;
  }
}

std::vector<LetterRow> MemoryAgent::letters(const std::string& after, std::size_t limit) {
  std::vector<LetterRow> found;
  for (auto at = letters_.upper_bound(after); at != letters_.end() && found.size() < limit; ++at) {
    found.push_back(at->second.row);
  }
  return found;
}

std::vector<std::string> MemoryAgent::raise_marks(std::span<const std::string> keys,
                                                  LetterMark least, LetterMark mark) {
  std::vector<std::string> raised;
  for (const std::string& key : keys) {
    const auto found = letters_.find(key);
    if (found == letters_.end() || found->second.mark < least || found->second.mark > mark)
      continue;
    found->second.mark = mark;
    raised.push_back(key);
  }
  return raised;
}

std::int64_t MemoryAgent::replace_marks(LetterMark from, LetterMark to) {
  std::int64_t count = 0;
  for (auto& [key, letter] : letters_) {
    if (letter.mark != from) continue;
    letter.mark = to;
    ++count;
  }
  return count;
}

std::int64_t MemoryAgent::remove_marked_letters(LetterMark mark) {
  return static_cast<std::int64_t>(
      std::erase_if(letters_, [&](const auto& entry) { return entry.second.mark == mark; }));
}

std::int64_t MemoryAgent::remove_letters(std::span<const std::string> keys) {
  const std::int64_t before = std::ssize(letters_);
  for (const std::string& key : keys) letters_.erase(key);
  return before - std::ssize(letters_);
}

LetterCounts MemoryAgent::count_letters(std::int64_t pass) {
  LetterCounts counts{std::ssize(letters_), pass == row_.pass ? unkept_letters_ : 0};
  for (const auto& [key, letter] : letters_) {
    if (letter.pass == pass && letter.mark != LetterMark::revived) ++counts.of_pass;
    if (letter.mark == LetterMark::to_replay) ++counts.to_replay;
  }
  return counts;
}

}  // namespace covey::store
