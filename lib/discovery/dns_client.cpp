#include "discovery/dns_client.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <fmt/core.h>
#include <poll.h>

#include <cstring>

#include "covey/error.h"

namespace covey {
namespace {

template <typename Record>
struct DnsAnswers {
  std::size_t pending = 0;
  int status = ARES_ENODATA;
  std::vector<Record> records;

  void finish_one(int outcome) {
    --pending;
    if (outcome != ARES_SUCCESS) status = outcome;
  }

  std::vector<Record> take(const std::string& name) {
    if (!records.empty()) return std::move(records);
    throw Error(fmt::format("cannot look up {}: {}", name, ares_strerror(status)));
  }
};

Endpoint endpoint_of(const ares_addrinfo_node& node) {
  Endpoint endpoint;
  if (node.ai_family == AF_INET) {
    const auto* address = reinterpret_cast<const sockaddr_in*>(node.ai_addr);
    endpoint = {.port = ntohs(address->sin_port), .family = Endpoint::Family::v4};
    std::memcpy(endpoint.address.data(), &address->sin_addr, sizeof address->sin_addr);
  } else {
    const auto* address = reinterpret_cast<const sockaddr_in6*>(node.ai_addr);
    endpoint = {.port = ntohs(address->sin6_port), .family = Endpoint::Family::v6};
    std::memcpy(endpoint.address.data(), &address->sin6_addr, sizeof address->sin6_addr);
  }
  return endpoint;
}

void on_addresses(void* context, int status, int /*timeouts*/, ares_addrinfo* result) {
  auto& answers = *static_cast<DnsAnswers<Endpoint>*>(context);
  answers.finish_one(status);
  if (!result) return;
  for (const auto* node = result->nodes; node; node = node->ai_next) {
    answers.records.push_back(endpoint_of(*node));
  }
  ares_freeaddrinfo(result);
}

void on_services(void* context, int status, int /*timeouts*/, unsigned char* reply, int size) {
  auto& answers = *static_cast<DnsAnswers<HostPort>*>(context);
  ares_srv_reply* first = nullptr;
  answers.finish_one(status == ARES_SUCCESS ? ares_parse_srv_reply(reply, size, &first) : status);
  for (const auto* record = first; record; record = record->next) {
    // An SRV target is a fully qualified name, and the final dot keeps search domains from being
    // appended to it.
    if (*record->host) answers.records.push_back({std::string(record->host) + ".", record->port});
  }
  ares_free_data(first);
}

}  // namespace

DnsClient::DnsClient(const Endpoint& server) {
  [[maybe_unused]] static const int initialised = ares_library_init(ARES_LIB_INIT_ALL);
  char dns_only[] = "b";
  ares_options options{};
  options.timeout = 1000;
  options.tries = 2;
  options.lookups = dns_only;
  options.sock_state_cb_data = this;
  options.sock_state_cb = [](void* self, ares_socket_t descriptor, int read, int write) {
    static_cast<DnsClient*>(self)->watch(descriptor, read, write);
  };
  int status = ares_init_options(&channel_, &options,
                                 ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB |
                                     (server.empty() ? 0 : ARES_OPT_LOOKUPS));
  if (status == ARES_SUCCESS && !server.empty()) {
    const bool v6 = server.family == Endpoint::Family::v6;
    const std::string host = v6 ? "[" + server.host() + "]" : server.host();
    status = ares_set_servers_ports_csv(channel_, fmt::format("{}:{}", host, server.port).c_str());
    if (status != ARES_SUCCESS) ares_destroy(channel_);
  }
  if (status != ARES_SUCCESS) throw Error(fmt::format("cannot use DNS: {}", ares_strerror(status)));
}

DnsClient::~DnsClient() {
  ares_destroy(channel_);
}

void DnsClient::watch(int descriptor, bool read, bool write) {
  std::erase_if(sockets_, [&](const Socket& socket) { return socket.descriptor == descriptor; });
  const auto events = static_cast<short>((read ? POLLIN : 0) | (write ? POLLOUT : 0));
  if (events != 0) sockets_.push_back({descriptor, events});
}

void DnsClient::wait_for(const std::size_t& pending) {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(10);
  while (pending > 0) {
    if (Clock::now() > deadline) return ares_cancel(channel_);
    std::vector<pollfd> watched;
    watched.reserve(sockets_.size());
    for (const Socket& socket : sockets_) watched.push_back({socket.descriptor, socket.events, 0});
    poll(watched.data(), watched.size(), 100);
    for (const pollfd& socket : watched) {
      ares_process_fd(channel_, socket.revents & ~POLLOUT ? socket.fd : ARES_SOCKET_BAD,
                      socket.revents & POLLOUT ? socket.fd : ARES_SOCKET_BAD);
    }
  }
}

std::vector<Endpoint> DnsClient::addresses(const std::vector<HostPort>& hosts,
                                           Endpoint::Family family) {
  constexpr int families[] = {AF_UNSPEC, AF_INET, AF_INET6};
  ares_addrinfo_hints hints{};
  hints.ai_flags = ARES_AI_NOSORT | ARES_AI_NUMERICSERV;
  hints.ai_family = families[static_cast<int>(family)];
  DnsAnswers<Endpoint> answers{hosts.size()};
  for (const HostPort& host : hosts) {
    // c-ares refuses "0" as a service.
    const std::string port = std::to_string(host.port);
    ares_getaddrinfo(channel_, host.host.c_str(), host.port != 0 ? port.c_str() : nullptr, &hints,
                     on_addresses, &answers);
  }
  wait_for(answers.pending);
  return answers.take(hosts.front().host);
}

std::vector<HostPort> DnsClient::services(const std::string& name) {
  DnsAnswers<HostPort> answers{1};
  ares_search(channel_, name.c_str(), ns_c_in, ns_t_srv, on_services, &answers);
  wait_for(answers.pending);
  return answers.take(name);
}

}  // namespace covey
