#include "support/databases/databases.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

namespace covey::test {
namespace {

struct ScratchRoot {
  ScratchRoot() {
    if (!::mkdtemp(path.data())) throw std::system_error(errno, std::generic_category(), path);
  }
  ~ScratchRoot() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "covey-test-XXXXXX";
  int folders = 0;
};

}  // namespace

Postgres::Postgres() {
  std::array<int, 2> ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::string program = PRIVATE_POSTGRES;
  const std::array<char*, 2> words{program.data(), nullptr};
  const int error = posix_spawn(&keeper_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) throw std::system_error(error, std::generic_category(), program);
}

Postgres::~Postgres() {
  ::shutdown(socket_, SHUT_WR);
  ::waitpid(keeper_, nullptr, 0);
  ::close(socket_);
}

Postgres& Postgres::shared() {
  static Postgres server;
  return server;
}

std::string Postgres::ask(const std::string& request) const {
  const std::string line = request + "\n";
  ::send(socket_, line.data(), line.size(), MSG_NOSIGNAL);
  std::string answer;
  for (char c = 0; ::read(socket_, &c, 1) == 1; answer += c) {
    if (c == '\n') return answer;
  }
  throw std::runtime_error("the private PostgreSQL server failed at: " + request);
}

std::filesystem::path scratch_folder() {
  static ScratchRoot root;
  auto folder = std::filesystem::path(root.path) / std::to_string(++root.folders);
  std::filesystem::create_directory(folder);
  return folder;
}

std::string fresh_store(const std::string& kind) {
  if (kind == "postgres") return Postgres::shared().database();
  return kind == "sqlite" ? "sqlite:" + (scratch_folder() / "covey.db").string() : kind;
}

}  // namespace covey::test
