#include "consensus/waiting_reads.h"

#include <algorithm>

namespace covey::raft {

void WaitingReads::add(Read read) {
  if (known_.emplace(read.client, read.request.id()).second)
    unconfirmed_.push_back(std::move(read));
}

void WaitingReads::confirm(std::uint64_t round, Index commit, Index applied) {
  for (; !unconfirmed_.empty(); unconfirmed_.pop_front()) {
    Read& read = unconfirmed_.front();
    if (read.round > round) return;
    if (read.index == 0) read.index = commit;
    if (read.index > applied) return;
    ready_[read.client].push_back(std::move(read));
  }
}

std::vector<Read> WaitingReads::take(std::size_t most,
                                     const std::function<bool(MemberId)>& has_room) {
  std::vector<Read> taken;
  auto client = ready_.lower_bound(next_client_);
  for (std::size_t skipped = 0; taken.size() < most && skipped < ready_.size();) {
    if (client == ready_.end()) client = ready_.begin();
    auto& [id, reads] = *client;
    skipped = has_room(id) ? 0 : skipped + 1;
    if (skipped == 0) {
      taken.push_back(std::move(reads.front()));
      reads.pop_front();
    }
    client = reads.empty() ? ready_.erase(client) : std::next(client);
  }
  next_client_ = client != ready_.end() ? client->first : MemberId{};
  return taken;
}

void WaitingReads::put_back(Read read) {
  next_client_ = read.client;
  ready_[next_client_].push_front(std::move(read));
}

void WaitingReads::put_to_sleep(Read watch) {
  std::string prefix = watch.request.operation().name();
  sleeping_.emplace(std::move(prefix), std::move(watch));
}

/// The last prefix that sorts no later than the key either begins the key, or shows how short the
/// next one that does must be.
void WaitingReads::wake_for_key(std::string_view key, std::uint64_t revision) {
  for (auto after = sleeping_.upper_bound(key); after != sleeping_.begin();
       after = sleeping_.upper_bound(key)) {
    const auto watch = std::prev(after);
    key = {key.begin(), std::ranges::mismatch(key, watch->first).in1};
    if (key == watch->first) wake(watch, revision);
  }
}

void WaitingReads::wake_overdue(TimePoint now, std::uint64_t revision) {
  for (auto watch = sleeping_.begin(); watch != sleeping_.end();) {
    watch = now >= watch->second.answer_by ? wake(watch, revision) : std::next(watch);
  }
}

WaitingReads::Sleepers::iterator WaitingReads::wake(Sleepers::iterator watch,
                                                    std::uint64_t revision) {
  Read& read = watch->second;
  read.request.mutable_operation()->set_number(static_cast<std::int64_t>(revision));
  ready_[read.client].push_back(std::move(read));
  return sleeping_.erase(watch);
}

}  // namespace covey::raft
