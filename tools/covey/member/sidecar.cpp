#include "member/sidecar.h"

#include <fmt/core.h>

#include <deque>

#include "config/text.h"
#include "member/input.h"
#include "member/output.h"
#include "member/sidecar_operations.h"
#include "member/sidecar_state.h"

namespace covey::tool {
namespace {

constexpr std::size_t max_queued_command_bytes = std::size_t{16} << 20;

}  // namespace

class Sidecar::Impl {
 public:
  Impl(EventLines& lines, StopSignal& stop, bool keeps_state) : lines_(lines), stop_(stop) {
    if (keeps_state) state_.emplace(lines);
  }

  void configure(ChannelOptions& options) {
    const auto add = [this](const SidecarCommand::Json& event) {
      lines_.text() += event_line(event);
    };
    options.on_elected = [add](std::uint64_t term) { add({{"event", "elected"}, {"term", term}}); };
    options.on_deposed = [add] { add({{"event", "deposed"}}); };
    options.on_error = [add](const ErrorReport& error) {
      add({{"event", "error"}, {"text", error.text}, {"fatal", error.fatal}});
    };
    options.on_view = [this, show = options.on_view](const View& view) {
      show(view);
      change([&] { polled_ = true; });
    };
    if (state_) state_->configure(options);
  }

  void read() {
    read_input_lines(SidecarCommand::max_bytes, stop_.descriptor(),
                     std::bind_front(&Impl::take_line, this));
  }

  void carry_out(Channel& channel) {
    if (state_ && !await_state(channel)) return;
    SidecarOperations operations(channel, lines_, open_, stop_);
    while (auto command = next()) {
      reporting_errors(*command, [&] { operations.perform(*command); });
      if (operations.has_left()) break;
    }
    open_.fail_all();
  }

  void close() {
    if (state_) state_->close();
    change([&] { closed_ = true; });
  }

 private:
  void change(const std::function<void()>& action) {
    const std::lock_guard lock(mutex_);
    action();
    changed_.notify_all();
  }

  static void reporting_errors(const SidecarCommand& command, const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      write_output(error_line(command.id(), command.line(), "invalid", error.what()));
    }
  }

  void take_line(std::string_view line, std::uint64_t number) {
    if (config::trim(line).empty()) return;
    SidecarCommand command(number);
    reporting_errors(command, [&] {
      command.parse(line);
      if (command.op() != "state") return enqueue(command);
      if (!state_) throw Error("the member keeps no state, as it was started without --state");
      state_->give(command);
    });
  }

  void enqueue(SidecarCommand& command) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return queued_bytes_ < max_queued_command_bytes || closed_; });
    queued_bytes_ += command.bytes();
    if (!closed_) queue_.push_back(std::move(command));
    changed_.notify_all();
  }

  std::optional<SidecarCommand> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !queue_.empty() || closed_; });
    if (closed_) return {};
    SidecarCommand command = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= command.bytes();
    changed_.notify_all();
    return command;
  }

  /// Until another thread has polled, `await_state` would run the callbacks on this one.
  bool await_state(Channel& channel) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return polled_ || closed_; });
    if (closed_) return false;
    lock.unlock();
    if (channel.await_state(Duration::max()) != Status::ok) return false;
    return write_output(event_line({{"event", "state_ready"}}));
  }

  EventLines& lines_;
  StopSignal& stop_;
  std::optional<SidecarState> state_;
  OpenCommands open_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<SidecarCommand> queue_;
  std::size_t queued_bytes_ = 0;
  bool polled_ = false;
  bool closed_ = false;
};

Sidecar::Sidecar(EventLines& lines, StopSignal& stop, bool keeps_state)
    : impl_(std::make_unique<Impl>(lines, stop, keeps_state)) {}

Sidecar::~Sidecar() = default;

void Sidecar::configure(ChannelOptions& options) {
  impl_->configure(options);
}

void Sidecar::read() {
  impl_->read();
}

void Sidecar::carry_out(Channel& channel) {
  impl_->carry_out(channel);
}

void Sidecar::close() {
  impl_->close();
}

}  // namespace covey::tool
