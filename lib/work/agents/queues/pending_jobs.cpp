#include "agents/queues/pending_jobs.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/invariant.h"

namespace covey::agents {

void PendingJobs::add(Post post) {
  const std::uint64_t first = std::exchange(posted_, posted_ + post.jobs.size());
  pending_ += std::ssize(post.jobs);
  pass_ = post.pass;
  ready_.push_back({cursors_.emplace(first, std::move(post.after)), true, 0, std::move(post.jobs)});
}

std::optional<JobBatch> PendingJobs::hand_out(std::size_t most, const std::string& node) {
  if (ready_.empty()) return {};
  Group& source = ready_.front();
  const auto left = std::span(source.jobs).subspan(source.first);
  const auto jobs = left.first(batch_size(left, most, source.losses));
  JobBatch batch{token_, next_batch_++, {jobs.begin(), jobs.end()}};
  out_[batch.id] = {source.cursor, source.consecutive, source.losses, batch.jobs, 0, node};
  batch.alone = source.losses > 0;
  batch.pass = pass_;
  if (!node.empty()) running_ += std::ssize(jobs);
  if (jobs.size() == left.size()) {
    ready_.pop_front();
  } else {
    source.cursor = cursor_from(source, source.first + jobs.size());
    source.first += jobs.size();
  }
  return batch;
}

bool PendingJobs::assign(std::uint64_t batch, const std::string& node) {
  const auto at = out_.find(batch);
  if (at == out_.end()) return false;
  if (at->second.node.empty()) {
    at->second.node = node;
    running_ += std::ssize(at->second.jobs);
  }
  return at->second.node == node;
}

void PendingJobs::settle(std::uint64_t batch, const BatchResult& result, const std::string& node,
                         TimePoint now) {
  const auto at = out_.find(batch);
  if (at == out_.end() || result.handled > at->second.jobs.size()) return;
  if (!at->second.node.empty() && at->second.node != node) return;
  const Group group = take_out(at);
  NextSteps next = next_steps(settings_, group.jobs, result, node, wall_time_());
  pending_ -= static_cast<std::int64_t>(result.succeeded() + next.dead.size());
  std::ranges::move(next.dead, std::back_inserter(dead_));
  if (!next.unstarted.empty()) {
    ready_.insert(next.put_off ? ready_.end() : ready_.begin(),
                  Group{cursor_from(group, result.handled), group.consecutive, group.losses,
                        std::move(next.unstarted)});
  }
  if (!next.retries.empty()) {
    waiting_ += std::ssize(next.retries);
    delayed_.emplace(now + next.delay, Group{cursor_from(group, result.failures.front().index),
                                             false, group.losses, std::move(next.retries)});
  }
  cursors_.erase(group.cursor);
}

std::size_t PendingJobs::recall(const Choice& choice) {
  std::vector<Group> groups = take_back(choice);
  for (Group& group : groups) ready_.push_front(std::move(group));
  return groups.size();
}

void PendingJobs::lose(const Choice& choice) {
  for (Group& group : take_back(choice)) {
    if (kills_its_node(++group.losses)) {
      for (Job& job : group.jobs)
        dead_.push_back(letter_for_losses(std::move(job), group.node, wall_time_()));
      pending_ -= std::ssize(group.jobs);
      cursors_.erase(group.cursor);
    } else {
      ready_.push_front(std::move(group));
    }
  }
}

QueueReport PendingJobs::advance(TimePoint now) {
  while (!delayed_.empty() && delayed_.begin()->first <= now) {
    ready_.push_back(std::move(delayed_.extract(delayed_.begin()).mapped()));
    waiting_ -= std::ssize(ready_.back().jobs);
  }
  invariant((pending_ == 0) == cursors_.empty() && running_ + waiting_ <= pending_,
            "every pending job is in one place");
  QueueReport report{pending_, waiting_, running_, {}, std::exchange(dead_, {})};
  if (!cursors_.empty()) report.refetch_after = cursors_.begin()->second;
  return report;
}

Keys PendingJobs::unfinished() const {
  Keys keys;
  keys.reserve(pending_);
  const auto add = [&](const Group& group) {
    for (const Job& job : std::span(group.jobs).subspan(group.first)) keys.push_back(job.key);
  };
  for (const Group& group : ready_) add(group);
  for (const auto& [batch, group] : out_) add(group);
  for (const auto& [due, group] : delayed_) add(group);
  return keys;
}

PendingJobs::Group PendingJobs::take_out(std::map<std::uint64_t, Group>::iterator batch) {
  if (!batch->second.node.empty()) running_ -= std::ssize(batch->second.jobs);
  return std::move(out_.extract(batch).mapped());
}

/// Removes the chosen batches from `out_`, and returns them newest first, so that pushing each to
/// the front of `ready_` restores their order.
std::vector<PendingJobs::Group> PendingJobs::take_back(const Choice& choice) {
  std::vector<Group> groups;
  for (auto at = out_.begin(); at != out_.end();) {
    const auto batch = at++;
    if (choice(batch->first, batch->second.node)) groups.push_back(take_out(batch));
  }
  std::ranges::reverse(groups);
  return groups;
}

PendingJobs::Cursors::iterator PendingJobs::cursor_from(const Group& group, std::size_t index) {
  if (!group.consecutive || index == group.first) return cursors_.insert(*group.cursor);
  return cursors_.emplace(group.cursor->first + index - group.first, group.jobs[index - 1].key);
}

}  // namespace covey::agents
