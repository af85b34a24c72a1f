#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "base/owned_descriptor.h"
#include "covey/clock.h"

namespace covey::tool {

/// One end of a socket pair between this process and a child. It carries trivially copyable values.
class ProcessLink {
 public:
  explicit ProcessLink(OwnedDescriptor socket) : socket_(std::move(socket)) {}

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void send(const T& value) const {
    send_bytes(&value, sizeof value);
  }

  /// Throws `Error` if the other end has gone, or stays silent for too long.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  T receive(Duration patience = std::chrono::seconds(90)) const {
    T value{};
    receive_bytes(&value, sizeof value, patience);
    return value;
  }

  int descriptor() const { return socket_.get(); }

 private:
  void send_bytes(const void* bytes, std::size_t size) const;
  void receive_bytes(void* bytes, std::size_t size, Duration patience) const;

  OwnedDescriptor socket_;
};

/// A forked process, killed when this object or the benchmark ends. The forking process must have
/// no other thread.
class ChildProcess {
 public:
  explicit ChildProcess(const std::function<void(const ProcessLink&)>& body);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  const ProcessLink& link() const { return *link_; }
  void signal(int number) const;

 private:
  std::unique_ptr<ProcessLink> link_;
  pid_t id_ = 0;
};

using ChildProcesses = std::vector<std::unique_ptr<ChildProcess>>;

/// Sleeps until the process is killed. A child that has done its part calls it, because exiting
/// would disturb the other members.
[[noreturn]] void idle_until_killed();

}  // namespace covey::tool
