#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "base/small_file.h"
#include "cloud_ping/pods_api.h"
#include "cloud_ping/start_checks.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "stack/stack_environment.h"

namespace covey {
namespace {

constexpr std::size_t max_pod_endpoints = 16384;

class PodDirectory final : public Directory {
 public:
  PodDirectory(const Attributes& attributes, int port)
      : api_(attributes),
        first_port_(port),
        last_port_(std::min<int>(port + attributes.integer("port_range"), UINT16_MAX)),
        asks_unready_(attributes.boolean("useNotReadyAddresses")) {}

  /// Kubernetes keeps the list, so this only checks that the member is on it. Otherwise a wrong
  /// namespace or label would leave each member in a group of its own.
  void add(const Endpoint& member) override {
    if (seen_self_) return;
    fetched_.reset();
    fetched_ = api_.list();
    seen_self_ = std::ranges::count(*fetched_, member.with_port(0), &PodAddress::host) > 0;
    if (seen_self_) return;
    throw Error(fmt::format(
        "no pod in {} has this member's address {} yet; if that lasts, check namespace, labels and "
        "bind_addr",
        api_.selection(), member.host()));
  }

  std::vector<Endpoint> list() override {
    std::vector<PodAddress> pods = fetched_ ? *std::exchange(fetched_, {}) : api_.list();
    if (!asks_unready_) std::erase_if(pods, [](const PodAddress& pod) { return !pod.ready; });
    // The lowest ports come first, so that the limit on entries leaves out no pod.
    std::vector<Endpoint> members;
    for (int port = first_port_; port <= last_port_ && members.size() < max_pod_endpoints; ++port) {
      for (const PodAddress& pod : pods) members.push_back(pod.host.with_port(port));
    }
    return members;
  }

 private:
  PodsApi api_;
  int first_port_;
  int last_port_;
  bool asks_unready_;
  bool seen_self_ = false;
  /// What `add` has read, for the `list` that follows it.
  std::optional<std::vector<PodAddress>> fetched_;
};

int pod_port(const ResolvedStack& stack) {
  const auto port = static_cast<int>(stack.layers.front().attributes.integer("bind_port"));
  if (port != 0) return port;
  throw ConfigError("KUBE_PING asks each pod at the transport's bind_port, so set that");
}

std::unique_ptr<Protocol> create_kube_ping(Environment& environment, const Attributes& attributes) {
  const int port = pod_port(StackEnvironment::of(environment).resolved());
  return create_discovery(
      environment, std::make_unique<PodDirectory>(attributes, port),
      {.list_interval = attributes.duration("list_interval"), .needed_to_found = true});
}

void validate_kube_ping(const Attributes& attributes) {
  if (attributes.boolean("split_clusters_during_rolling_update")) {
    throw ConfigError(
        "split_clusters_during_rolling_update is not supported; put the release into the cluster's "
        "name, which keeps old and new pods apart");
  }
  if (attributes.written("clientKeyFile") && !attributes.written("clientCertFile")) {
    throw ConfigError("clientKeyFile needs clientCertFile");
  }
  if (attributes.written("clientCertFile") && attributes.text("masterProtocol") != "https") {
    throw ConfigError("clientCertFile needs masterProtocol=https");
  }
}

LayerType kube_ping_layer() {
  using enum AttributeType;
  const std::string account = "/var/run/secrets/kubernetes.io/serviceaccount/";
  return {"KUBE_PING",
          "Finds members by listing pods through Kubernetes' API",
          Rank::discovery,
          {{.name = "namespace", .help = "By default the pod's own; outside a pod, default"},
           {.name = "labels",
            .help = "A label selector, such as app=shop,tier=cache; without it, all pods"},
           {"port_range", integer, "1",
            "How many ports after the transport's bind_port are asked too", 0, 1000},
           {"useNotReadyAddresses", boolean, "true", "Ask pods that are not ready as well"},
           {.name = "masterProtocol",
            .default_value = "https",
            .help = "With http, a token is sent only if saTokenFile is written",
            .choices = {"https", "http"}},
           {.name = "masterHost", .help = "The API server. In a pod, the environment names it"},
           {"masterPort", integer, "443", "Its port", 1, UINT16_MAX},
           {"saTokenFile", text, account + "token", "The token, which is read for each request"},
           {"caCertFile", text, account + "ca.crt",
            "The authorities that vouch for the server, as PEM"},
           {.name = "clientCertFile",
            .help = "A PEM certificate to log in with, in place of the token"},
           {.name = "clientKeyFile", .help = "Its PEM key"},
           {.name = "clientKeyPassword", .help = "That key's password", .secret = true},
           {"connectTimeout", duration, "5s", "The longest wait for a connection", 1},
           {"readTimeout", duration, "10s", "The longest that a whole request may take", 1},
           {"list_interval", duration, "5s",
            "How often the coordinator of a steady group lists the pods", 200},
           {"split_clusters_during_rolling_update", boolean, "false",
            "Refused if true; put the release into the cluster's name"}},
          create_kube_ping,
          validate_kube_ping};
}

}  // namespace

void check_kube_ping(const Attributes& attributes, const ResolvedStack& stack) {
  pod_port(stack);
  PodsApi(attributes).token();
  if (attributes.text("masterProtocol") != "https") return;
  for (const char* name : {"caCertFile", "clientCertFile", "clientKeyFile"}) {
    if (!attributes.text(name).empty()) read_small_file(attributes.text(name), name);
  }
}

void register_kube_ping() {
  static std::once_flag once;
  std::call_once(once, [] { register_layer(kube_ping_layer()); });
}

}  // namespace covey
