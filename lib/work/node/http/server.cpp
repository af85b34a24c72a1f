#include "http/server.h"

#include <fmt/core.h>
#include <httplib.h>

#include <future>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/connections.h"
#include "http/guard.h"

namespace covey::http {
namespace {

constexpr std::size_t server_threads = 64;
constexpr std::time_t silence_seconds = 10;
constexpr std::chrono::seconds closing_grace(3);
/// A refused body of up to this size is still read, so that its sender gets to see the refusal.
constexpr std::size_t small_body_bytes = std::size_t{16} << 20;

/// Lets only four requests at a time hold a body over `small_body_bytes`, which bounds the memory
/// of all requests together. The others wait for up to a minute.
class LargeBodyLimiter {
 public:
  bool acquire() {
    std::unique_lock lock(mutex_);
    if (!freed_.wait_for(lock, std::chrono::minutes(1), [&] { return free_ > 0; })) return false;
    --free_;
    return true;
  }

  void release() {
    const std::lock_guard lock(mutex_);
    ++free_;
    freed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  int free_ = 4;
};

/// A thread pool that counts the open connections. It can, because the HTTP library gives it one
/// task for each connection.
class CountingPool : public httplib::ThreadPool {
 public:
  explicit CountingPool(OpenConnections& open) : ThreadPool(server_threads), open_(open) {}

  void enqueue(std::function<void()> serve) override {
    open_.opened();
    ThreadPool::enqueue([this, task = std::move(serve)] {
      task();
      open_.closed();
    });
  }

 private:
  OpenConnections& open_;
};

const httplib::Headers safety_headers = {
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"},
    {"Referrer-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
};

std::unique_ptr<httplib::Server> make_server(const node::AdminOptions& options) {
  if (!options.tls()) return std::make_unique<httplib::Server>();
  std::string fault = "OpenSSL cannot start";
  auto server = std::make_unique<httplib::SSLServer>([&](SSL_CTX& context) {
    SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION);
    // Without this, an encrypted key would make OpenSSL ask at the terminal.
    SSL_CTX_set_default_passwd_cb(&context, [](char*, int, int, void*) { return -1; });
    fault =
        "admin.tls.certificateFile: cannot read a PEM certificate from " + options.certificate_file;
    if (!SSL_CTX_use_certificate_chain_file(&context, options.certificate_file.c_str())) {
      return false;
    }
    fault = "admin.tls.keyFile: cannot read the certificate's unencrypted PEM key from " +
            options.key_file;
    return SSL_CTX_use_PrivateKey_file(&context, options.key_file.c_str(), SSL_FILETYPE_PEM) &&
           SSL_CTX_check_private_key(&context);
  });
  if (!server->is_valid()) throw ConfigError(fault);
  return server;
}

/// Returns the segment of the path that the pattern's `*` stands for, or nothing if the path does
/// not match.
std::optional<std::string> match_path(std::string_view pattern, std::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == path ? std::optional(std::string()) : std::nullopt;
  const std::string_view tail = pattern.substr(star + 1);
  if (path.size() < pattern.size() || !path.starts_with(pattern.substr(0, star)) ||
      !path.ends_with(tail)) {
    return std::nullopt;
  }
  const std::string_view subject = path.substr(star, path.size() - star - tail.size());
  if (subject.find('/') != subject.npos) return std::nullopt;
  return std::string(subject);
}

Caller caller_of(const httplib::Request& in) {
  Caller caller{{in.remote_addr, in.remote_port},      {in.local_addr, in.local_port},
                in.get_header_value("Host"),           std::nullopt,
                in.get_header_value("Sec-Fetch-Site"), in.get_header_value("Authorization")};
  if (in.has_header("Origin")) caller.origin = in.get_header_value("Origin");
  return caller;
}

/// Reads the query's parameters. The HTTP library's own result is not used, because it keeps only
/// what follows the last `=` of a value.
httplib::Params query_of(const httplib::Request& in) {
  httplib::Params query;
  const std::size_t mark = in.target.find('?');
  if (mark == std::string::npos) return query;
  for (const std::string& pair : config::split(in.target.substr(mark + 1), "&")) {
    const std::size_t sign = pair.find('=');
    const std::string value = sign == std::string::npos ? "" : pair.substr(sign + 1);
    query.emplace(httplib::detail::decode_url(pair.substr(0, sign), true),
                  httplib::detail::decode_url(value, true));
  }
  return query;
}

void check_parameters(const Route& route, const httplib::Params& query) {
  for (const auto& [name, value] : query) {
    if (std::ranges::find(route.parameters, name) != route.parameters.end()) continue;
    const std::string known = route.parameters.empty() ? "none" : config::join(route.parameters);
    throw ConfigError(
        fmt::format("unknown parameter '{}'; this takes {}", config::excerpt(name), known));
  }
}

/// A request's body, which is read only once the request has been admitted.
class Body {
 public:
  Body(const httplib::Request& in, const httplib::ContentReader* reader, LargeBodyLimiter& limiter)
      : reader_(reader),
        limiter_(limiter),
        length_(in.get_header_value<std::uint64_t>("Content-Length")),
        multipart_(in.is_multipart_form_data()),
        unread_(reader && !multipart_ && (length_ > 0 || in.has_header("Transfer-Encoding"))) {}

