#include "http/server/server.h"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>

#include <asio/post.hpp>
#include <thread>

#include "http/server/acceptor.h"
#include "http/server/tls.h"

namespace covey::http {
namespace {

constexpr Duration closing_grace = std::chrono::seconds(3);
constexpr Duration trim_interval = std::chrono::seconds(1);

}  // namespace

std::string url_of(const node::AdminOptions& options) {
  const bool v6 = options.host.find(':') != std::string::npos;
  return fmt::format("{}://{}:{}", options.tls() ? "https" : "http",
                     v6 ? "[" + options.host + "]" : options.host, options.port);
}

/// One thread does all of the I/O, and the pools run the handlers.
class Server::Listener {
 public:
  Listener(const node::AdminOptions& options, Routes routes, LogSink log)
      : log_(std::move(log)),
        router_(options, std::move(routes), budgets_),
        tls_(make_tls_context(options)),
        pools_(limit_),
        acceptor_(loop_, options, limit_, {router_, pools_, tls_, log_}) {
    trim_when_quiet(false);
    thread_ = std::thread([this] { run(); });
  }

  ~Listener() {
    asio::post(loop_, [this] {
      stopping_ = true;
      trim_timer_.cancel();
      acceptor_.stop(closing_grace);
    });
    thread_.join();
  }

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

 private:
  void run() {
    pthread_setname_np(pthread_self(), "covey-http");
    for (;;) {
      try {
        loop_.run();
        return;
      } catch (const std::exception& error) {
        // Only a lack of memory gets here. The connection that met it ends at its deadline.
        log_(LogLevel::error, error.what());
      }
    }
  }

  /// The C library keeps freed memory, in a separate heap for every few threads. This returns it to
  /// the system once a run of large requests is over.
  void trim_when_quiet(bool was_active) {
    trim_timer_.expires_after(trim_interval);
    trim_timer_.async_wait([this, was_active](const std::error_code&) {
      if (stopping_) return;
      bool active = budgets_.bodies.take_activity();
      active |= budgets_.documents.take_activity();
      active |= budgets_.other_answers.take_activity();
      if (was_active && !active) ::malloc_trim(0);
      trim_when_quiet(active);
    });
  }

  // Handlers use all that comes before the pools, so the pools must be destroyed first.
  const LogSink log_;
  const std::size_t limit_ = Acceptor::connection_limit();
  Exchange::Budgets budgets_;
  Router router_;
  std::optional<asio::ssl::context> tls_;
  asio::io_context loop_;
  HandlerPools pools_;
  Acceptor acceptor_;
  asio::steady_timer trim_timer_{loop_};
  bool stopping_ = false;
  std::thread thread_;
};

Server::Server(const node::AdminOptions& options, Routes routes, LogSink log)
    : listener_(std::make_unique<Listener>(options, std::move(routes), std::move(log))) {}

Server::~Server() = default;

}  // namespace covey::http
