#include "base/log_queue.h"

#include <fmt/core.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

namespace covey {

struct LogQueue::Shared {
  static constexpr std::size_t max_bytes = std::size_t{4} << 20;

  struct Line {
    std::size_t bytes() const { return sizeof(Line) + text.size(); }

    LogLevel level;
    std::string text;
    std::size_t dropped_after = 0;
  };

  void pass_on(const Line& line) const {
    try {
      sink(line.level, line.text);
      if (line.dropped_after == 0) return;
      sink(LogLevel::warning,
           fmt::format("{} log lines were dropped, as the log was too slow", line.dropped_after));
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere to report it
    }
  }

  void drain() {
    // A write to a pipe whose reader has gone must not end the process.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    std::unique_lock lock(mutex);
    while (!lines.empty()) {
      const Line line = std::move(lines.front());
      lines.pop_front();
      bytes -= line.bytes();
      lock.unlock();
      pass_on(line);
      lock.lock();
    }
    writer = {};
    idle.notify_all();
  }

  /// The sink itself may be the caller, and must not wait for its own end.
  bool nothing_to_await() const {
    return writer == std::thread::id() || writer == std::this_thread::get_id();
  }

  LogSink sink;
  std::mutex mutex;
  std::condition_variable idle;
  std::deque<Line> lines;
  std::size_t bytes = 0;
  std::thread::id writer;
  bool closed = false;
};

LogQueue::LogQueue(LogSink sink) : shared_(std::make_shared<Shared>()) {
  shared_->closed = !sink;
  shared_->sink = std::move(sink);
}

void LogQueue::write(LogLevel level, std::string_view text) const noexcept {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->closed) return;
  try {
    if (shared_->bytes >= Shared::max_bytes) {
      ++shared_->lines.back().dropped_after;
    } else {
      shared_->bytes += shared_->lines.emplace_back(Shared::Line{level, std::string(text)}).bytes();
    }
    if (shared_->writer != std::thread::id()) return;
    std::thread thread([shared = shared_] { shared->drain(); });
    shared_->writer = thread.get_id();
    thread.detach();
  } catch (const std::exception&) {
    return;  // Out of memory or threads. What is queued goes out with the next line.
  }
}

bool LogQueue::flush(Duration limit) const {
  std::unique_lock lock(shared_->mutex);
  return shared_->idle.wait_for(lock, limit, [&] { return shared_->nothing_to_await(); });
}

void LogQueue::close() const {
  flush(std::chrono::seconds(1));
  std::unique_lock lock(shared_->mutex);
  shared_->closed = true;
  shared_->lines.clear();
  shared_->idle.wait(lock, [&] { return shared_->nothing_to_await(); });
}

}  // namespace covey