  ~Body() {
    if (has_permit_) limiter_.release();
  }
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  Bytes read(std::size_t limit) {
    if (multipart_) throw Refusal(415, "send the document itself as the body, not in a form");
    std::string bytes;
    bool over = length_ > limit;
    if (unread_ && !over) {
      unread_ = false;
      bytes.reserve(length_);
      const bool whole = (*reader_)([&](const char* data, std::size_t size) {
        over = bytes.size() + size > limit;
        if (over) return false;
        if (bytes.size() + size > small_body_bytes) acquire_permit();
        bytes.append(data, size);
        return true;
      });
      if (!whole && !over) throw Refusal(400, "the body broke off");
    }
    if (over) throw Refusal(413, fmt::format("the body is over the limit of {} bytes", limit));
    return Bytes(std::move(bytes));
  }

  void discard() {
    if (!std::exchange(unread_, false) || length_ > small_body_bytes) return;
    std::size_t seen = 0;
    (*reader_)([&](const char*, std::size_t size) { return (seen += size) <= small_body_bytes; });
  }

 private:
  void acquire_permit() {
    has_permit_ = has_permit_ || limiter_.acquire();
    if (!has_permit_) throw Refusal(503, "too many large documents are under way");
  }

  const httplib::ContentReader* reader_;
  LargeBodyLimiter& limiter_;
  std::uint64_t length_;
  bool multipart_;
  bool unread_;
  bool has_permit_ = false;
};

void write_response(const Response& response, httplib::Response& out) {
  out.status = response.status;
  if (response.status == 401) out.set_header("WWW-Authenticate", "Bearer");
  if (response.body.empty()) return out.set_header("Content-Type", response.type);
  // Sending through a content provider avoids a copy of the body, and the HTTP library's slow
  // compression.
  out.set_content_provider(
      response.body.size(), response.type,
      [body = response.body](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
        const Bytes piece = body.slice(offset, std::min<std::size_t>(length, 1 << 20));
        return sink.write(piece.data(), piece.size());
      });
}

Response error_response(int status, const std::exception& error) {
  return json_response(Json::object({{"error", error.what()}}), status);
}

}  // namespace

std::string url_of(const node::AdminOptions& options) {
  const bool v6 = options.host.find(':') != std::string::npos;
  return fmt::format("{}://{}:{}", options.tls() ? "https" : "http",
                     v6 ? "[" + options.host + "]" : options.host, options.port);
}

void check_tls_files(const node::AdminOptions& options) {
  make_server(options);
}

class Server::Listener {
 public:
  Listener(const node::AdminOptions& options, Routes routes, LogSink log)
      : guard_(options),
        routes_(std::move(routes)),
        log_(std::move(log)),
        port_(options.port),
        server_(make_server(options)) {
    configure();
    bind(options);
    serving_ = std::async(std::launch::async, [this] { server_->listen_after_bind(); });
    // The HTTP library ignores a request to stop until it is running, so this waits for that.
    while (!server_->is_running()) std::this_thread::yield();
  }

