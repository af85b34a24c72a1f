#include "covey/channel.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <future>
#include <optional>
#include <random>

#include "base/limits.h"
#include "channel/engine.h"
#include "channel/fork_engine.h"
#include "channel/layers.h"
#include "channel/metrics.h"
#include "channel/process_exit.h"
#include "channel/waits.h"
#include "covey/coordination.h"
#include "stack/signals.h"

namespace covey {
namespace {

std::string default_member_name() {
  char host[65] = {};
  gethostname(host, sizeof host - 1);
  return fmt::format("{}-{}", host, std::random_device()() % 90'000 + 10'000);
}

ChannelOptions completed(ChannelOptions options) {
  if (options.cluster.empty()) throw ConfigError("the cluster needs a name");
  if (options.name.empty()) options.name = default_member_name();
  if (options.quorum > limits::members) {
    throw ConfigError(fmt::format("quorum is above the limit of {} members", limits::members));
  }
  if (!options.get_state != !options.on_state) {
    throw ConfigError("get_state and on_state must both be set, or neither");
  }
  if (!options.on_state &&
      (options.summarize_state || options.choose_state || options.on_state_lost)) {
    throw ConfigError(
        "summarize_state, choose_state and on_state_lost need get_state and on_state");
  }
  options.join_only |= options.observer && options.on_state;
  return options;
}

ResolvedStack resolve_for(const ChannelOptions& options) {
  ResolvedStack stack = resolve_stack(options.stack, builtin_registry(), options.variables);
  std::string names;
  for (const ResolvedLayer& layer : stack.layers) {
    names += (names.empty() ? "" : ":") + layer.type->name;
  }
  if (options.on_state && stack.find(Rank::state_transfer) == nullptr) {
    throw ConfigError("on_state is set, but the stack has no STATE_TRANSFER");
  }
  coordination::check_options(options, stack);
  const std::size_t notes = stack.notes.size();
  options.log(
      LogLevel::info,
      fmt::format("stack {}{}", names,
                  notes == 0 ? "" : fmt::format(" (notes from `covey stack check`: {})", notes)));
  for (const Note& note : stack.notes) options.log(LogLevel::debug, note.text);
  return stack;
}

/// Asio, the standard library and the application's layers throw types of their own.
[[noreturn]] void rethrow_as_error() {
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (...) {
    throw Error("cannot open the channel: " + text_of(std::current_exception()));
  }
}

}  // namespace

std::string_view to_string(Status status) {
  switch (status) {
    case Status::ok:
      return "ok";
    case Status::full:
      return "full";
    case Status::timed_out:
      return "timed_out";
    case Status::not_member:
      return "not_member";
    case Status::too_large:
      return "too_large";
    case Status::would_deadlock:
      return "would_deadlock";
    case Status::closed:
      break;
  }
  return "closed";
}

/// The engine and its threads. Each thread shares in owning it, so that a callback may destroy
/// the channel.
class Channel::Impl : public Engine, public std::enable_shared_from_this<Impl> {
 public:
  using Engine::Engine;

  ~Impl() override {
    for (std::thread* thread : {&loop_thread_, &delivery_thread_}) {
      if (thread->joinable()) thread->detach();
    }
  }

  void start() {
    const auto started = std::make_shared<std::promise<void>>();
    std::future<void> outcome = started->get_future();
    loop_thread_ =
        std::thread([self = shared_from_this(), started, stack = resolve_for(options())] {
          pthread_setname_np(pthread_self(), "covey-loop");
          self->run(stack, [&](const std::exception_ptr& error) {
            error ? started->set_exception(error) : started->set_value();
          });
        });
    try {
      outcome.get();
    } catch (...) {
      loop_thread_.join();
      throw;
    }
    exit_stop_.emplace([weak = weak_from_this(), process = getpid()] {
      // A forked child shares the descriptors, but has none of the threads.
      if (const auto self = weak.lock(); self && getpid() == process) self->stop_for_exit();
    });
    if (options().delivery == Delivery::thread) start_delivery();
  }

  void close() {
    begin_close();
    if (on_loop()) return inbox().running_here() ? tell_failure() : void();
    const CloseWait wait(static_cast<Engine*>(this));
    // The stack cannot stop while a callback runs on the loop thread.
    if (wait.would_deadlock() && options().delivery == Delivery::loop) return;
    await_end();
    if (gateway()) gateway()->await_idle();
    if (in_callback()) {
      tell_failure();
    } else if (!wait.would_deadlock()) {
      inbox().await_idle();
      join(delivery_thread_, delivery_join_mutex_);
      // The application may have closed the channel because a call gave `closed`, before `on_error`
      // had its turn.
      tell_failure();
    }
    join(loop_thread_, loop_join_mutex_);
    close_log();
  }

 private:
  void start_delivery() {
    try {
      delivery_thread_ = std::thread([self = shared_from_this()] {
        pthread_setname_np(pthread_self(), "covey-deliver");
        while (self->inbox().run(TimePoint::max()) != Status::closed) {
        }
      });
    } catch (...) {
      close();
      throw;
    }
  }

