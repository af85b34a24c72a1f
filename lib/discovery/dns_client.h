#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "covey/attributes.h"
#include "covey/endpoint.h"

struct ares_channeldata;

namespace covey {

/// Blocking DNS queries, by the system's search domains. A query that fails, or finds nothing,
/// throws an `Error`.
class DnsClient {
 public:
  /// With an empty `server`, it asks the system's servers and reads its hosts file.
  explicit DnsClient(const Endpoint& server);
  ~DnsClient();
  DnsClient(const DnsClient&) = delete;
  DnsClient& operator=(const DnsClient&) = delete;

  /// Returns the addresses of all the hosts, each with its host's port. It succeeds if at least one
  /// host is known. `Family::none` asks for both A and AAAA records.
  std::vector<Endpoint> addresses(const std::vector<HostPort>& hosts, Endpoint::Family family);
  /// The targets of a name's SRV records.
  std::vector<HostPort> services(const std::string& name);

 private:
  struct Socket {
    int descriptor;
    short events;
  };

  void watch(int descriptor, bool read, bool write);
  void wait_for(const std::size_t& pending);

  ares_channeldata* channel_ = nullptr;
  std::vector<Socket> sockets_;
};

}  // namespace covey
