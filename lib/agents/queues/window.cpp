#include "agents/queues/window.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace covey::agents {

void Window::add(const Post& post) {
  ready_.push_back(
      {marks_.emplace(posted_, post.after), true, 0, {post.jobs.begin(), post.jobs.end()}});
  posted_ += post.jobs.size();
  pending_ += std::ssize(post.jobs);
}

std::optional<Lot> Window::hand_out(std::size_t most, const std::string& node) {
  if (ready_.empty()) return {};
  Parcel& source = ready_.front();
  const auto left = std::span(source.jobs).subspan(source.first);
  const auto jobs = left.first(lot_size(left, most, source.losses));
  Lot lot{token_, next_lot_++, {jobs.begin(), jobs.end()}};
  out_[lot.id] = {source.mark, source.consecutive, source.losses, lot.jobs, 0, node};
  running_ += std::ssize(jobs);
  if (jobs.size() == left.size()) {
    ready_.pop_front();
  } else {
    source.mark = mark_from(source, source.first + jobs.size());
    source.first += jobs.size();
  }
  return lot;
}

void Window::settle(std::uint64_t lot, const Outcome& outcome, const std::string& node,
                    TimePoint now) {
  const auto at = out_.find(lot);
  if (at == out_.end() || outcome.handled > at->second.jobs.size()) return;
  const Parcel parcel = std::move(out_.extract(at).mapped());
  running_ -= std::ssize(parcel.jobs);
  Verdict verdict = judge(settings_, parcel.jobs, outcome, node);
  pending_ -= static_cast<std::int64_t>(outcome.succeeded() + verdict.dead.size());
  std::ranges::move(verdict.dead, std::back_inserter(dead_));
  if (!verdict.unstarted.empty()) {
    ready_.push_front({mark_from(parcel, outcome.handled), parcel.consecutive, parcel.losses,
                       std::move(verdict.unstarted)});
  }
  if (!verdict.retries.empty()) {
    waiting_ += std::ssize(verdict.retries);
    delayed_.emplace(now + verdict.delay, Parcel{mark_from(parcel, outcome.failures.front().index),
                                                 false, parcel.losses, std::move(verdict.retries)});
  }
  marks_.erase(parcel.mark);
}

void Window::recall(const Choice& choice) {
  for (Parcel& parcel : take_back(choice)) ready_.push_front(std::move(parcel));
}

void Window::lose(const Choice& choice) {
  for (Parcel& parcel : take_back(choice)) {
    if (is_lethal(++parcel.losses)) {
      for (Job& job : parcel.jobs) dead_.push_back(lethal_letter(std::move(job), parcel.node));
      pending_ -= std::ssize(parcel.jobs);
      marks_.erase(parcel.mark);
    } else {
      ready_.push_front(std::move(parcel));
    }
  }
}

Backlog Window::tend(TimePoint now) {
  while (!delayed_.empty() && delayed_.begin()->first <= now) {
    ready_.push_back(std::move(delayed_.extract(delayed_.begin()).mapped()));
    waiting_ -= std::ssize(ready_.back().jobs);
  }
  Backlog backlog{pending_, waiting_, running_, {}, std::exchange(dead_, {})};
  if (!marks_.empty()) backlog.refetch_after = marks_.begin()->second;
  if (!delayed_.empty()) {
    backlog.patience = std::min(backlog.patience, delayed_.begin()->first - now);
  }
  return backlog;
}

KeySet Window::unfinished() const {
  KeySet keys;
  keys.reserve(pending_ + settings_.buffer);
  const auto add = [&](const Parcel& parcel) {
    for (const Job& job : std::span(parcel.jobs).subspan(parcel.first)) keys.insert(job.key);
  };
  for (const Parcel& parcel : ready_) add(parcel);
  for (const auto& [lot, parcel] : out_) add(parcel);
  for (const auto& [due, parcel] : delayed_) add(parcel);
  return keys;
}

/// The latest first, so that pushing each to the front restores their order.
std::vector<Window::Parcel> Window::take_back(const Choice& choice) {
  std::vector<Parcel> parcels;
  for (auto at = out_.begin(); at != out_.end();) {
    if (!choice(at->first, at->second.node)) {
      ++at;
      continue;
    }
    running_ -= std::ssize(at->second.jobs);
    parcels.push_back(std::move(at->second));
    at = out_.erase(at);
  }
  std::ranges::reverse(parcels);
  return parcels;
}

Window::Marks::iterator Window::mark_from(const Parcel& parcel, std::size_t index) {
  if (!parcel.consecutive || index == parcel.first) return marks_.insert(*parcel.mark);
  return marks_.emplace(parcel.mark->first + index - parcel.first, parcel.jobs[index - 1].key);
}

}  // namespace covey::agents
