#include <fmt/core.h>

#include <map>

#include "agents/ledger.h"
#include "agents/tables.h"
#include "store/error.h"

namespace covey::agents {
namespace {

constexpr std::size_t max_letters_in_memory = 100000;
constexpr std::size_t max_answer_bytes = std::size_t{2} << 20;

/// Every node keeps the last state that it saw, from which it carries on if it comes to coordinate.
class MemoryLedger final : public Ledger {
 public:
  explicit MemoryLedger(Context& context) : context_(context) {}

  bool credible(const std::string& node, std::int64_t) const override {
    return node == coordinator();
  }

  void serve(const Order& order, const ReplyTo& to) override {
    const bool mine = coordinator() == context_.node();
    context_.cluster.reply(to, mine ? encode(context_.settings.id, apply(order)) : "");
  }

  std::int64_t lock(bool) override {
    if (coordinator() != context_.node()) return 0;
    const std::lock_guard lock(mutex_);
    state_.holder = context_.node();
    return state_.token = random_id();
  }

  void unlock(std::int64_t token) override {
    const std::lock_guard lock(mutex_);
    if (state_.token != token) return;
    state_.holder.clear();
    state_.token = 0;
  }

  void save(std::int64_t token, Progress& progress, std::span<const DeadLetter> dead) override {
    const std::lock_guard lock(mutex_);
    if (state_.token != token) throw store::Fenced("another node coordinates");
    for (const DeadLetter& letter : dead) {
      if (letters_.size() < max_letters_in_memory || letters_.contains(letter.job.key)) {
        letters_[letter.job.key] = {letter, dead_mark};
      }
    }
    if (progress.phase == Phase::idle) {
      std::erase_if(letters_, [](const auto& entry) { return entry.second.mark == revived_mark; });
    }
    progress.failed += std::ssize(dead);
    progress.dead_letters = std::ssize(letters_);
    state_.progress = progress;
  }

  void cancel_revivals() override {
    const std::lock_guard lock(mutex_);
    for (auto& [key, entry] : letters_) {
      if (entry.mark == revived_mark) entry.mark = dead_mark;
    }
  }

  std::vector<Job> to_replay(const std::string& after, std::size_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<Job> jobs;
    for (auto at = letters_.upper_bound(after); at != letters_.end() && jobs.size() < limit; ++at) {
      if (at->second.mark != dead_mark) jobs.push_back({at->first, at->second.letter.job.data});
    }
    return jobs;
  }

  void revive(std::span<const Job> jobs) override {
    const std::lock_guard lock(mutex_);
    for (const Job& job : jobs) {
      if (const auto at = letters_.find(job.key); at != letters_.end()) {
        at->second.mark = revived_mark;
      }
    }
  }

 private:
  struct Entry {
    DeadLetter letter;
    Mark mark = dead_mark;
  };

  std::string coordinator() const {
    const auto members = context_.cluster.members();
    return members.empty() ? std::string() : members.front();
  }

  Answer carry_out(const Order& order) override {
    const std::string keeper = coordinator();
    if (keeper == context_.node()) return apply(order);
    auto reply = decode(context_.request(keeper, order).data);
    const Answer* answer = reply ? std::get_if<Answer>(&reply->body) : nullptr;
    if (answer == nullptr) {
      throw store::Unreachable(fmt::format(
          "no answer from the coordinator '{}', which must run every agent of a memory store",
          keeper));
    }
    const std::lock_guard lock(mutex_);
    state_ = answer->state;
    return *answer;
  }

  Answer apply(const Order& order) {
    const std::lock_guard lock(mutex_);
    Answer answer;
    if (order.kind == Order::trigger) ++state_.triggers;
    if (order.kind == Order::pause) state_.paused = true;
    if (order.kind == Order::resume) state_.paused = false;
    if (order.kind == Order::list) answer.letters = list(order);
    if (order.kind == Order::replay) answer.count = mark_for_replay(order.keys);
    if (answer.count > 0) ++state_.replays;
    answer.state = state_;
    return answer;
  }

  std::vector<DeadLetter> list(const Order& order) const {
    std::vector<DeadLetter> page;
    std::size_t bytes = 0;
    for (auto at = letters_.upper_bound(order.after);
         at != letters_.end() && page.size() < order.limit && bytes < max_answer_bytes; ++at) {
      page.push_back(at->second.letter);
      bytes += page.back().job.data.size();
    }
    return page;
  }

  std::int64_t mark_for_replay(const std::vector<std::string>& keys) {
    std::int64_t count = 0;
    const auto mark = [&](Entry& entry) {
      if (entry.mark == revived_mark) return;
      entry.mark = replay_mark;
      ++count;
    };
    if (keys.empty()) {
      for (auto& [key, entry] : letters_) mark(entry);
    }
    for (const std::string& key : keys) {
      if (const auto at = letters_.find(key); at != letters_.end()) mark(at->second);
    }
    return count;
  }

  Context& context_;
  std::mutex mutex_;
  State state_;
  std::map<std::string, Entry> letters_;
};

}  // namespace

std::unique_ptr<Ledger> make_memory_ledger(Context& context) {
  return std::make_unique<MemoryLedger>(context);
}

}  // namespace covey::agents
