#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace covey {

/// A folder of files that no other process or channel uses while this object lives. Every call
/// blocks, and throws `Error` if it fails. One thread at a time may use it.
class Disk {
 public:
  virtual ~Disk() = default;

  /// The folder, for messages.
  virtual std::string location() const = 0;
  /// None if there is no such file.
  virtual std::optional<std::string> read(const std::string& file) = 0;
  /// Makes a new, empty file, in place of any that has the name.
  virtual void create(const std::string& file) = 0;
  /// When the file was made, which a copy does not inherit. Zero if the file system does not say.
  virtual std::uint64_t birth(const std::string& file) = 0;
  /// Until `sync`, a loss of power may undo any part of a write.
  virtual void write(const std::string& file, std::uint64_t offset, std::string_view bytes) = 0;
  virtual void sync(const std::string& file) = 0;
  /// Atomic, and durable once it has returned.
  virtual void rename(const std::string& from, const std::string& to) = 0;
};

}  // namespace covey
