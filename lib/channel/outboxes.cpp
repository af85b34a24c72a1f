#include "channel/outboxes.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "base/buffer.h"
#include "base/limits.h"
#include "channel/deadline.h"
#include "stack/site_control.h"

namespace covey {
namespace {

constexpr std::size_t prefetch_bytes = 1024;

MemberId outbox_key(const Address& to) {
  return to.site.empty() ? to.member : other_sites;
}

bool same_envelope(const Batch& batch, const Address& to, const SendOptions& options) {
  const bool same_place = batch.remote
                              ? batch.remote->id == to.member && batch.remote->site == to.site
                              : to.site.empty();
  const bool multicast = to.member == everyone && to.site.empty();
  return same_place && batch.unreliable == options.unreliable &&
         batch.no_loopback == (options.no_loopback && multicast) &&
         batch.this_site_only == (options.this_site_only && multicast);
}

void address_envelope(Batch& batch, const Address& to, const SendOptions& options) {
  const bool multicast = to.member == everyone && to.site.empty();
  batch.unreliable = options.unreliable;
  batch.no_loopback = options.no_loopback && multicast;
  batch.this_site_only = options.this_site_only && multicast;
  batch.remote = to.site.empty()
                     ? nullptr
                     : std::make_shared<const Member>(Member{.id = to.member, .site = to.site});
}

Bytes pack_alone(const Record& record) {
  Buffer buffer(record.size());
  record.write(buffer.data());
  return buffer.freeze(record.size());
}

}  // namespace

void Outboxes::Outbox::append(const Record& record) {
  if (end + record.size() > chunk.size()) {
    seal();
    Buffer buffer(limits::batch_bytes);
    space = buffer.data();
    chunk = buffer.freeze(limits::batch_bytes);
    begin = end = fetched = 0;
  }
  record.write(space + end);
  end += record.size();
  // The memory is prefetched, because unlocking waits for the writes to it, and another core was
  // the last to use the chunk.
  const std::size_t ahead = std::min(end + prefetch_bytes, chunk.size());
  for (fetched = std::max(fetched, end); fetched < ahead; fetched += cache_line_bytes) {
    __builtin_prefetch(space + fetched, 1);
  }
}

void Outboxes::Outbox::seal() {
  if (begin == end) return;
  sealed.push_back(open);
  sealed.back().body = chunk.slice(begin, end - begin);
  bytes += sizeof(Batch);
  begin = end;
}

Outboxes::Outbox* Outboxes::find(const Address& to) {
  if (to.site.empty() && (to.member == everyone ? !to.whole_group : to.member == other_sites))
    return nullptr;
  if (!to.site.empty() && std::ranges::find(sites_, to.site) == sites_.end()) return nullptr;
  if (latest_ != nullptr && latest_->key == outbox_key(to)) return latest_;
  const auto found = outboxes_.find(outbox_key(to));
  return latest_ = found == outboxes_.end() ? nullptr : &found->second;
}

Status Outboxes::push(const Address& to, const Record& record, const SendOptions& options,
                      WhenFull full) {
  if (record.data.size() > limits::message_bytes) return Status::too_large;
  const bool large = record.size() > limits::batch_bytes;
  Bytes alone;
  TimePoint deadline;
  Outbox* outbox = nullptr;
  std::unique_lock lock(lock_);
  for (;;) {
    if (closed_) return Status::closed;
    outbox = find(to);
    if (outbox == nullptr) return Status::not_member;
    if (full == WhenFull::wait_until_behind && behind_) full = WhenFull::overdraw;
    if (outbox->bytes >= capacity + (full == WhenFull::overdraw ? overdraft : 0)) {
      if (full == WhenFull::refuse || full == WhenFull::overdraw) return Status::full;
      if (deadline == TimePoint{}) deadline = deadline_after(options.timeout);
      if (Clock::now() >= deadline) return Status::timed_out;
      room_.wait_until(lock, deadline);
    } else if (large && alone.empty()) {
      lock.unlock();  // A long copy must not hold up the loop.
      alone = pack_alone(record);
      lock.lock();
    } else {
      break;
    }
  }

  if (!same_envelope(outbox->open, to, options)) {
    outbox->seal();
    address_envelope(outbox->open, to, options);
  }
  if (large) {
    outbox->seal();
    outbox->sealed.push_back(outbox->open);
    outbox->sealed.back().body = std::move(alone);
  } else {
    outbox->append(record);
  }
  outbox->bytes += record.size();
  offer(outbox_key(to), *outbox, lock, record.numbered());
  return Status::ok;
}

bool Outboxes::held(MemberId key, const Outbox& outbox) const {
  return outbox.blocked || (behind_ && (key == everyone || key == self_ || key == other_sites));
}

void Outboxes::offer(MemberId key, Outbox& outbox, std::unique_lock<SpinLock>& lock, bool urgent) {
  bool wake = false;
  if (outbox.bytes > 0 && !held(key, outbox)) {
    if (!std::exchange(outbox.listed, true)) ready_.push_back(key);
    wake = !woken_ && (!gathering_ || urgent || outbox.bytes >= capacity / 2);
    woken_ |= wake;
  }
  lock.unlock();
  if (wake) wake_(urgent);
}

void Outboxes::set_gathering(bool gathering) {
  const std::lock_guard lock(lock_);
  gathering_ = gathering;
}

void Outboxes::take(std::vector<Batch>& batches, bool all) {
  bool freed = false;
  {
    const std::lock_guard lock(lock_);
    if (all) {
      for (const auto& entry : outboxes_) ready_.push_back(entry.first);
    }
    for (const MemberId key : ready_) {
      const auto found = outboxes_.find(key);
      if (found == outboxes_.end()) continue;
      Outbox& outbox = found->second;
      outbox.listed = false;
      if (held(key, outbox) && !all) continue;
      outbox.seal();
      std::ranges::move(outbox.sealed, std::back_inserter(batches));
      outbox.sealed.clear();
      freed |= std::exchange(outbox.bytes, 0) >= capacity;
    }
    ready_.clear();
    woken_ = false;
  }
  if (freed) room_.notify_all();
}

void Outboxes::close() {
  const std::lock_guard lock(lock_);
  closed_ = true;
  room_.notify_all();
}

void Outboxes::set_members(const View& view, MemberId self) {
  std::unordered_set<MemberId> keys{everyone, other_sites};
  for (const Member& member : view.members) keys.insert(member.id);
  const std::lock_guard lock(lock_);
  self_ = self;
  latest_ = nullptr;
  std::erase_if(outboxes_, [&](const auto& entry) { return !keys.contains(entry.first); });
  for (const MemberId key : keys) {
    Outbox& outbox = outboxes_[key];
    outbox.key = key;
    outbox.open.destination = key != other_sites ? key : everyone;
  }
  room_.notify_all();
}

void Outboxes::set_sites(std::vector<std::string> sites) {
  const std::lock_guard lock(lock_);
  sites_ = std::move(sites);
  room_.notify_all();
}

void Outboxes::set_blocked(MemberId destination, bool blocked) {
  std::unique_lock lock(lock_);
  const auto found = outboxes_.find(destination);
  if (found == outboxes_.end()) return;
  found->second.blocked = blocked;
  offer(destination, found->second, lock);
}

std::size_t Outboxes::queued(MemberId destination) const {
  const std::lock_guard lock(lock_);
  const auto found = outboxes_.find(destination);
  return found != outboxes_.end() ? found->second.bytes : 0;
}

void Outboxes::inherit(MemberId destination, std::size_t bytes) {
  const std::lock_guard lock(lock_);
  const auto found = outboxes_.find(destination);
  if (found == outboxes_.end()) return;
  found->second.blocked = true;
  found->second.bytes = bytes;
}

void Outboxes::set_behind(bool behind) {
  for (const MemberId key : {MemberId{everyone}, self_, other_sites}) {
    std::unique_lock lock(lock_);
    behind_ = behind;
    const auto found = outboxes_.find(key);
    if (found != outboxes_.end()) offer(key, found->second, lock);
  }
  if (behind) room_.notify_all();
}

}  // namespace covey
