#include <fcntl.h>
#include <fmt/core.h>

#include <charconv>
#include <cstdlib>

#include "command.h"
#include "config/values.h"
#include "covey/error.h"
#include "descriptor_limit.h"
#include "log.h"
#include "stop_signal.h"
#include "transports/tunnel/router.h"
#include "transports/tunnel/tunnel_format.h"

namespace covey::tool {
namespace {

/// Reads `HOST:PORT`, `[V6]:PORT`, `HOST[PORT]` as stacks write it, or a host alone.
Endpoint router_endpoint(const std::string& text) {
  std::string host = text;
  std::string port = std::to_string(tunnel::default_port);
  const std::size_t colon = text.rfind(':');
  if (const std::size_t open = text.find('['); open != 0 && text.ends_with(']')) {
    host = text.substr(0, open);
    port = text.substr(open + 1, text.size() - open - 2);
  } else if (colon != std::string::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    host = text.substr(0, colon);
    port = text.substr(colon + 1);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), number);
  if (error != std::errc{} || end != port.data() + port.size() || host.empty()) {
    throw ConfigError(fmt::format("--bind {} is not HOST:PORT, with a port up to 65535", text));
  }
  const auto found = look_up_host(host);
  if (found.empty()) throw ConfigError(fmt::format("--bind {}: the host is unknown", text));
  return found.front().with_port(number);
}

std::string secret_from(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

/// Raises the limit on open files, since each client takes one and a shell's soft limit is usually
/// 1,024.
void allow_descriptors_for(std::size_t clients, const LogSink& log) {
  constexpr std::size_t own_descriptors = 32;
  const std::size_t needed = clients + HandshakeAcceptor::most_unfinished + own_descriptors;
  const rlim_t most = raise_descriptor_limit(RLIM_INFINITY);
  if (most >= needed) return;
  log(LogLevel::warning,
      fmt::format("--max-clients {} needs {} open files, and the limit is {}; see ulimit -Hn",
                  clients, needed, most));
}

class RouterCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"--bind", &bind_, "HOST:PORT to listen on; 0.0.0.0 for every interface"},
        {"--max-clients", &max_clients_, "The most members that may be connected, in all groups"},
        {"--client-queue", &client_queue_, "The most bytes that wait for one slow member"},
        {"--total-queue", &total_queue_, "The most bytes that wait for all slow members together"},
        {"--tls-keystore", &tls_.keystore_path,
         "Certificate and key, PEM or PKCS#12; COVEY_TLS_KEYSTORE_PASSWORD unlocks it"},
        {"--tls-key", &tls_.key_path, "The private key, if it is in a PEM file of its own"},
        {"--tls-truststore", &tls_.truststore_path,
         "What a member's certificate must lead to; COVEY_TLS_TRUSTSTORE_PASSWORD unlocks it"},
        {"--tls-peer-name", &tls_.peer_name, "A DNS name that each member's certificate must hold"},
    };
  }

  int run() override {
    const RouterSettings chosen = settings();
    const LogSink log = stderr_log();
    allow_descriptors_for(chosen.max_clients, log);
    StopSignal stop;
    Loop loop;
    const Router router(loop, chosen, log);
    log(LogLevel::info, fmt::format("listening on {}{}", router.endpoint().to_string(),
                                    chosen.tls ? " with mutual TLS" : ""));
    if (!chosen.tls && !chosen.bind.is_loopback()) {
      log(LogLevel::warning,
          "without --tls-keystore, anyone who reaches this port can attach to any group");
    }
    Descriptor asked(loop, fcntl(stop.descriptor(), F_DUPFD_CLOEXEC, 0));
    asked.when_readable([&] { loop.stop(); });
    loop.run();
    const RouterCounters& counters = router.counters();
    log(LogLevel::info, fmt::format("stopping; frames forwarded {}, dropped {}; refusals {}",
                                    counters.forwarded, counters.dropped, counters.refused));
    return 0;
  }

 private:
  static std::size_t bytes(const char* option, const std::string& text) {
    try {
      const Attribute row{.type = AttributeType::size, .min = 1e6, .max = 1e12};
      return std::get<std::int64_t>(config::parse_value(row, text));
    } catch (const ConfigError& error) {
      throw ConfigError(fmt::format("{}: {}", option, error.what()));
    }
  }

  RouterSettings settings() {
    if (max_clients_ < 1) throw ConfigError("--max-clients must be at least 1");
    RouterSettings chosen{router_endpoint(bind_), static_cast<std::size_t>(max_clients_),
                          bytes("--client-queue", client_queue_),
                          bytes("--total-queue", total_queue_)};
    if ((tls_.keystore_path + tls_.key_path + tls_.truststore_path + tls_.peer_name).empty()) {
      return chosen;
    }
    if (tls_.keystore_path.empty() || tls_.truststore_path.empty()) {
      throw ConfigError("TLS is mutual, so it needs both --tls-keystore and --tls-truststore");
    }
    tls_.keystore_password = secret_from("COVEY_TLS_KEYSTORE_PASSWORD");
    tls_.truststore_password = secret_from("COVEY_TLS_TRUSTSTORE_PASSWORD");
    chosen.tls = tls_;
    return chosen;
  }

  std::string bind_ = "127.0.0.1:12001";
  std::int64_t max_clients_ = 4096;
  std::string client_queue_ = "16M";
  std::string total_queue_ = "1G";
  TlsSettings tls_;
};

const Registered<RouterCommand> router_command("router",
                                               "Connect members that can only dial out (TUNNEL)");

}  // namespace
}  // namespace covey::tool
