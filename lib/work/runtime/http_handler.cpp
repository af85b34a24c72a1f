#include "runtime/http_handler.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/secrets.h"
#include "config/text.h"
#include "runtime/command.h"
#include "runtime/environment_fault.h"
#include "store/store.h"
#include "url/curl_handle.h"
#include "url/url.h"

namespace covey::runtime {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kept_answer_bytes = 16 << 10;
/// Escaping may triple this, and many servers take only 8 KB of headers.
constexpr std::size_t most_error_header_bytes = 1000;
/// Masking a shorter part of a URL, such as `v1` or `true`, would only garble an error page.
constexpr std::size_t shortest_url_secret = 6;
constexpr int handler_stop_check_ms = 50;
constexpr Duration longest_connect = std::chrono::seconds(5);
constexpr Duration longest_retry_after = std::chrono::minutes(10);
/// A request fails if the server closes its idle connection at that moment. No common server does
/// so as early as this.
constexpr Duration longest_idle = std::chrono::seconds(1);

/// One request, and what has come of it.
struct HandlerExchange {
  const HandlerCall& call;
  CURL* curl = nullptr;
  bool sent = false;  ///< The handler may have received the request.
  bool over_limit = false;
  std::string cause;  ///< Why there is no whole answer. Empty if there is one.
  long status = 0;
  Duration retry_after{};
  std::string body;

  bool succeeds() const { return status / 100 == 2; }

  /// When a reused connection closes without an answer, libcurl connects again and repeats the
  /// request. The handler may have acted on the first, so this stops the second.
  static int before_request(void* self, char*, char*, int, int) {
    const bool again = std::exchange(static_cast<HandlerExchange*>(self)->sent, true);
    return again ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
  }

  static std::size_t receive(char* data, std::size_t, std::size_t size, void* self) {
    auto& exchange = *static_cast<HandlerExchange*>(self);
    curl_easy_getinfo(exchange.curl, CURLINFO_RESPONSE_CODE, &exchange.status);
    const std::size_t limit = exchange.succeeds() ? exchange.call.answer_limit : kept_answer_bytes;
    const std::size_t room = limit - exchange.body.size();
    exchange.over_limit = size > room;
    try {
      exchange.body.append(data, std::min(size, room));
    } catch (const std::bad_alloc&) {
      return 0;
    }
    return exchange.over_limit ? 0 : size;
  }
};

url::CurlHeaders request_headers(const HandlerSettings& settings, const HandlerCall& call) {
  url::CurlHeaders list;
  const auto add = [&](const std::string& line) {
    if (!url::append(list, line)) throw EnvironmentFault("out of memory");
  };
  // To libcurl, `NAME:` means no such header and `NAME;` means an empty one.
  add("Expect:");
  add("Content-Type: " + settings.content_type);
  if (!settings.authorization.empty()) add("Authorization: " + settings.authorization);
  const std::string digest = store::digest_of(call.identity);
  const std::span bytes(reinterpret_cast<const unsigned char*>(digest.data()), 16);
  add(fmt::format("Idempotency-Key: {:02x}", fmt::join(bytes, "")));
  for (const auto& [name, value] : call.headers)
    add(fmt::format("Covey-{}{}", name, value.empty() ? ";" : ": " + url::escape(value, "/:@")));
  return list;
}

/// One connection to a handler, for one thread at a time.
class HandlerSession {
 public:
  explicit HandlerSession(const HandlerSettings& settings)
      : curl_(url::open_curl(settings.ca_file)) {
    if (curl_) multi_.reset(curl_multi_init());
    if (!multi_) throw EnvironmentFault("libcurl cannot start");
    set(CURLOPT_URL, settings.url.c_str());
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    // With any value, libcurl decodes an answer that is compressed all the same.
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_PREREQFUNCTION, &HandlerExchange::before_request);
    set(CURLOPT_WRITEFUNCTION, &HandlerExchange::receive);
  }

  bool stale() const { return socket_ == CURL_SOCKET_BAD || Clock::now() > used_ + longest_idle; }

  /// Whether the server has closed the connection. libcurl's own check misses that under TLS.
  bool closed() const {
    pollfd connection{socket_, POLLIN};
    return ::poll(&connection, 1, 0) != 0;
  }

