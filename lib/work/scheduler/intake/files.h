#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace covey::intake {

using Path = std::filesystem::path;

struct FileInfo {
  enum class Kind { regular, folder, link, special };

  Kind kind = Kind::regular;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  // Nanoseconds by the file system's clock. A move or a write sets `changed`, and no program can
  // set it back.
  std::int64_t modified = 0;
  std::int64_t changed = 0;

  bool operator==(const FileInfo&) const = default;
};

/// The file system, as intakes use it. Calls may block for ever, and throw `std::system_error`. A
/// link at the end of a path is never followed, except by `list`. Thread-safe.
class Files {
 public:
  enum class Move { moved, missing, taken };

  virtual ~Files() = default;

  /// Calls `visit` for each name until it returns false. Returns false if there is no such folder.
  virtual bool list(const Path& folder, const std::function<bool(const std::string&)>& visit) = 0;
  virtual std::optional<FileInfo> info(const Path& path) = 0;
  /// Returns up to `limit` bytes, or nothing if there is no regular file.
  virtual std::optional<std::string> read(const Path& path, std::size_t limit) = 0;
  /// The content is on the disk when this returns.
  virtual void write(const Path& path, std::string_view content) = 0;
  /// Does nothing if the name is taken. Its parent must exist.
  virtual void make_folder(const Path& path) = 0;
  /// Renames, and replaces nothing. It is `missing` if `from` or the folder of `to` is. A regular
  /// file is copied to another file system, and removed once the copy is on the disk.
  virtual Move move(const Path& from, const Path& to) = 0;
  /// Removes a file or an empty folder, and otherwise does nothing.
  virtual void remove(const Path& path) = 0;
  /// Writes the folder's names to the disk, if it exists.
  virtual void sync(const Path& folder) = 0;

  /// Returns up to `limit` of the folder's names, sorted. A missing folder has none.
  std::vector<std::string> names(const Path& folder, std::size_t limit);
  /// Returns whether the folder exists. Throws if the name is that of anything else, since whoever
  /// may drop files could otherwise have them moved anywhere by a link.
  bool has_real_folder(const Path& path);
  void make_real_folder(const Path& path);
};

std::shared_ptr<Files> system_files();

/// Returns the name with every byte that is not printable text written as `\xNN`.
std::string shown_name(std::string_view name);

}  // namespace covey::intake
