#include "channel/inbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <system_error>

namespace covey {

Inbox::Inbox(Delivery delivery, std::function<void(const Item&)> run_item,
             std::function<void()> caught_up)
    : delivery_(delivery), run_item_(std::move(run_item)), caught_up_(std::move(caught_up)) {
  if (delivery != Delivery::polled) return;
  descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (descriptor_ < 0) {
    throw Error("cannot make a descriptor to poll: " + std::generic_category().message(errno));
  }
}

Inbox::~Inbox() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void Inbox::push(Item&& item) {
  item.bytes += sizeof(Item) + item.batch.body.size();
  std::unique_lock lock(mutex_);
  if (closed_) return;
  bytes_ += item.bytes;
  if (delivery_ == Delivery::loop && !running_here()) {
    runner_ = std::this_thread::get_id();
    run_item(std::move(item), lock);
    while (!items_.empty()) {
      Item next = std::move(items_.front());
      items_.pop_front();
      run_item(std::move(next), lock);
    }
    runner_ = std::thread::id();
    changed_.notify_all();
  } else {
    items_.push_back(std::move(item));
    if (bytes_ > capacity) behind_ = true;
  }
}

void Inbox::announce() {
  std::unique_lock lock(mutex_);
  show_readiness();
  lock.unlock();
  changed_.notify_all();
}

Status Inbox::run(TimePoint deadline) {
  if (running_here()) return Status::would_deadlock;
  last_runner_ = std::this_thread::get_id();
  std::unique_lock lock(mutex_);
  const auto due = [&] { return closed_ || (!items_.empty() && runner_ == std::thread::id()); };
  if (!changed_.wait_until(lock, deadline, due)) return Status::timed_out;
  if (closed_) return Status::closed;
  runner_ = std::this_thread::get_id();
  // Only the items that are queued now are run, so that a flood cannot keep a polling caller from
  // its other work.
  for (std::size_t left = items_.size(); left > 0 && !closed_; --left) {
    Item item = std::move(items_.front());
    items_.pop_front();
    run_item(std::move(item), lock);
  }
  runner_ = std::thread::id();
  show_readiness();
  changed_.notify_all();
  return Status::ok;
}

void Inbox::run_item(Item&& item, std::unique_lock<std::mutex>& lock) {
  const std::size_t bytes = item.bytes;
  lock.unlock();
  {
    const Item running = std::move(item);  // Its captures may call the channel as they go.
    run_item_(running);
  }
  lock.lock();
  bytes_ -= bytes;
  if (behind_ && bytes_ <= capacity / 2) {
    behind_ = false;
    lock.unlock();
    caught_up_();
    lock.lock();
  }
}

void Inbox::show_readiness() {
  const bool readable = closed_ || !items_.empty();
  if (descriptor_ < 0 || readable == std::exchange(readable_, readable)) return;
  eventfd_t count = 1;
  readable ? eventfd_write(descriptor_, count) : eventfd_read(descriptor_, &count);
}

void Inbox::close() {
  std::deque<Item> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(items_);
  closed_ = true;
  behind_ = false;
  show_readiness();
  changed_.notify_all();
}

void Inbox::await_idle() {
  if (running_here()) return;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return runner_ == std::thread::id(); });
}

}  // namespace covey
