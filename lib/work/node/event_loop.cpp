#include "node/event_loop.h"

#include <pthread.h>

#include <utility>

#include "base/invariant.h"

namespace covey::node {
namespace {

std::mt19937_64 seeded_generator() {
  std::random_device entropy;
  std::seed_seq seed{entropy(), entropy(), entropy(), entropy()};
  return std::mt19937_64(seed);
}

}  // namespace

void EventLoop::Events::push(runtime::Action event) {
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    events_.push_back(std::move(event));
  }
  pushed_.notify_one();
}

bool EventLoop::Events::take(std::vector<runtime::Action>& events, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  pushed_.wait_until(lock, deadline, [&] { return closed_ || !events_.empty(); });
  events.swap(events_);
  return !closed_;
}

void EventLoop::Events::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  pushed_.notify_one();
}

EventLoop::EventLoop(StateMachines::Options options, cluster::Cluster& cluster, store::Store& store,
                     LogSink log, runtime::Action on_end)
    : cluster_(cluster),
      store_(store),
      log_(std::move(log)),
      on_end_(std::move(on_end)),
      random_(seeded_generator()),
      machines_(std::move(options), *this) {
  listen();
}

void EventLoop::listen() {
  const auto deliver = [this](runtime::Topic topic) {
    return [this, topic](const std::string& from, std::string_view data, const ReplyTo&) {
      events_->push([this, topic, from, copy = std::string(data)] {
        machines_.on_message(topic, from, copy);
      });
    };
  };
  cluster::Listener listener{.on_message = deliver(runtime::Topic::scheduler)};
  listener.on_load_view = [this](const cluster::Members& view) {
    post([view](Scheduler& scheduler) { scheduler.on_load_view(view.departed); });
  };
  listener.on_announcement = [this](const std::string& from, std::string_view data) {
    post([from, copy = std::string(data)](Scheduler& scheduler) {
      scheduler.on_announcement(from, copy);
    });
  };
  listener.on_view = [this](const cluster::Members& view) {
    events_->push([this, view] {
      for (const std::string& name : view.departed) outboxes_.erase(name);
      machines_.on_view(view.names, view.departed);
    });
  };
  cluster_.listen(runtime::Topic::scheduler, std::move(listener));
  cluster_.listen(runtime::Topic::agents, {.on_message = deliver(runtime::Topic::agents)});
}

void EventLoop::start() {
  const std::lock_guard lock(life_mutex_);
  if (!stopping_ && !thread_.joinable()) thread_ = std::thread([this] { run(); });
}

void EventLoop::stop() {
  {
    const std::lock_guard lock(life_mutex_);
    if (std::exchange(stopping_, true)) return;
  }
  events_->close();
  if (thread_.joinable()) thread_.join();
  const std::optional<store::Fence> fence = with_scheduler([&](Scheduler& scheduler) {
    scheduler.cancel_all();
    machines_.agents.cancel_all();
    ended_ = true;
    const bool held =
        scheduler.phase() != Scheduler::Phase::stopped && scheduler.store_trouble().empty();
    return held ? machines_.lease.fence() : std::nullopt;
  });
  advanced_.notify_all();
  pool_.stop();
  const runtime::StoreCall last_jobs = with_agents([&](agents::Engine& engine) {
    runtime::StoreCall call = engine.stop();
    flush_outboxes();
    return call;
  });
  if (fence) runtime::attempt(last_jobs, store_);
  // If this fails, the lease runs out by itself.
  if (fence) runtime::attempt([&](store::Store& store) { store.release(*fence); }, store_);
  on_end_();
}

void EventLoop::post(std::function<void(Scheduler&)> event) {
  events_->push([this, event = std::move(event)] { event(machines_.scheduler); });
}

bool EventLoop::wait(const std::function<bool(Scheduler&)>& ready, TimePoint deadline) {
  std::unique_lock lock(machines_mutex_);
  return advanced_.wait_until(lock, deadline, [&] { return ended_ || ready(machines_.scheduler); });
}

std::string EventLoop::failure() {
  const std::lock_guard lock(machines_mutex_);
  return broken_.empty() ? machines_.scheduler.failure() : broken_;
}

void EventLoop::run() {
  pthread_setname_np(pthread_self(), "covey-loop");
  std::vector<runtime::Action> events;
  for (TimePoint next = round(events); !ended_; next = round(events)) {
    events.clear();
    if (!events_->take(events, next)) return;
  }
  events_->close();
  // A node that has stopped by itself has no lease, so others will run its steps and jobs again.
  with_scheduler([&](Scheduler& scheduler) {
    scheduler.cancel_all();
    machines_.agents.cancel_all();
  });
  on_end_();
}

TimePoint EventLoop::round(std::vector<runtime::Action>& events) {
  std::unique_lock lock(machines_mutex_);
  try {
    for (const TimePoint time = now(); !timers_.empty() && timers_.begin()->first <= time;) {
      events.push_back(std::move(timers_.extract(timers_.begin()).mapped()));
    }
    for (const runtime::Action& event : events) event();
    machines_.advance();
    flush_outboxes();
    ended_ = machines_.scheduler.phase() == Scheduler::Phase::stopped && outboxes_.empty();
  } catch (const std::exception& error) {
    broken_ = error.what();
    ended_ = true;
  }
  const TimePoint tick = now() + StateMachines::tick_interval;
  const TimePoint next = timers_.empty() ? tick : std::min(tick, timers_.begin()->first);
  lock.unlock();
  advanced_.notify_all();
  return next;
}

void EventLoop::send(runtime::Topic topic, const std::string& node, std::string data) {
  if (node != cluster_.node()) return void(outboxes_[node].emplace_back(topic, std::move(data)));
  events_->push(
      [this, topic, node, data = std::move(data)] { machines_.on_message(topic, node, data); });
}

void EventLoop::flush_outboxes() {
  for (auto& [peer, outbox] : outboxes_) {
    for (; !outbox.empty(); outbox.pop_front()) {
      const Status status = cluster_.send(outbox.front().first, peer, outbox.front().second);
      if (status == Status::full || status == Status::timed_out) break;
    }
  }
  std::erase_if(outboxes_, [](const auto& entry) { return entry.second.empty(); });
}

void EventLoop::with_store(runtime::Lane lane, runtime::StoreCall call, runtime::StoreDone done) {
  auto task = [this, call = std::move(call), done = std::move(done)]() mutable {
    try {
      events_->push(
          [result = runtime::attempt(call, store_), done = std::move(done)] { done(result); });
    } catch (const BrokenInvariant& error) {
      events_->push([error] { throw error; });
    }
  };
  if (lane == runtime::Lane::unordered) return pool_.post(std::move(task));
  pool_.post_in_sequence(static_cast<int>(lane), std::move(task));
}

void EventLoop::execute(runtime::Action work, runtime::Action done, runtime::AtStop at_stop) {
  pool_.post(
      [events = events_, work = std::move(work), done = std::move(done)]() mutable {
        work();
        events->push(std::move(done));
      },
      at_stop);
}

}  // namespace covey::node
