#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "covey/clock.h"
#include "owned_descriptor.h"

namespace covey::tool {

/// One end of the line between a benchmark and one of its processes. It carries plain values.
class BenchLink {
 public:
  explicit BenchLink(OwnedDescriptor socket) : socket_(std::move(socket)) {}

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
class BenchProcess {
 public:
  explicit BenchProcess(const std::function<void(const BenchLink&)>& body);
  BenchProcess(const BenchProcess&) = delete;
  BenchProcess& operator=(const BenchProcess&) = delete;
  ~BenchProcess();

  const BenchLink& link() const { return *link_; }
  void signal(int number) const;

 private:
  std::unique_ptr<BenchLink> link_;
  pid_t id_ = 0;
};

using BenchProcesses = std::vector<std::unique_ptr<BenchProcess>>;

/// Keeps a process that has done its part from disturbing the others until it is killed.
[[noreturn]] void idle_until_killed();

}  // namespace covey::tool
