#include "channel/fork_engine.h"

#include <fmt/core.h>
#include <pthread.h>

#include <atomic>

#include "base/limits.h"
#include "channel/waits.h"

namespace covey {
namespace {

/// Each fork that is opened numbers its requests in a range of its own, so that a late reply to a
/// fork that has closed is never taken for one to its successor.
std::uint64_t next_request_range() {
  constexpr unsigned range_bits = 40;
  static std::atomic<std::uint64_t> ranges = 0;
  return ++ranges << range_bits;
}

ChannelOptions callbacks_of(ForkOptions options, Engine& engine) {
  const auto tell_channel = [&engine](const ErrorReport& error) {
    if (!error.fatal) engine.report(error);
  };
  return {.log = engine.options().log,
          .on_view = std::move(options.on_view),
          .on_message = std::move(options.on_message),
          .delivery = options.delivery,
          .on_error = options.on_error ? std::move(options.on_error) : tell_channel};
}

}  // namespace

std::shared_ptr<ForkEngine> ForkEngine::open(std::shared_ptr<Engine> engine, ForkOptions options) {
  if (options.name.empty() || options.name.size() > limits::name_bytes) {
    throw ConfigError(fmt::format("a fork needs a name of 1 to {} bytes", limits::name_bytes));
  }
  if (options.delivery == Delivery::loop) {
    throw ConfigError("a fork cannot have Delivery::loop, where it would hold up all the others");
  }
  auto fork = std::make_shared<ForkEngine>(std::move(engine), std::move(options));
  fork->engine_->forks().add(fork);
  return fork;
}

ForkEngine::ForkEngine(std::shared_ptr<Engine> engine, ForkOptions options)
    : engine_(std::move(engine)),
      name_(options.name),
      options_(callbacks_of(std::move(options), *engine_)),
      inbox_(
          options_.delivery, [this](const Inbox::Item& item) { run_item(item); },
          [this] { engine_->loop().post(guard([this] { report_pace(); })); }),
      callbacks_(options_, inbox_, nullptr, name_),
      outboxes_([this](bool /*urgent*/) { engine_->loop().post(guard([this] { flush(); })); }),
      requests_(next_request_range()),
      messenger_({engine_->loop(), inbox_, callbacks_, outboxes_, requests_,
                  [this](Inbox::Item&& item) { enqueue(std::move(item)); },
                  [this](std::function<void()> action) { return guard(std::move(action)); }},
                 options_.delivery, name_) {
  messenger_.start(engine_->self().id, engine_->messenger().loop_thread());
}

ForkEngine::~ForkEngine() {
  if (delivery_thread_.joinable()) delivery_thread_.detach();
}

std::function<void()> ForkEngine::guard(std::function<void()> action) {
  return [weak = weak_from_this(), action = std::move(action)] {
    if (const auto self = weak.lock(); self && !self->ended_) action();
  };
}

void ForkEngine::start_delivery() {
  if (options_.delivery != Delivery::thread) return;
  try {
    const std::lock_guard lock(join_mutex_);
    delivery_thread_ = std::thread([self = shared_from_this()] {
      pthread_setname_np(pthread_self(), "covey-fork");
      while (self->inbox_.run(TimePoint::max()) != Status::closed) {
      }
    });
  } catch (const std::system_error& error) {
    begin_close();
    throw Error(fmt::format("cannot start a thread for the fork: {}", error.what()));
  }
}

void ForkEngine::run_item(const Inbox::Item& item) {
  const CallbackScope scope(this, &engine_->loop());
  try {
    item.action ? item.action() : callbacks_.deliver(item.batch);
  } catch (...) {
    engine_->fail_at_once(std::current_exception());
  }
}

void ForkEngine::begin_close() {
  inbox_.close();
  outboxes_.close();
  requests_.close();
  engine_->forks().remove(shared_from_this());
}

void ForkEngine::close() {
  begin_close();
  // The fork's callback may itself be waiting for the loop.
  if (messenger_.on_loop()) return;
  const CloseWait wait(this);
  if (wait.would_deadlock()) return;
  inbox_.await_idle();
  const std::lock_guard lock(join_mutex_);
  if (delivery_thread_.joinable()) delivery_thread_.join();
}

/// The application gets the view as a joiner would.
void ForkEngine::start_in(const std::shared_ptr<const View>& view) {
  admit(view);
  announced_ = view->id;
  opened_in_view_ = true;
  const auto first = std::make_shared<View>(
      View{.id = view->id, .members = view->members, .candidate = view->candidate});
  for (const Member& member : view->members) first->joined.push_back(member.id);
  inbox_.push({.action = [this, first] { callbacks_.install(first); }});
  inbox_.announce();
}

void ForkEngine::admit(const std::shared_ptr<const View>& view) {
  outboxes_.set_members(*view, engine_->self().id);
  requests_.admit(view);
}

void ForkEngine::announce(const std::shared_ptr<const View>& view) {
  if (std::exchange(announced_, view->id) == view->id) return;
  for (const auto& [member, reason] : view->departed) senders_.erase(member.id);
  std::shared_ptr<const View> shown = view;
  if (std::exchange(opened_in_view_, false) && !view->transitional.empty()) {
    View alone = *view;
    alone.transitional = {engine_->self().id};
    shown = std::make_shared<const View>(std::move(alone));
  }
  enqueue({.action = [this, shown] { callbacks_.install(shown); }});
  requests_.release_departed();
}

void ForkEngine::deliver(Batch&& batch) {
  if (batch.unreliable && paused_) return engine_->count_dropped_unreliable();
  senders_.insert(batch.origin);
  messenger_.receive(std::move(batch));
}

void ForkEngine::enqueue(Inbox::Item&& item) {
  inbox_.push(std::move(item));
  inbox_.announce();
  report_pace();
}

/// A pause is repeated, because the end of an earlier fork of this name may have lifted it.
void ForkEngine::report_pace() {
  const bool behind = inbox_.behind();
  if (!std::exchange(paused_, behind) && !behind) return;
  outboxes_.set_behind(behind);
  engine_->forks().send_down(builtin_signal(ForkPause{name_, behind}));
}

void ForkEngine::flush(bool all) {
  std::vector<Batch> batches;
  outboxes_.take(batches, all);
  for (Batch& batch : batches) {
    engine_->forks().send_down(builtin_signal(ForkBatch{name_, std::move(batch)}));
  }
}

/// The refusal of all open requests follows this fork's replies, so that it overtakes none.
void ForkEngine::send_last_messages() {
  ended_ = true;
  messenger_.stop_timer();
  flush(true);
  const Record refusal{Record::Kind::decline, Record::every_request};
  std::string body(refusal.size(), '\0');
  refusal.write(body.data());
  const Forks& forks = engine_->forks();
  for (const MemberId sender : std::exchange(senders_, {})) {
    if (sender == engine_->self().id) continue;
    forks.send_down(builtin_signal(ForkBatch{name_, {.destination = sender, .body = Bytes(body)}}));
  }
  forks.send_down(builtin_signal(ForkClosed{name_}));
}

/// The application gets what had arrived, then the view, and then the cause.
void ForkEngine::fail(const std::shared_ptr<const View>& view, const ErrorReport& cause) {
  requests_.close();
  const bool new_view = !view->members.empty() && view->id != announced_;
  enqueue({.action = [this, view, new_view, cause] {
    if (new_view) callbacks_.install(view);
    callbacks_.report(cause);
    inbox_.close();
  }});
}

}  // namespace covey
