#include "covey/channel.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <optional>
#include <random>

#include "base/limits.h"
#include "channel/deadline.h"
#include "channel/engine.h"
#include "channel/layers.h"
#include "channel/process_exit.h"
#include "channel/waits.h"
#include "stack/signals.h"

namespace covey {
namespace {

using WhenFull = Outboxes::WhenFull;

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

Reply only_reply(Replies&& replies, MemberId asked) {
  if (replies.replies.empty()) return {replies.status, asked};
  return std::move(replies.replies.front());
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

  WhenFull when_full(WhenFull outside_callbacks) {
    const bool waits_for_itself = in_callback() || (polls_here() && inbox().behind());
    return waits_for_itself ? WhenFull::overdraw : outside_callbacks;
  }

  Replies ask_and_wait(Requests::Request request, std::string_view data, Duration timeout) {
    if (in_callback() || (polls_here() && needs_own_answer(request)))
      return {Status::would_deadlock};
    const auto promise = std::make_shared<std::promise<Replies>>();
    std::future<Replies> outcome = promise->get_future();
    const TimePoint deadline = request.deadline = deadline_after(timeout);
    request.done = [promise](Replies&& replies) { promise->set_value(std::move(replies)); };
    std::uint64_t number = 0;
    const Status status = ask(std::move(request), data, timeout, WhenFull::wait, number);
    if (status != Status::ok) return {status};
    if (outcome.wait_until(deadline) != std::future_status::ready) requests().time_out(number);
    return outcome.get();
  }

  Status ask_later(Requests::Request request, std::string_view data, Duration timeout,
                   std::function<void(Replies)> done) {
    const TimePoint deadline = request.deadline = deadline_after(timeout);
    request.done = [this, done = std::move(done)](Replies&& replies) mutable {
      complete(std::move(done), std::move(replies));
    };
    std::uint64_t number = 0;
    const Status status = ask(std::move(request), data, {}, when_full(WhenFull::refuse), number);
    if (status == Status::ok) watch_deadline(deadline);
    return status;
  }

 private:
  bool needs_own_answer(const Requests::Request& request) const {
    if (!request.to.whole_group) return request.to.member == self().id;
    if (request.except != MemberId{}) return false;
    const std::size_t size = view()->members.size();
    if (request.await == Await::majority) return std::max(size / 2 + 1, options().quorum) == size;
    return request.await == Await::all || size == 1;
  }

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

  Status ask(Requests::Request request, std::string_view data, Duration patience, WhenFull full,
             std::uint64_t& number) {
    const Address to = request.to;
    const SendOptions sending{.timeout = patience, .no_loopback = request.except != MemberId{}};
    Status status = requests().open(std::move(request), number);
    if (status != Status::ok) return status;
    if (!to.site.empty()) watch_remote_addressees();
    status = outboxes().push(to, {Record::Kind::request, number, data}, sending, full);
    // A request that has ended meanwhile reports its result through its `done` function.
    return status == Status::ok || requests().cancel(number) ? status : Status::ok;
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

std::map<std::string, std::uint64_t> Channel::counters() const {
  return impl_->counters();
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
  return impl_->outboxes().push(to, {.data = data}, options, impl_->when_full(WhenFull::wait));
}

Status Channel::try_send(const Address& to, std::string_view data) {
  return impl_->outboxes().push(to, {.data = data}, {}, impl_->when_full(WhenFull::refuse));
}

Reply Channel::request(const Address& to, std::string_view data, Duration timeout) {
  return only_reply(impl_->ask_and_wait({to, Await::first}, data, timeout), to.member);
}

Status Channel::request(const Address& to, std::string_view data, Duration timeout,
                        std::function<void(Reply)> done) {
  return impl_->ask_later({to, Await::first}, data, timeout,
                          [done = std::move(done), asked = to.member](Replies replies) {
                            if (done) done(only_reply(std::move(replies), asked));
                          });
}

Replies Channel::request_group(std::string_view data, const GroupRequest& options) {
  const MemberId except = options.no_loopback ? self().id : MemberId{};
  return impl_->ask_and_wait({everyone, options.await, except}, data, options.timeout);
}

Status Channel::request_group(std::string_view data, const GroupRequest& options,
                              std::function<void(Replies)> done) {
  const MemberId except = options.no_loopback ? self().id : MemberId{};
  return impl_->ask_later({everyone, options.await, except}, data, options.timeout,
                          std::move(done));
}

Status Channel::reply(const ReplyTo& to, std::string_view data) {
  if (!to || to.member == everyone) return Status::not_member;
  return impl_->outboxes().push({to.member, to.site}, {Record::Kind::reply, to.request, data}, {},
                                WhenFull::overdraw);
}

Status Channel::await_state(Duration timeout) {
  return std::shared_ptr(impl_)->await_state(timeout);
}

Status Channel::poll(Duration timeout) {
  if (descriptor() < 0) throw Error("poll needs a channel with Delivery::polled");
  return std::shared_ptr(impl_)->inbox().run(deadline_after(timeout));
}

int Channel::descriptor() const {
  return impl_->inbox().descriptor();
}

}  // namespace covey
