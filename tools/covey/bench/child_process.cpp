#include "bench/child_process.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "bench/numbers.h"

namespace covey::tool {

void ProcessLink::send_bytes(const void* bytes, std::size_t size) const {
  if (::send(socket_.get(), bytes, size, MSG_NOSIGNAL) < 0) {
    throw Error("a process of the benchmark ended early");
  }
}

void ProcessLink::receive_bytes(void* bytes, std::size_t size, Duration patience) const {
  pollfd watched{socket_.get(), POLLIN};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
  if (checked(poll(&watched, 1, static_cast<int>(milliseconds)), "poll") == 0) {
    throw Error(
        fmt::format("a process of the benchmark was silent for {:g} s", in_seconds(patience)));
  }
  if (recv(socket_.get(), bytes, size, 0) != static_cast<ssize_t>(size)) {
    throw Error("a process of the benchmark ended early");
  }
}

ChildProcess::ChildProcess(const std::function<void(const ProcessLink&)>& body) {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "socketpair");
  link_ = std::make_unique<ProcessLink>(OwnedDescriptor(ends[0]));
  const ProcessLink far_end{OwnedDescriptor(ends[1])};
  const pid_t parent = getpid();
  std::fflush(nullptr);
  id_ = checked(fork(), "fork");
  if (id_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (getppid() == parent) body(far_end);
  } catch (const std::exception& error) {
    fmt::print(stderr, "covey: {}\n", error.what());
  }
  std::_Exit(1);
}

ChildProcess::~ChildProcess() {
  signal(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void ChildProcess::signal(int number) const {
  kill(id_, number);
}

void idle_until_killed() {
  for (;;) pause();
}

}  // namespace covey::tool
