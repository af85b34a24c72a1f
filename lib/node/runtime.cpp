#include "node/runtime.h"

#include <pthread.h>

#include <utility>

namespace covey::node {

Runtime::Runtime(scheduler::Settings settings, scheduler::Catalog catalog,
                 const std::string& holder, cluster::Cluster& cluster, store::Store& store,
                 LogSink log, std::function<void()> on_end)
    : cluster_(cluster),
      store_(store),
      log_(std::move(log)),
      on_end_(std::move(on_end)),
      core_(std::move(settings), std::move(catalog), holder, *this) {
  cluster.listen(cluster::Topic::scheduler, listener());
}

cluster::Listener Runtime::listener() {
  cluster::Listener listener;
  listener.on_load_view = [this](const cluster::Members& view) {
    post([view](Core& core) { core.on_load_view(view.departed); });
  };
  listener.on_announcement = [this](const std::string& from, std::string_view data) {
    post([from, copy = std::string(data)](Core& core) { core.on_announcement(from, copy); });
  };
  listener.on_view = [this](const cluster::Members& view) {
    post([this, view](Core& core) {
      for (const std::string& name : view.departed) outboxes_.erase(name);
      core.on_distribution_view({view.names.begin(), view.names.end()}, view.departed);
    });
  };
  listener.on_message = [this](const std::string& from, std::string_view data, const ReplyTo&) {
    post([from, copy = std::string(data)](Core& core) { core.on_message(from, copy); });
  };
  return listener;
}

void Runtime::start() {
  const std::lock_guard lock(events_mutex_);
  if (!stopping_ && !loop_.joinable()) loop_ = std::thread([this] { loop(); });
}

void Runtime::stop() {
  {
    const std::lock_guard lock(events_mutex_);
    if (std::exchange(stopping_, true)) return;
  }
  posted_.notify_one();
  if (loop_.joinable()) loop_.join();
  const std::optional<store::Fence> fence = with_core([&](Core& core) {
    core.cancel_all();
    ended_ = true;
    const bool held = core.phase() != Core::Phase::stopped && core.store_trouble().empty();
    return held ? core.fence() : std::nullopt;
  });
  advanced_.notify_all();
  workers_.stop();
  for (ThreadPool& lane : lanes_) lane.stop();
  // If this fails, the lease runs out by itself.
  if (fence) scheduler::attempt([&](store::Store& store) { store.release(*fence); }, store_);
  on_end_();
}

void Runtime::post(std::function<void(Core&)> event) {
  {
    const std::lock_guard lock(events_mutex_);
    if (stopping_ || ended_) return;
    events_.push_back(std::move(event));
  }
  posted_.notify_one();
}

bool Runtime::wait(const std::function<bool(Core&)>& ready, TimePoint deadline) {
  std::unique_lock lock(core_mutex_);
  return advanced_.wait_until(lock, deadline, [&] { return ended_ || ready(core_); });
}

void Runtime::loop() {
  pthread_setname_np(pthread_self(), "covey-scheduler");
  std::vector<std::function<void(Core&)>> events;
  while (round(events)) {
    events.clear();
    std::unique_lock lock(events_mutex_);
    posted_.wait_for(lock, Core::tick_interval, [&] { return stopping_ || !events_.empty(); });
    if (stopping_) return;
    events.swap(events_);
  }
  on_end_();
}

bool Runtime::round(std::vector<std::function<void(Core&)>>& events) {
  {
    const std::lock_guard lock(core_mutex_);
    for (auto& event : events) event(core_);
    core_.advance();
    flush_outboxes();
    ended_ = core_.phase() == Core::Phase::stopped && outboxes_.empty();
  }
  advanced_.notify_all();
  return !ended_;
}

void Runtime::log(LogLevel level, const std::string& text) {
  log_(level, text);
}

void Runtime::announce(std::string data) {
  cluster_.announce(cluster::Topic::scheduler, data);
}

void Runtime::send(const std::string& peer, std::string data) {
  outboxes_[peer].push_back(std::move(data));
}

void Runtime::flush_outboxes() {
  for (auto& [peer, outbox] : outboxes_) {
    for (; !outbox.empty(); outbox.pop_front()) {
      const Status status = cluster_.send(cluster::Topic::scheduler, peer, outbox.front());
      if (status == Status::full || status == Status::timed_out) break;
    }
  }
  std::erase_if(outboxes_, [](const auto& entry) { return entry.second.empty(); });
}

void Runtime::with_store(scheduler::Lane lane, scheduler::StoreCall call,
                         scheduler::StoreDone done) {
  lanes_.at(static_cast<std::size_t>(lane))
      .post([this, call = std::move(call), done = std::move(done)]() mutable {
        post([result = scheduler::attempt(call, store_), done = std::move(done)](Core&) {
          done(result);
        });
      });
}

void Runtime::execute(std::shared_ptr<scheduler::Turn> turn, std::function<void()> done) {
  workers_.post([this, turn = std::move(turn), done = std::move(done)]() mutable {
    turn->run();
    post([done = std::move(done)](Core&) { done(); });
  });
}

}  // namespace covey::node
