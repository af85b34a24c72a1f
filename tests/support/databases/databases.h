#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

// Databases for tests. Link covey_test_databases.
namespace covey::test {

/// A private server on 127.0.0.1. It ends with this object, or with this process. Not thread-safe.
class Postgres {
 public:
  Postgres();
  ~Postgres();
  Postgres(const Postgres&) = delete;
  Postgres& operator=(const Postgres&) = delete;

  /// Starts at its first use, which takes about a second. Start it again after stopping it.
  static Postgres& shared();

  /// Makes an empty database and returns its URL.
  std::string database() { return ask("database"); }
  void stop() { ask("stop"); }
  /// Without a clean shutdown.
  void crash() { ask("crash"); }
  /// Returns once it takes connections again, on the same port.
  void start() { ask("start"); }

 private:
  std::string ask(const std::string& request) const;

  pid_t keeper_ = 0;
  int socket_ = -1;
};

/// A new, empty folder, which is removed when the process ends.
std::filesystem::path scratch_folder();

/// The URL of a new, empty store of this kind: `memory`, `sqlite` or `postgres`.
std::string fresh_store(const std::string& kind);

}  // namespace covey::test