  void perform(HandlerExchange& exchange, const url::CurlHeaders& headers) {
    const HandlerCall& call = exchange.call;
    // The connection must be given up before the deadline, or the outage would count as a timeout.
    const Duration to_connect = std::min(longest_connect, (call.deadline - Clock::now()) / 2);
    set(CURLOPT_CONNECTTIMEOUT_MS, std::max<long>(to_connect / milliseconds(1), 1));
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
    // Given a null pointer, libcurl would read the body from standard input.
    set(CURLOPT_POSTFIELDS, call.body.empty() ? "" : call.body.data());
    set(CURLOPT_PREREQDATA, &exchange);
    set(CURLOPT_WRITEDATA, &exchange);
    exchange.curl = curl_.get();
    error_.front() = '\0';

    curl_multi_add_handle(multi_.get(), curl_.get());
    exchange.cause = await(exchange);
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &exchange.status);
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    exchange.retry_after = std::chrono::seconds(
        std::clamp<curl_off_t>(seconds, 0, longest_retry_after / std::chrono::seconds(1)));
    if (call.attributes != nullptr) *call.attributes = fields_named("Covey-Attribute");
    socket_ = CURL_SOCKET_BAD;
    if (exchange.cause.empty()) curl_easy_getinfo(curl_.get(), CURLINFO_ACTIVESOCKET, &socket_);
    curl_multi_remove_handle(multi_.get(), curl_.get());
    used_ = Clock::now();
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  /// The values of the answer's fields of this name, a line for each.
  std::string fields_named(const char* name) {
    std::string lines;
    curl_header* field = nullptr;
    for (std::size_t i = 0;
         curl_easy_header(curl_.get(), name, i, CURLH_HEADER, -1, &field) == CURLHE_OK; ++i)
      lines.append(field->value) += '\n';
    return lines;
  }

  /// Returns why the transfer did not end well, or an empty text.
  std::string await(HandlerExchange& exchange) {
    const HandlerCall& call = exchange.call;
    for (int running = 0;;) {
      const CURLMcode state = curl_multi_perform(multi_.get(), &running);
      if (state != CURLM_OK) return curl_multi_strerror(state);
      if (running == 0) break;
      if (call.stop != nullptr && call.stop->load()) return "the call was cancelled";
      if (Clock::now() >= call.deadline) return "the call timed out";
      const auto left = (call.deadline - Clock::now()) / milliseconds(1) + 1;
      const int wait = static_cast<int>(std::clamp<std::int64_t>(left, 0, handler_stop_check_ms));
      curl_multi_poll(multi_.get(), nullptr, 0, wait, nullptr);
    }
    int queued = 0;
    const CURLMsg* done = curl_multi_info_read(multi_.get(), &queued);
    return explain(done != nullptr ? done->data.result : CURLE_FAILED_INIT, exchange.sent);
  }

  std::string explain(CURLcode code, bool sent) const {
    if (code == CURLE_OK) return {};
    // libcurl's own text for this has a time in it, so that each try would be logged as news.
    if (code == CURLE_COULDNT_CONNECT && !sent) return "nothing accepts connections there";
    if (code == CURLE_OPERATION_TIMEDOUT && !sent) return "connecting to it timed out";
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_ABORTED_BY_CALLBACK ||
        code == CURLE_GOT_NOTHING)
      return "it closed the connection";
    return error_.front() != '\0' ? error_.data() : curl_easy_strerror(code);
  }

  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{nullptr, curl_multi_cleanup};
  url::CurlHandle curl_;
  curl_socket_t socket_ = CURL_SOCKET_BAD;
  TimePoint used_;
};

/// An error page may repeat the request's headers and URL, and it is kept in the store.
std::string without_credentials(std::string text, const HandlerSettings& settings) {
  const std::string_view authorization = settings.authorization;
  mask_secret(text, authorization.substr(authorization.rfind(' ') + 1));
  if (settings.name == settings.url) return text;
  // The name shows the URL up to its first secret.
  std::string_view hidden = settings.url;
  hidden.remove_prefix(std::ranges::mismatch(hidden, settings.name).in1 - hidden.begin());
  mask_secret(text, hidden);
  // A page may show the path without the query, or escape the marks between their parts.
  while (!hidden.empty()) {
    const std::string_view part = hidden.substr(0, hidden.find_first_of("/?&="));
    if (part.size() >= shortest_url_secret) mask_secret(text, part);
    hidden.remove_prefix(std::min(part.size() + 1, hidden.size()));
  }
  return text;
}

bool is_any_status(long status, std::initializer_list<long> statuses) {
  return std::ranges::count(statuses, status) > 0;
}

[[noreturn]] void throw_for_status(const HandlerSettings& settings, HandlerExchange& exchange) {
  const long status = exchange.status;
  const std::string answered = fmt::format("{} answered {}", settings.name, status);
  // A 403 may concern one record, which would then hold up all others for ever.
  if (is_any_status(status, {401, 407}))
    throw HandlerDown(answered + ", so its authorization key is wrong or missing", {});

  std::string body = without_credentials(std::move(exchange.body), settings);
  const std::string_view text = config::trim(body);
  const std::string hint = status / 100 == 3
                               ? "redirects are not followed"
                               : std::string(text.substr(0, text.find_first_of("\r\n")), 0, 300);
  const std::string what = hint.empty() ? answered : fmt::format("{}: {}", answered, hint);
  if (status >= 500 || is_any_status(status, {403, 404, 408, 409, 423, 425}))
    throw CommandFailure(what, std::move(body));
  throw FinalFailure(what, std::move(body));
}

}  // namespace

