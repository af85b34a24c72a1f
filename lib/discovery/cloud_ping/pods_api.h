#pragma once

#include <string>
#include <vector>

#include "cloud_ping/api_client.h"
#include "covey/attributes.h"
#include "covey/endpoint.h"

namespace covey {

/// One address of a pod that has not ended.
struct PodAddress {
  Endpoint host;  ///< Its port is 0.
  bool ready = false;
};

/// Lists pods through Kubernetes' API, as KUBE_PING's attributes say.
class PodsApi {
 public:
  /// Does no I/O. Throws `ConfigError` unless the attributes name a server.
  explicit PodsApi(const Attributes& attributes);

  /// Blocks. Throws as `ApiClient` does.
  std::vector<PodAddress> list();
  /// Which pods `list` has asked for, as in "namespace shop with the labels app=cart".
  std::string selection() const;
  /// Reads the token anew, since the kubelet replaces it before it expires. Empty if none is sent.
  std::string token() const;

 private:
  std::string own_namespace() const;
  /// Adds one page to `found`, and returns the next page's token, which is empty after the last.
  std::string read_page(const std::string& page, std::vector<PodAddress>& found);

  std::string server_;
  std::string namespace_;
  std::string labels_;
  std::string token_file_;
  bool sends_token_;
  ApiClient client_;
};

}  // namespace covey
