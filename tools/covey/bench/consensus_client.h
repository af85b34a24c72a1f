#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bench/child_process.h"

namespace covey::tool {

/// The client's side of a comparison between Covey's voters and etcd's.
class ConsensusClient {
 public:
  virtual ~ConsensusClient() = default;

  /// Which of the three servers leads. Waits until one does.
  virtual std::size_t leader() = 0;
  /// Each client writes `value` to a key of its own, and again as soon as that is confirmed.
  /// Returns how many writes were confirmed by the end.
  virtual std::uint64_t write_until(TimePoint end, std::size_t clients,
                                    const std::string& value) = 0;
  virtual void lock_and_unlock() = 0;
  /// Returns as soon as the servers other than `dead` have confirmed a write.
  virtual void write_without(std::size_t dead) = 0;
};

/// Three etcd servers on loopback, with their default settings.
class EtcdServers {
 public:
  EtcdServers(const std::string& program, const std::string& folder);

  ChildProcesses& processes() { return processes_; }
  std::unique_ptr<ConsensusClient> connect() const;

 private:
  std::vector<std::uint16_t> ports_;  ///< Three for clients, then three for peers.
  ChildProcesses processes_;
};

}  // namespace covey::tool
