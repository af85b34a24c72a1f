#include "runtime/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

namespace covey::runtime {
namespace {

/// Unlike `fork`, this costs the same however much memory the process has.
pid_t start_group_leader() {
  // NOLINTBEGIN(clang-analyzer-*,bugprone-unsafe-functions,cert-*): the child makes two system
  // calls
  const pid_t id = ::vfork();
  if (id == 0) ::_exit(::setpgid(0, 0));
  // NOLINTEND(clang-analyzer-*,bugprone-unsafe-functions,cert-*)
  if (id < 0) throw_errno("starting a process group");
  // ThreadSanitizer turns vfork into fork, which returns before the child has run.
  ::setpgid(id, id);
  return id;
}

std::vector<char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

void throw_errno(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), action);
}

Descriptor::Descriptor(int descriptor, const char* action) : descriptor_(descriptor) {
  if (descriptor < 0) throw_errno(action);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Descriptor::~Descriptor() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("pipe");
  return {{ends[0], "pipe"}, {ends[1], "pipe"}};
}

Descriptor memory_file(const char* name, std::string_view data) {
  Descriptor file(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  for (std::size_t done = 0; done < data.size();) {
    const ssize_t wrote =
        ::pwrite(file.get(), data.data() + done, data.size() - done, static_cast<off_t>(done));
    if (wrote < 0 && errno != EINTR) throw_errno("writing to a file in memory");
    if (wrote > 0) done += wrote;
  }
  return file;
}

ProcessGroup::ProcessGroup() : id_(start_group_leader()) {}

ProcessGroup::~ProcessGroup() {
  kill();
  reap_leader();
}

void ProcessGroup::reap_leader() {
  if (std::exchange(leader_reaped_, true)) return;
  while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void ProcessGroup::await_empty(TimePoint deadline) {
  reap_leader();
  while (!(ended_ = ::killpg(id_, 0) != 0) && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void ProcessGroup::kill() {
  if (!std::exchange(ended_, true)) ::killpg(id_, SIGKILL);
}

Child::Child(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
             std::array<int, 3> streams, pid_t group, const std::string& directory, int extra) {
  const std::vector<char*> argv = c_strings(arguments);
  const std::vector<char*> envp = c_strings(environment);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int stream = 0; stream < 3; ++stream) {
    if (streams.at(stream) >= 0) {
      posix_spawn_file_actions_adddup2(&files, streams.at(stream), stream);
    } else {
      posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
    }
  }
  if (extra >= 0) posix_spawn_file_actions_adddup2(&files, extra, 3);
  posix_spawn_file_actions_addclosefrom_np(&files, extra >= 0 ? 4 : 3);
  if (extra >= 0) {
    posix_spawn_file_actions_adddup2(&files, 3, extra_number);
    posix_spawn_file_actions_addclose(&files, 3);
  }
  if (!directory.empty()) posix_spawn_file_actions_addchdir_np(&files, directory.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  const int error = ::posix_spawnp(&id_, argv[0], &files, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + arguments.front());
  }
}

Child::~Child() {
  signal(SIGKILL);
  wait();
}

Descriptor Child::exit_signal() const {
  const auto descriptor = static_cast<int>(::syscall(SYS_pidfd_open, id_, 0));
  return descriptor < 0 ? Descriptor() : Descriptor(descriptor, "pidfd_open");
}

bool Child::exited() const {
  siginfo_t info{};
  return status_ || ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

int Child::wait() {
  while (!status_) {
    // If the application ignores SIGCHLD the status is lost, which must not pass for success.
    int status = SIGKILL;
    if (::waitpid(id_, &status, 0) == id_ || errno != EINTR) status_ = status;
  }
  return *status_;
}

void Child::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

void Child::kill_group() const {
  if (!status_) ::killpg(id_, SIGKILL);
}

}  // namespace covey::runtime
