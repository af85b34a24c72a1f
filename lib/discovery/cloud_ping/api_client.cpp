#include "cloud_ping/api_client.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/secrets.h"
#include "config/text.h"
#include "covey/error.h"

namespace covey {
namespace {

constexpr std::size_t max_answer_mib = 32;
constexpr std::size_t max_reason_bytes = 300;

std::size_t collect_answer(char* data, std::size_t, std::size_t size, void* target) {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + size > max_answer_mib << 20) return 0;
  try {
    body.append(data, size);
    return size;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

[[noreturn]] void throw_unanswered(const std::string& server, CURLcode code, const char* detail) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
      throw ConfigError(fmt::format("the certificate of {} is not trusted: {}", server, detail));
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
      throw ConfigError(fmt::format("cannot set up TLS for {}: {}", server, detail));
    case CURLE_WRITE_ERROR:
      throw Error(fmt::format("{} answered with more than {} MiB", server, max_answer_mib));
    default:
      throw Error(fmt::format("cannot reach {}: {}", server, curl_easy_strerror(code)));
  }
}

}  // namespace

void ApiClient::open() {
  curl_ = url::open_curl(server_.ca_file);
  if (!curl_) throw Error("libcurl cannot start");
  const auto in_ms = [](Duration time) -> long { return time / std::chrono::milliseconds(1); };
  curl_easy_setopt(curl_.get(), CURLOPT_CONNECTTIMEOUT_MS, in_ms(server_.connect_timeout));
  curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT_MS, in_ms(server_.answer_timeout));
  curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, &collect_answer);
  for (const auto& [option, value] : server_.login) {
    if (!value.empty()) curl_easy_setopt(curl_.get(), option, value.c_str());
  }
}

ApiAnswer ApiClient::request(const char* method, const std::string& address,
                             const std::vector<std::string>& headers) {
  url::CurlHeaders lines;
  for (const std::string& line : headers) {
    if (!url::append(lines, line)) throw std::bad_alloc();
  }
  if (!curl_) open();
  ApiAnswer answer;
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl_.get(), CURLOPT_CUSTOMREQUEST, method);
  curl_easy_setopt(curl_.get(), CURLOPT_URL, address.c_str());
  curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, lines.get());
  curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &answer.body);
  curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl_.get());
  curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, nullptr);
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  if (code != CURLE_OK || !answer.succeeded()) curl_.reset();
  if (code != CURLE_OK) throw_unanswered(server_.name, code, detail.data());
  return answer;
}

void ApiClient::fail(long status, std::string reason, const std::vector<std::string>& secrets,
                     std::string_view remedy) const {
  for (const std::string& secret : secrets) mask_secret(reason, secret);
  reason.resize(std::min(reason.size(), max_reason_bytes));
  std::ranges::replace_if(reason, [](unsigned char c) { return c < ' ' || c > '~'; }, ' ');
  std::string text = fmt::format("{} answered {}", server_.name, status);
  if (!reason.empty()) text += fmt::format(" ({})", reason);
  // 410 means that a listing took too long between its pages.
  constexpr std::array passing{408, 409, 410, 429};
  if (status >= 500 || std::ranges::count(passing, status) > 0) throw Error(text);
  throw ConfigError(fmt::format("{}; {}", text, remedy));
}

std::string header_credential(std::string_view text, std::string_view source) {
  text = config::trim(text);
  if (std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw ConfigError(fmt::format("{} must be one word of printable ASCII", source));
  }
  return std::string(text);
}

}  // namespace covey
