#include "http/server/message.h"

#include <fmt/core.h>

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/fields.hpp>
#include <boost/version.hpp>

#include "config/text.h"

static_assert(BOOST_VERSION >= 108100, "Covey needs Boost 1.81 or later");

namespace covey::http {
namespace {

namespace beast = boost::beast;

constexpr std::size_t max_line_bytes = std::size_t{8} << 10;
constexpr std::size_t max_head_bytes = std::size_t{32} << 10;
constexpr std::size_t max_fields = 100;

[[noreturn]] void refuse_long_target() {
  throw Refusal(414, fmt::format("the path and query are over {} bytes", max_line_bytes));
}

}  // namespace

class RequestParser::Beast final : public beast::http::basic_parser<true> {
 public:
  Beast() {
    header_limit(max_head_bytes);
    body_limit(boost::none);  // The limit depends on the route, so the caller applies it.
  }

  /// Returns how many bytes it has used, which is none if it needs more.
  std::size_t feed(std::string_view input) {
    beast::error_code error;
    const std::size_t used = put(boost::asio::const_buffer(input.data(), input.size()), error);
    if (!error || error == beast::http::error::need_more) return used;
    if (error == beast::http::error::header_limit) refuse_long_head(input);
    throw Refusal(400, "the request is malformed: " + error.message());
  }

  [[noreturn]] void refuse_long_head(std::string_view input) const {
    if (head.method.empty() && input.find('\n') > max_line_bytes) refuse_long_target();
    throw Refusal(431, fmt::format("the headers are over {} bytes", max_head_bytes));
  }

  RequestHead head;
  std::size_t head_bytes = 0;
  std::string* body = nullptr;

 private:
  using Text = beast::string_view;
  using Code = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Code&) override {
    if (target.size() > max_line_bytes) refuse_long_target();
    head.method.assign(method.data(), method.size());
    head.target.assign(target.data(), target.size());
    head.is_http_1_0 = version == 10;
  }

  void on_field_impl(beast::http::field, Text name, Text value, Code&) override {
    if (is_header_done()) return;  // A trailer must not change a head that has been admitted.
    if (name.size() + value.size() > max_line_bytes) {
      throw Refusal(431, fmt::format("a header is over {} bytes", max_line_bytes));
    }
    if (head.fields.size() == max_fields) {
      throw Refusal(431, fmt::format("there are more than {} headers", max_fields));
    }
    head.fields.emplace(config::lower({name.data(), name.size()}),
                        std::string(value.data(), value.size()));
  }

  void on_header_impl(Code&) override {
    if (const auto length = content_length()) head.content_length = *length;
    // Beast takes any other transfer coding for a request without a body, or leaves it undecoded.
    const auto coding = head.field("transfer-encoding");
    if (coding && config::lower(*coding) != "chunked") {
      throw Refusal(400, "the only Transfer-Encoding is chunked");
    }
  }

  std::size_t on_body_impl(Text piece, Code&) override {
    body->append(piece.data(), piece.size());
    return piece.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, Text piece, Code& error) override {
    return on_body_impl(piece, error);
  }

  void on_response_impl(int, Text, int, Code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}
};

std::optional<std::string> RequestHead::field(const std::string& name) const {
  if (fields.count(name) > 1) throw Refusal(400, "the header " + name + " is given more than once");
  const auto found = fields.find(name);
  return found == fields.end() ? std::nullopt : std::optional(found->second);
}

RequestParser::RequestParser() : beast_(std::make_unique<Beast>()) {}

RequestParser::~RequestParser() = default;

bool RequestParser::read_head(std::string& input) {
  const std::size_t used = beast_->feed(input);
  input.erase(0, used);
  // Beast's own limit counts only what it has not used yet.
  beast_->head_bytes += used;
  const bool done = beast_->is_header_done();
  if (beast_->head_bytes + (done ? 0 : input.size()) > max_head_bytes) {
    beast_->refuse_long_head(input);
  }
  return done;
}

bool RequestParser::read_body(std::string& input, std::string& body) {
  beast_->body = &body;
  std::string_view rest = input;
  while (!beast_->is_done() && !rest.empty()) {
    const std::size_t used = beast_->feed(rest);
    if (used == 0) break;
    rest.remove_prefix(used);
  }
  input.erase(0, input.size() - rest.size());
  // Beast has no limit on the line before a chunk, or on the trailers.
  if (!beast_->is_done() && input.size() > max_line_bytes) {
    throw Refusal(
        400, fmt::format("a chunk's header or the trailers are over {} bytes", max_line_bytes));
  }
  return beast_->is_done();
}

const RequestHead& RequestParser::head() const {
  return beast_->head;
}

bool RequestParser::has_begun() const {
  return beast_->got_some();
}

std::string response_head(const Response& response) {
  beast::http::fields fields;
  fields.set("Content-Type", response.type);
  fields.set("Content-Length", std::to_string(response.body.size()));
  // Each connection carries one request, so the unread rest of a refused body is never taken for
  // another request.
  fields.set("Connection", "close");
  fields.set("Cache-Control", "no-store");
  fields.set("Content-Security-Policy",
             "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
  fields.set("Referrer-Policy", "same-origin");
  fields.set("X-Content-Type-Options", "nosniff");
  if (response.status == 401) fields.set("WWW-Authenticate", "Bearer");
  if (!response.allow.empty()) fields.set("Allow", response.allow);
  if (response.status == 503) fields.set("Retry-After", "1");
  const beast::http::fields::writer writer(fields, 11, static_cast<unsigned>(response.status));
  return beast::buffers_to_string(writer.get());
}

}  // namespace covey::http
