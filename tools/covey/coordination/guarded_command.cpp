#include "coordination/guarded_command.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include "coordination/descendants.h"

namespace covey::tool {
namespace {

/// What the guard is told, again and again. The first starts the command.
struct GuardOrder {
  std::uint64_t token;
  TimePoint until;
  bool terminate;
  bool interrupted;  ///< By SIGINT, from anywhere.
  int interrupts;    ///< How many of those the command has not had from its terminal.
};

constexpr int order_interval_ms = 50;

std::atomic<bool> was_interrupted = false;
std::atomic<int> interrupts_to_pass = 0;

/// A terminal sends Ctrl-C to the command too, which then decides whether to end.
void leave_interrupts_to_command() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int /*signal*/, siginfo_t* info, void* /*context*/) {
    was_interrupted = true;
    if (info->si_code != SI_KERNEL) ++interrupts_to_pass;
  };
  sigaction(SIGINT, &action, nullptr);
}

/// Passes on the signals that the orders ask for. The command gets the first chance to stop what it
/// has started.
class SignalPasser {
 public:
  void obey(const GuardOrder& order, std::optional<pid_t> command) {
    if (!command) {
      const bool stop = order.terminate || order.interrupted;
      if (stop && !std::exchange(told_rest_, true)) signal_descendants(SIGTERM);
      return;
    }
    if (order.terminate && !std::exchange(told_command_, true)) kill(*command, SIGTERM);
    if (std::exchange(interrupts_, order.interrupts) != order.interrupts) kill(*command, SIGINT);
  }

 private:
  bool told_command_ = false;
  bool told_rest_ = false;
  int interrupts_ = 0;
};

[[noreturn]] void become_command(const std::vector<std::string>& arguments, pid_t guard,
                                 const sigset_t& signals) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != guard) _exit(1);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments)
    pointers.push_back(const_cast<char*>(argument.c_str()));
  pointers.push_back(nullptr);
  execvp(pointers.front(), pointers.data());
  const int error = errno;
  fmt::print(stderr, "covey: cannot run {}: {}\n", arguments.front(), std::strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

/// Reaps what has ended, and notes the command's status as a shell would. False if nothing is left.
bool reap_ended(pid_t command, std::optional<int>& status) {
  for (int raw = 0;;) {
    const pid_t ended = waitpid(-1, &raw, WNOHANG);
    if (ended <= 0) return ended == 0;
    if (ended == command) status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }
}

/// Returns the command's status, or none if it is to be killed.
std::optional<int> supervise(int socket, pid_t command, GuardOrder order) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const OwnedDescriptor children(checked(signalfd(-1, &child, SFD_NONBLOCK), "signalfd"));
  std::optional<int> status;
  TimePoint explain_at = TimePoint::max();
  for (SignalPasser signals; reap_ended(command, status);) {
    const TimePoint now = Clock::now();
    if (now >= order.until) return {};
    signals.obey(order, status ? std::nullopt : std::optional(command));
    if (status && explain_at == TimePoint::max()) explain_at = now + std::chrono::seconds(1);
    if (now >= explain_at) {
      fmt::print(stderr, "covey: the lock is held until the command's background processes end\n");
      explain_at = now + std::chrono::hours(1);
    }
    pollfd watched[] = {{socket, POLLIN}, {children.get(), POLLIN}};
    poll(watched, 2, static_cast<int>((order.until - now) / std::chrono::milliseconds(1)));
    signalfd_siginfo ignored;
    std::ignore = read(children.get(), &ignored, sizeof ignored);
    if (watched[0].revents != 0 && read(socket, &order, sizeof order) != sizeof order) return {};
  }
  return status;
}

void guard(int socket, const std::vector<std::string>& arguments) {
  // It blocks all signals, and later leaves the session, so that what stops the others spares it.
  sigset_t all;
  sigset_t inherited;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited);
  prctl(PR_SET_NAME, "lock-guard");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  GuardOrder order{};
  if (read(socket, &order, sizeof order) != sizeof order || Clock::now() >= order.until) return;
  setenv("COVEY_FENCE", std::to_string(order.token).c_str(), 1);
  const pid_t self = getpid();
  const pid_t command = checked(fork(), "fork");
  if (command == 0) become_command(arguments, self, inherited);
  // The command stays in the caller's process group, where it can read the terminal.
  setsid();
  if (const auto status = supervise(socket, command, order)) {
    send(socket, &*status, sizeof *status, MSG_NOSIGNAL);
  }
}

OwnedDescriptor start_guard(const std::vector<std::string>& arguments) {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
  OwnedDescriptor own(ends[0]);
  const OwnedDescriptor other(ends[1]);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (checked(fork(), "fork") != 0) return own;
  close(own.get());
  try {
    guard(other.get(), arguments);
  } catch (const std::exception& error) {
    fmt::print(stderr, "covey: {}\n", error.what());
  }
  kill_descendants();
  _exit(0);
}

}  // namespace

GuardedCommand::GuardedCommand(const std::vector<std::string>& arguments)
    : earlier_(list_descendants()), guard_(start_guard(arguments)) {}

GuardedCommand::~GuardedCommand() {
  shutdown(guard_.get(), SHUT_RDWR);
}

std::optional<int> GuardedCommand::run(const Lock& lock, int stop) {
  leave_interrupts_to_command();
  GuardOrder order{lock.token(), lock.valid_until()};
  for (; order.until != TimePoint{}; order.until = lock.valid_until()) {
    order.interrupted = was_interrupted;
    order.interrupts = interrupts_to_pass;
    send(guard_.get(), &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
    pollfd watched[] = {{guard_.get(), POLLIN}, {order.terminate ? -1 : stop, POLLIN}};
    poll(watched, 2, order_interval_ms);
    order.terminate |= watched[1].revents != 0;
    if (watched[0].revents != 0) break;
  }
  // A guard that ends with orders unread makes the first call fail, even if it has left a status.
  int status = 0;
  for (int tries = 0; tries < 2; ++tries) {
    if (recv(guard_.get(), &status, sizeof status, MSG_DONTWAIT) == sizeof status) return status;
  }
  kill_descendants(earlier_);
  return {};
}

}  // namespace covey::tool
