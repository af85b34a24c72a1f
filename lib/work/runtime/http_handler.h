#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "covey/step.h"
#include "runtime/handler_settings.h"

namespace covey::runtime {

struct HandlerCall {
  /// Each is sent as `Covey-NAME`, with its value percent-encoded.
  std::map<std::string, std::string> headers;
  /// Equal for all attempts at one piece of work. Its digest is sent as `Idempotency-Key`.
  std::string identity;
  std::string subject;  ///< What a message calls the work.
  std::string_view body;
  std::size_t answer_limit = 0;
  TimePoint deadline = TimePoint::max();
  const std::atomic<bool>* stop = nullptr;
  /// If set, this gets a line for each `Covey-Attribute` field of the answer.
  std::string* attributes = nullptr;
};

/// Posts steps' documents or jobs' data to one URL, over connections that it keeps open.
/// Thread-safe.
class HttpHandler {
 public:
  explicit HttpHandler(HandlerSettings settings);
  ~HttpHandler();
  HttpHandler(const HttpHandler&) = delete;
  HttpHandler& operator=(const HttpHandler&) = delete;

  /// Sends the request at most once. Returns the body of a 2xx answer, or nothing for a 204. Throws
  /// `HandlerDown` if the handler has certainly not done the work, `FinalFailure` if it refuses the
  /// work for good, and `CommandFailure` otherwise.
  std::optional<std::string> post(const HandlerCall& call);

  /// Closes the idle connections of all handlers. Call it about once a second: each may hold one of
  /// its server's threads.
  static void close_idle();

 private:
  class Sessions;

  [[noreturn]] void throw_busy(const HandlerCall& call, long status, Duration retry_after);

  const HandlerSettings settings_;
  const std::unique_ptr<Sessions> sessions_;
  std::mutex mutex_;
  /// The subject of the first call that the handler has been too busy for since it last did one.
  std::string first_put_off_;
};

/// A step that posts its document to this handler.
Service handler_service(HandlerSettings settings);

}  // namespace covey::runtime
