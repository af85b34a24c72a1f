#include "process/services/http_request.h"

#include <algorithm>
#include <array>

#include "process/fault.h"
#include "runtime/environment_fault.h"
#include "store/instance.h"
#include "url/curl_handle.h"

namespace covey::process::services {
namespace {

std::size_t receive(char* data, std::size_t, std::size_t size, void* to) {
  auto& text = *static_cast<std::string*>(to);
  if (text.size() + size > store::max_document_bytes) return 0;
  try {
    text.append(data, size);
    return size;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

int is_stopped(void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return stop != nullptr && static_cast<std::atomic<bool>*>(stop)->load() ? 1 : 0;
}

url::CurlHeaders header_list(const HttpRequest& request) {
  url::CurlHeaders list;
  std::vector<std::string> lines = request.headers;
  lines.emplace_back("Expect:");
  for (const std::string& line : lines) {
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != line.npos)
      throw Fault("a header cannot hold a line break");
    if (!url::append(list, line)) throw runtime::EnvironmentFault("out of memory");
  }
  return list;
}

void set_options(CURL* curl, const HttpRequest& request) {
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  set(CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_TIMEOUT_MS,
      std::max<long>((request.deadline - Clock::now()) / std::chrono::milliseconds(1), 1));
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &is_stopped);
  set(CURLOPT_XFERINFODATA, request.stop);
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_HEADERFUNCTION, &receive);
  if (!request.login.empty()) set(CURLOPT_USERPWD, request.login.c_str());
  if (!request.certificate_file.empty()) set(CURLOPT_SSLCERT, request.certificate_file.c_str());
  set(CURLOPT_COOKIEFILE, "");  // This turns cookies on, and reads no file.
  for (std::string_view rest = request.cookies; !rest.empty();) {
    const std::size_t end = rest.find('\n');
    set(CURLOPT_COOKIELIST, std::string(rest.substr(0, end)).c_str());
    rest.remove_prefix(end + 1);
  }
  if (!request.has_body) return;
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  // Given a null pointer, libcurl would read the body from standard input.
  set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
}

void describe(CURL* curl, HttpResponse& response) {
  const auto text = [&](CURLINFO info) {
    const char* value = nullptr;
    curl_easy_getinfo(curl, info, &value);
    return std::string(value != nullptr ? value : "");
  };
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  response.type = text(CURLINFO_CONTENT_TYPE);
  response.location = text(CURLINFO_REDIRECT_URL);
  curl_slist* first = nullptr;
  curl_easy_getinfo(curl, CURLINFO_COOKIELIST, &first);
  const url::CurlHeaders cookies(first);
  for (const curl_slist* each = first; each != nullptr; each = each->next)
    response.cookies.append(each->data).append("\n");
}

}  // namespace

HttpResponse perform(const HttpRequest& request) {
  const url::CurlHeaders headers = header_list(request);
  const url::CurlHandle curl = url::open_curl(request.ca_file);
  if (!curl) throw runtime::EnvironmentFault("libcurl cannot start");
  HttpResponse response;
  std::array<char, CURL_ERROR_SIZE> cause{};
  set_options(curl.get(), request);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &response.body);
  curl_easy_setopt(curl.get(), CURLOPT_HEADERDATA, &response.head);
  const CURLcode code = curl_easy_perform(curl.get());
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, nullptr);
  if (code == CURLE_WRITE_ERROR) throw Fault("the response is over the limit of a document");
  if (code != CURLE_OK) throw PassingFault(curl_easy_strerror(code), cause.data());
  describe(curl.get(), response);
  return response;
}

}  // namespace covey::process::services