/// The idle sessions of one handler. There are never more than calls have run at once.
class HttpHandler::Sessions {
 public:
  Sessions() {
    const std::lock_guard lock(all().mutex);
    all().members.insert(this);
  }
  ~Sessions() {
    const std::lock_guard lock(all().mutex);
    all().members.erase(this);
  }
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;

  static void close_stale() {
    const std::lock_guard lock(all().mutex);
    for (Sessions* one : all().members) {
      const std::lock_guard one_lock(one->mutex_);
      std::erase_if(one->idle_, [](const auto& session) { return session->stale(); });
    }
  }

  std::unique_ptr<HandlerSession> take(const HandlerSettings& settings) {
    {
      const std::lock_guard lock(mutex_);
      while (!idle_.empty()) {
        std::unique_ptr<HandlerSession> session = std::move(idle_.back());
        idle_.pop_back();
        if (!session->stale() && !session->closed()) return session;
      }
    }
    return std::make_unique<HandlerSession>(settings);
  }

  void give_back(std::unique_ptr<HandlerSession> session) {
    if (session->stale()) return;
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(session));
  }

 private:
  struct All {
    std::mutex mutex;
    std::set<Sessions*> members;
  };

  /// This is never destroyed, since a handler may belong to an object with static lifetime.
  static All& all() {
    static auto& all = *new All;
    return all;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<HandlerSession>> idle_;
};

HttpHandler::HttpHandler(HandlerSettings settings)
    : settings_(std::move(settings)), sessions_(std::make_unique<Sessions>()) {}

HttpHandler::~HttpHandler() = default;

void HttpHandler::close_idle() {
  Sessions::close_stale();
}

/// The message names neither the answer's body nor each call, or it would be logged at every try.
void HttpHandler::throw_busy(const HandlerCall& call, long status, Duration retry_after) {
  const std::lock_guard lock(mutex_);
  if (first_put_off_.empty()) first_put_off_ = call.subject;
  throw HandlerBusy(fmt::format("{} answered {}, first for {}, so it is busy or down",
                                settings_.name, status, first_put_off_),
                    retry_after);
}

std::optional<std::string> HttpHandler::post(const HandlerCall& call) {
  const url::CurlHeaders headers = request_headers(settings_, call);
  HandlerExchange exchange{call};
  std::unique_ptr<HandlerSession> session = sessions_->take(settings_);
  session->perform(exchange, headers);
  sessions_->give_back(std::move(session));

  const bool cancelled = call.stop != nullptr && call.stop->load();
  if (!exchange.sent && !cancelled)
    throw HandlerDown(fmt::format("{} cannot be reached: {}", settings_.name, exchange.cause), {});
  // A refusal counts even if the server then hangs up, as it may before it has read a long request.
  if (is_any_status(exchange.status, {429, 503}))
    throw_busy(call, exchange.status, exchange.retry_after);
  if (exchange.succeeds()) {
    const std::lock_guard lock(mutex_);
    first_put_off_.clear();
  }
  if (exchange.status >= 300) throw_for_status(settings_, exchange);
  if (exchange.over_limit) {
    throw CommandFailure(
        fmt::format("{} answered with more than {} bytes", settings_.name, call.answer_limit), {});
  }
  if (!exchange.cause.empty() || !exchange.succeeds()) {
    throw CommandFailure(fmt::format("{} gave no whole answer, and may have done the work: {}",
                                     settings_.name, exchange.cause),
                         {});
  }
  if (exchange.status == 204) return std::nullopt;
  return std::move(exchange.body);
}

Service handler_service(HandlerSettings settings) {
  return [handler = std::make_shared<HttpHandler>(std::move(settings))](const StepContext& step) {
    // Ids alone would repeat in another cluster that calls the same handler, or in a new store.
    // After a restart of the instance, the same step may be given another document.
    HandlerCall call{{{"Node", std::string(step.node)},
                      {"Instance", std::to_string(step.instance)},
                      {"Attempt", std::to_string(step.attempt)},
                      {"Process", std::string(step.process)},
                      {"Step", std::string(step.step)}},
                     fmt::format("step {} {} {} {:?} {:?} {}", step.instance,
                                 step.submitted.time_since_epoch().count(), step.position,
                                 step.process, step.step, store::digest_of(step.document.view())),
                     fmt::format("instance {}", step.instance),
                     step.document.view(),
                     store::max_document_bytes,
                     step.deadline,
                     step.stop};
    if (step.visit != 0) call.identity += fmt::format(" {}", step.visit);
    if (!step.error.empty()) call.headers["Error"] = step.error.substr(0, most_error_header_bytes);
    std::string attributes;
    call.attributes = &attributes;
    std::optional<std::string> answer = handler->post(call);
    set_attributes(step, attributes);
    return answer ? Bytes(std::move(*answer)) : step.document;
  };
}

}  // namespace covey::runtime
