#include "coordination/descendants.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <thread>
#include <vector>

namespace covey::tool {

std::vector<pid_t> list_descendants(const std::vector<pid_t>& spared) {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    std::string stat;
    try {
      std::getline(std::ifstream(entry.path() / "stat"), stat, '\0');
      // The line is "PID (NAME) STATE PARENT ..", and the name may hold anything.
      if (stat.rfind(')') == std::string::npos || std::ranges::count(spared, std::stoi(stat)) > 0)
        continue;
      children.emplace(std::stoi(stat.substr(stat.rfind(')') + 4)), std::stoi(stat));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has ended meanwhile
    }
  }
  std::vector<pid_t> found{getpid()};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

void signal_descendants(int signal) {
  for (const pid_t process : list_descendants()) kill(process, signal);
}

void kill_descendants(const std::vector<pid_t>& spared) {
  std::set<pid_t> named;
  for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended > 0) continue;
    const std::vector<pid_t> left = list_descendants(spared);
    if (left.empty() && !spared.empty()) return;
    for (const pid_t process : left) {
      if (kill(process, SIGKILL) == 0 || errno != EPERM || !named.insert(process).second) continue;
      fmt::print(stderr, "covey: process {} is another user's, and runs on without the lock\n",
                 process);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace covey::tool
