#pragma once

#include <memory>
#include <optional>

#include "consensus/types.h"
#include "stack/disk.h"

namespace covey::raft {

/// All that a log file holds, as if it had been written in one piece.
struct LogContents {
  wire::LogHead head;
  Bytes snapshot;
  bool copied = false;  ///< The file is not the one that Covey wrote, but a copy of it.
};

/// A voter's files. Every call blocks, returns only once its change is durable, and throws `Error`.
///
/// `log` is a series of records, each a length, a checksum and its bytes. A crash can tear the last
/// of them, which is harmless, as nobody was told of it. Damage can look the same, so `synced` says
/// how much of the log was known to be durable. That file is written after each sync, and
/// synced only later, so that a write waits for one sync and not two. An earlier value is still
/// true.
class LogFile {
 public:
  explicit LogFile(std::shared_ptr<Disk> disk) : disk_(std::move(disk)) {}

  std::string location() const { return disk_->location(); }
  /// None if the folder has never had a log. Throws if the log is damaged or missing.
  std::optional<LogContents> load();
  /// Replaces the file atomically. It must be called once after `load`, before any `append`.
  void rewrite(wire::LogHead head, std::string_view snapshot);
  void append(const wire::LogUpdate& update);
  void sync_length();

 private:
  [[noreturn]] void throw_damaged(std::string_view fault) const;
  LogContents parse(const Bytes& file, std::uint64_t generation, std::uint64_t synced) const;
  void write_record(const std::string& file, std::string_view bytes);
  void write_synced(const std::string& file);

  std::shared_ptr<Disk> disk_;
  std::uint64_t generation_ = 0;
  std::uint64_t length_ = 0;
};

}  // namespace covey::raft