  ~Listener() {
    // The open requests get their time to finish first, because the HTTP library sends no more of
    // any answer once it is stopped.
    connections_.await_none(closing_grace);
    server_->stop();
    while (serving_.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
      hang_up_on_callers(port_);
    }
  }

 private:
  void configure() {
    server_->new_task_queue = [this] { return new CountingPool(connections_); };
    // Each connection carries only one request. So the unread rest of a refused body is never taken
    // for another request, and an idle client holds no thread.
    server_->set_keep_alive_max_count(1).set_keep_alive_timeout(2);
    server_->set_read_timeout(silence_seconds).set_write_timeout(silence_seconds);
    server_->set_tcp_nodelay(true).set_default_headers(safety_headers);
    server_->set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      // Range headers are ignored, because the HTTP library would apply them to any answer without
      // checking its bounds.
      const_cast<httplib::Request&>(in).ranges.clear();
      if (in.method == "POST") return httplib::Server::HandlerResponse::Unhandled;
      write_response(answer(in, nullptr), out);
      return httplib::Server::HandlerResponse::Handled;
    });
    server_->Post("[\\s\\S]*", [this](const httplib::Request& in, httplib::Response& out,
                                      const httplib::ContentReader& reader) {
      write_response(answer(in, &reader), out);
    });
  }

  void bind(const node::AdminOptions& options) {
    int descriptor = -1;
    // The library's default, SO_REUSEPORT, would let two nodes share one port unnoticed.
    server_->set_socket_options([&descriptor](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
      descriptor = socket;
    });
    if (!server_->bind_to_port(options.host, options.port)) {
      const auto cause = descriptor < 0 ? "unknown host" : std::generic_category().message(errno);
      throw Error(fmt::format("cannot listen at {}: {}; see admin.host and node.basePort",
                              url_of(options), cause));
    }
    server_->set_socket_options(nullptr);
    // The HTTP library's own backlog of 5 connections is too short for a burst of callers.
    ::listen(descriptor, SOMAXCONN);
  }

  Response answer(const httplib::Request& in, const httplib::ContentReader* reader) const {
    Body body(in, reader, limiter_);
    Response response;
    try {
      response = dispatch(in, body);
    } catch (const Refusal& refusal) {
      response = error_response(refusal.status, refusal);
    } catch (const ConfigError& error) {
      response = error_response(400, error);
    } catch (const Error& error) {
      response = error_response(503, error);
    } catch (const std::exception& error) {
      if (log_) log_(LogLevel::error, fmt::format("an HTTP request failed: {}", error.what()));
      response = error_response(500, error);
    }
    body.discard();
    return response;
  }

  Response dispatch(const httplib::Request& in, Body& body) const {
    const std::string method = in.method == "HEAD" ? "GET" : in.method;
    const Route* same_path = nullptr;
    for (const Route& route : routes_) {
      auto subject = match_path(route.path, in.path);
      if (!subject) continue;
      same_path = &route;
      if (route.method != method) continue;
      guard_.admit(caller_of(in), route.is_public);
      const httplib::Params query = query_of(in);
      if (!route.is_public) check_parameters(route, query);
      return route.handler({std::move(*subject), query, body.read(route.max_body_bytes)});
    }
    if (same_path)
      throw Refusal(405, fmt::format("this takes {}, not {}", same_path->method, in.method));
    throw Refusal(404, "there is nothing at " + config::excerpt(in.path));
  }

  const Guard guard_;
  const Routes routes_;
  const LogSink log_;
  const int port_;
  const std::unique_ptr<httplib::Server> server_;
  mutable LargeBodyLimiter limiter_;
  OpenConnections connections_;
  std::future<void> serving_;
};

Server::Server(const node::AdminOptions& options, Routes routes, LogSink log)
    : listener_(std::make_unique<Listener>(options, std::move(routes), std::move(log))) {}

Server::~Server() = default;

}  // namespace covey::http
