#include "cloud_ping/pods_api.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/small_file.h"
#include "config/text.h"
#include "covey/error.h"
#include "url/url.h"

namespace covey {
namespace {

using Json = nlohmann::json;

constexpr int pods_per_page = 200;
constexpr int max_pod_pages = 100;

bool uses_tls(const Attributes& attributes) {
  return attributes.text("masterProtocol") == "https";
}

std::string api_server_url(const Attributes& attributes) {
  std::string host = attributes.text("masterHost");
  if (host.empty()) {
    throw ConfigError(
        "KUBE_PING needs masterHost: KUBERNETES_SERVICE_HOST is not set, so this is no pod");
  }
  if (host.find(':') != host.npos && Endpoint::parse(host, 0)) host = "[" + host + "]";
  std::string text = fmt::format("{}://{}:{}", attributes.text("masterProtocol"), host,
                                 attributes.integer("masterPort"));
  const auto parts = url::parse(text);
  if (!parts || parts->login || !parts->port || host.find_first_of("/?#") != host.npos) {
    throw ConfigError("KUBE_PING.masterHost must be a name or an address, with no scheme or port");
  }
  return text;
}

ApiServer api_server(const std::string& address, const Attributes& attributes) {
  return {"Kubernetes at " + address,
          attributes.text("caCertFile"),
          attributes.duration("connectTimeout"),
          attributes.duration("readTimeout"),
          {{CURLOPT_SSLCERT, attributes.text("clientCertFile")},
           {CURLOPT_SSLKEY, attributes.text("clientKeyFile")},
           {CURLOPT_KEYPASSWD, attributes.text("clientKeyPassword")}}};
}

/// Null unless `value` is an object with that field.
const Json& field(const Json& value, const char* name) {
  static const Json absent;
  const auto found = value.find(name);
  return found == value.end() ? absent : *found;
}

std::string text_field(const Json& value, const char* name) {
  const Json& text = field(value, name);
  return text.is_string() ? text.get<std::string>() : std::string();
}

void add_addresses(const Json& status, std::vector<PodAddress>& found) {
  // A pod that has ended still shows its address, which another pod may have by now.
  const std::string phase = text_field(status, "phase");
  if (phase == "Succeeded" || phase == "Failed") return;
  bool ready = false;
  for (const Json& condition : field(status, "conditions")) {
    ready |= text_field(condition, "type") == "Ready" && text_field(condition, "status") == "True";
  }
  const auto add = [&](const std::string& address) {
    if (const auto host = Endpoint::parse(address, 0)) found.push_back({*host, ready});
  };
  // podIPs has an address for each IP version, of which podIP is the first.
  if (field(status, "podIPs").empty()) add(text_field(status, "podIP"));
  for (const Json& address : field(status, "podIPs")) add(text_field(address, "ip"));
}

const char* kubernetes_remedy(long status) {
  if (status == 401) return "check saTokenFile or clientCertFile";
  if (status == 403) return "bind the service account to a role that may list pods there";
  return "check masterProtocol, masterHost, masterPort, namespace and labels";
}

}  // namespace

PodsApi::PodsApi(const Attributes& attributes)
    : server_(api_server_url(attributes)),
      namespace_(config::trim(attributes.text("namespace"))),
      labels_(config::trim(attributes.text("labels"))),
      token_file_(attributes.text("saTokenFile")),
      // The pod's own token is never sent in clear unasked.
      sends_token_(attributes.written("saTokenFile") ||
                   (uses_tls(attributes) && !attributes.written("clientCertFile"))),
      client_(api_server(server_, attributes)) {}

std::vector<PodAddress> PodsApi::list() {
  if (namespace_.empty()) namespace_ = own_namespace();
  std::vector<PodAddress> found;
  std::string page;
  for (int count = 0; count < max_pod_pages; ++count) {
    page = read_page(page, found);
    if (page.empty()) return found;
  }
  throw ConfigError(fmt::format("there are over {} pods in {}; narrow them down with labels",
                                pods_per_page * max_pod_pages, selection()));
}

std::string PodsApi::selection() const {
  return fmt::format("namespace {}{}{}", namespace_, labels_.empty() ? "" : " with the labels ",
                     labels_);
}

std::string PodsApi::token() const {
  if (!sends_token_) return {};
  return header_credential(read_small_file(token_file_, "saTokenFile"), "the token in saTokenFile");
}

std::string PodsApi::own_namespace() const {
  const auto file = std::filesystem::path(token_file_).replace_filename("namespace");
  if (std::error_code absent; !exists(file, absent)) return "default";
  return std::string(config::trim(read_small_file(file, "namespace")));
}

std::string PodsApi::read_page(const std::string& page, std::vector<PodAddress>& found) {
  std::string address = fmt::format("{}/api/v1/namespaces/{}/pods?limit={}", server_,
                                    url::escape(namespace_, ""), pods_per_page);
  if (!labels_.empty()) address += "&labelSelector=" + url::escape(labels_, "");
  if (!page.empty()) address += "&continue=" + url::escape(page, "");
  const std::string secret = token();
  std::vector<std::string> headers{"Accept: application/json"};
  if (!secret.empty()) headers.push_back("Authorization: Bearer " + secret);

  const ApiAnswer answer = client_.request("GET", address, headers);
  const Json body = Json::parse(answer.body, nullptr, false);
  if (!answer.succeeded()) {
    client_.fail(answer.status, text_field(body, "message"), {secret},
                 kubernetes_remedy(answer.status));
  }
  if (!field(body, "items").is_array()) throw Error(client_.name() + " gave no list of pods");
  for (const Json& pod : field(body, "items")) add_addresses(field(pod, "status"), found);
  return text_field(field(body, "metadata"), "continue");
}

}  // namespace covey
