#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cloud_ping/api_client.h"
#include "covey/attributes.h"

namespace covey {

struct S3Credentials {
  std::string access_key;
  std::string secret_key;
  std::string session_token;  ///< Only temporary keys have one.
};

/// The URL of the bucket that S3_PING's attributes name, without a closing `/`. Throws
/// `ConfigError` if they name none.
std::string bucket_url(const Attributes& attributes);

/// The objects of one bucket. The calls block, and throw as `ApiClient` does.
class S3Bucket {
 public:
  S3Bucket(const Attributes& attributes, S3Credentials credentials);

  /// Calls `take` with the rest of each key that begins with `prefix`.
  void list(const std::string& prefix, const std::function<void(std::string)>& take);
  void put_empty(const std::string& key);
  void remove(const std::string& key);

 private:
  /// Returns the answer's body. `target` is the escaped path and query after the bucket's URL.
  std::string request(const char* method, const std::string& target,
                      std::vector<std::string> headers = {});

  std::string url_;
  S3Credentials credentials_;
  bool grants_owner_;
  ApiClient client_;
};

}  // namespace covey
