#include "client/transfer.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <exception>
#include <memory>

#include "client/node_client.h"
#include "url/curl_handle.h"

namespace covey::tool {
namespace {

constexpr long connect_seconds = 5;

/// Passes the answer on, and keeps an exception from unwinding through libcurl.
struct AnswerSink {
  int status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }

  static std::size_t write(char* data, std::size_t, std::size_t size, void* self) {
    auto& sink = *static_cast<AnswerSink*>(self);
    try {
      sink.receive(sink.status(), {data, size});
      return size;
    } catch (...) {
      sink.failure = std::current_exception();
      return 0;
    }
  }

  CURL* curl;
  const std::function<void(int, std::string_view)>& receive;
  std::exception_ptr failure;
};

std::string explain_failure(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
      return "nothing answers there; start a node, or name one with --node";
    case CURLE_OPERATION_TIMEDOUT:
      return "the connection fell silent";
    case CURLE_PARTIAL_FILE:
      return "the answer broke off";
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return "the connection broke (a node with TLS needs https://)";
    case CURLE_SSL_CONNECT_ERROR:
      return "the TLS handshake failed (a node without TLS needs http://)";
    case CURLE_PEER_FAILED_VERIFICATION:
      return "its certificate is not trusted, or is for another name; see --ca-file";
    case CURLE_SSL_CACERT_BADFILE:
      return "the certificates of --ca-file cannot be read";
    default:
      return curl_easy_strerror(code);
  }
}

url::CurlHeaders headers_of(const Transfer& transfer) {
  url::CurlHeaders headers;
  const auto add = [&](const std::string& line) {
    if (!url::append(headers, line)) throw std::bad_alloc();
  };
  if (!transfer.token.empty()) add("Authorization: Bearer " + transfer.token);
  if (transfer.body) add("Content-Type: " + transfer.type);
  return headers;
}

void set_transfer_options(CURL* curl, const Transfer& transfer) {
  curl_easy_setopt(curl, CURLOPT_URL, (transfer.node + transfer.target).c_str());
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(transfer.silence_seconds));
  if (!transfer.body) return;
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                   static_cast<curl_off_t>(transfer.body->size()));
  // Given a null pointer, libcurl would read the body from standard input.
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, transfer.body->empty() ? "" : transfer.body->data());
}

}  // namespace

int perform(const Transfer& transfer, const std::function<void(int, std::string_view)>& receive) {
  const url::CurlHeaders headers = headers_of(transfer);
  const url::CurlHandle curl = url::open_curl(transfer.ca_file);
  if (!curl) throw Error("libcurl cannot start");
  AnswerSink sink{curl.get(), receive};
  set_transfer_options(curl.get(), transfer);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, &AnswerSink::write);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &sink);

  const CURLcode code = curl_easy_perform(curl.get());
  if (sink.failure) std::rethrow_exception(sink.failure);
  if (code == CURLE_OK) return sink.status();
  const std::string text =
      fmt::format("no answer from {}: {}", transfer.node, explain_failure(code));
  if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST) throw NodeAbsent(text);
  throw NodeUnavailable(text);
}

}  // namespace covey::tool
