#pragma once

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <string>

namespace covey::node {

/// Returns `user:NAME`, which is how the audit log names the user that this process runs as. The
/// look-up may ask a server.
inline std::string local_user() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &found);
  return "user:" + (found != nullptr ? found->pw_name : std::to_string(geteuid()));
}

}  // namespace covey::node
