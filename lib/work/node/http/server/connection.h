#pragma once

#include <asio/ip/tcp.hpp>
#include <asio/ssl/stream.hpp>
#include <asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <optional>

#include "covey/clock.h"
#include "http/server/handler_pools.h"
#include "http/server/router.h"

namespace covey::http {

/// Reads one request from a socket, has it answered, and closes. It never blocks, and every wait
/// for the caller has a deadline. All of it runs on the server's loop thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// What all of a server's connections share.
  struct Shared {
    Router& router;
    HandlerPools& pools;
    std::optional<asio::ssl::context>& tls;
    const LogSink& log;
    std::function<void(const std::shared_ptr<Connection>&)> on_closed;
    std::function<void(const std::string& cause)> on_overload;
  };

  enum class State {
    idle,          ///< No request has been admitted, or it has been answered.
    transferring,  ///< An admitted request waits for its caller, or for memory.
    handling,      ///< The request waits for a thread, or its handler runs.
    closed,
  };

  /// With `out_of_descriptors`, a submission is refused, since the node could not run it now.
  Connection(const Shared& shared, asio::ip::tcp::socket socket, bool out_of_descriptors);

  void start();
  /// Closes at once. A caller who has no answer yet is told to try again, if that takes no wait.
  void evict();
  void close();

  State state() const { return state_; }
  /// While it is idle, when it became so. In a transfer, the time up to which its caller has kept
  /// the least pace.
  TimePoint since() const { return since_; }
  bool answered() const { return responding_ && state_ == State::idle; }

 private:
  using Step = void (Connection::*)();

  void read_head();
  void admit();
  void read_body();
  void await_body_memory();
  void dispatch();
  void handled(std::optional<Response> response);
  void refuse_unhandled();
  void respond(Response response);
  void write_response();
  void linger();
  void discard_input();

  /// Runs a step, and answers with whatever it throws.
  void run(Step step);
  /// These call `next` once some bytes have arrived, or all of `output_` has been sent.
  void receive(Step next);
  void received(const std::error_code& error, std::size_t bytes, Step next);
  void send(Step next);
  void stop_receiving();
  void watch_reader();
  void wait_for_memory(Step retry);
  /// Replaces whatever the timer was set to do.
  void at(TimePoint time, Step step);
  void start_transfer();
  void note_progress(std::size_t bytes);

  const Shared& shared_;
  asio::ip::tcp::socket socket_;
  std::optional<asio::ssl::stream<asio::ip::tcp::socket&>> tls_;
  asio::steady_timer timer_;
  Step on_timer_ = nullptr;
  const bool out_of_descriptors_;

  State state_ = State::idle;
  TimePoint since_ = Clock::now();
  std::optional<TimePoint> memory_deadline_;
  bool timed_out_ = false;
  bool request_complete_ = false;
  bool responding_ = false;

  RequestParser parser_;
  std::string piece_;  ///< What one read fills.
  std::string input_;  ///< What has arrived and is not parsed yet.
  std::shared_ptr<Exchange> exchange_;
  /// Whoever sets this first decides: a thread to run the handler, or the timer to refuse.
  std::shared_ptr<std::atomic<bool>> claimed_;
  Bytes output_;
  std::size_t undelivered_ = 0;  ///< What has been written, and has not counted as progress yet.
  Bytes response_body_;
};

}  // namespace covey::http