  static void join(std::thread& thread, std::mutex& mutex) {
    const std::lock_guard lock(mutex);
    if (thread.joinable()) thread.join();
  }

  void stop_for_exit() {
    abort();
    if (!on_loop()) join(loop_thread_, loop_join_mutex_);
  }

  std::optional<StopBeforeCleanup> exit_stop_;
  std::mutex loop_join_mutex_;
  std::mutex delivery_join_mutex_;
  std::thread loop_thread_;
  std::thread delivery_thread_;
};

Channel::Channel(ChannelOptions options) {
  try {
    impl_ = std::make_shared<Impl>(completed(std::move(options)));
    impl_->start();
  } catch (...) {
    if (impl_) impl_->close_log();
    rethrow_as_error();
  }
}

Channel::~Channel() {
  impl_->close();
}

void Channel::connect(Duration timeout) {
  // A callback may destroy the channel before this returns.
  std::shared_ptr(impl_)->connect(timeout);
}

void Channel::close() {
  impl_->close();
}

std::size_t Channel::undelivered_bytes() const {
  return impl_->undelivered_bytes();
}

std::exception_ptr Channel::failure() const {
  return impl_->failure();
}

const Member& Channel::self() const {
  return impl_->self();
}

std::shared_ptr<const View> Channel::view() const {
  return impl_->view();
}

Leadership Channel::leadership() const {
  return impl_->leadership();
}

void Channel::declare_missing_dead() {
  if (!impl_->inbox().closed()) impl_->post(builtin_signal(DeclareMissingDead{}));
}

Status Channel::resign() {
  return impl_->resign();
}

Status Channel::set_eligible(bool eligible) {
  return impl_->set_eligible(eligible);
}

Status Channel::set_metadata(Metadata metadata) {
  return impl_->set_metadata(std::move(metadata));
}

std::map<std::string, std::uint64_t> Channel::counters() const {
  return impl_->inspect().counters;
}

Status Channel::take_site_offline(const std::string& site) {
  return impl_->set_site_offline(site, true);
}

Status Channel::bring_site_online(const std::string& site) {
  return impl_->set_site_offline(site, false);
}

std::vector<std::string> Channel::offline_sites() const {
  return impl_->offline_sites();
}

void Channel::push_state(const std::string& site, Duration timeout) {
  std::shared_ptr(impl_)->push_state(site, timeout);
}

void Channel::push_state(const std::string& site, Duration timeout,
                         std::function<void(const std::string& failure)> done) {
  impl_->push_state(site, timeout, std::move(done));
}

std::string Channel::metrics() const {
  return write_metrics(impl_->inspect(), impl_->options().cluster, self());
}

void Channel::introduce(const Endpoint& peer) {
  if (!impl_->inbox().closed()) impl_->post(builtin_signal(Introduce{peer}));
}

void Channel::signal(std::any value) {
  if (!impl_->inbox().closed()) impl_->post(Signal{std::move(value)});
}

Status Channel::multicast(std::string_view data, const SendOptions& options) {
  return send(everyone, data, options);
}

Status Channel::send(const Address& to, std::string_view data, const SendOptions& options) {
  return impl_->messenger().send(to, data, options);
}

Status Channel::try_send(const Address& to, std::string_view data) {
  return impl_->messenger().try_send(to, data);
}

Reply Channel::request(const Address& to, std::string_view data, Duration timeout) {
  return impl_->messenger().request(to, data, timeout);
}

Status Channel::request(const Address& to, std::string_view data, Duration timeout,
                        std::function<void(Reply)> done) {
  return impl_->messenger().request(to, data, timeout, std::move(done));
}

Replies Channel::request_group(std::string_view data, const GroupRequest& options) {
  return impl_->messenger().request_group(data, options);
}

Status Channel::request_group(std::string_view data, const GroupRequest& options,
                              std::function<void(Replies)> done) {
  return impl_->messenger().request_group(data, options, std::move(done));
}

Status Channel::reply(const ReplyTo& to, std::string_view data) {
  return impl_->messenger().reply(to, data);
}

Status Channel::await_state(Duration timeout) {
  return std::shared_ptr(impl_)->await_state(timeout);
}

Status Channel::poll(Duration timeout) {
  return std::shared_ptr(impl_)->messenger().poll(timeout);
}

int Channel::descriptor() const {
  return impl_->inbox().descriptor();
}

Fork::Fork(Channel& channel, ForkOptions options)
    : engine_(ForkEngine::open(channel.impl_, std::move(options))) {
  // A callback may use the fork, or destroy it, before this returns.
  std::shared_ptr(engine_)->start_delivery();
}

Coordination::Coordination(Channel& channel, Duration timeout)
    : gateway_(channel.impl_->gateway()), timeout_(timeout) {
  if (gateway_) return;
  throw ConfigError(
      "the stack has no RAFT; add RAFT(members=A,B,C;log_dir=DIR), which names the voters");
}

}  // namespace covey
