#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

// What all of Covey's uses of libcurl have in common.
namespace covey::url {

struct CurlDeleter {
  void operator()(CURL* handle) const { curl_easy_cleanup(handle); }
  void operator()(curl_slist* list) const { curl_slist_free_all(list); }
};

using CurlHandle = std::unique_ptr<CURL, CurlDeleter>;
using CurlHeaders = std::unique_ptr<curl_slist, CurlDeleter>;

/// A handle that trusts only `ca_file`, or the system's authorities if that is empty, and follows
/// no redirect. Null if libcurl cannot start.
inline CurlHandle open_curl(const std::string& ca_file) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CurlHandle handle(started == CURLE_OK ? curl_easy_init() : nullptr);
  if (!handle) return handle;
  curl_easy_setopt(handle.get(), CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  // A proxy that the environment names for other programs must not get documents or credentials.
  curl_easy_setopt(handle.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(handle.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle.get(), CURLOPT_USERAGENT, "covey");
  if (ca_file.empty()) return handle;
  curl_easy_setopt(handle.get(), CURLOPT_CAINFO, ca_file.c_str());
  curl_easy_setopt(handle.get(), CURLOPT_CAPATH, nullptr);
  return handle;
}

/// False if there is no memory for the line.
[[nodiscard]] inline bool append(CurlHeaders& headers, const std::string& line) {
  curl_slist* const longer = curl_slist_append(headers.get(), line.c_str());
  if (!headers) headers.reset(longer);
  return longer != nullptr;
}

}  // namespace covey::url
