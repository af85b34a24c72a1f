#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <system_error>

// Whole files, for services. Failures are thrown as `std::system_error`.
namespace covey::process {

/// Throws `Fault` if it is over the limit.
std::string read_file(const std::filesystem::path& path, std::size_t limit);
/// Others see all of the new content or none. It is on the disk when this returns.
void replace_file(const std::filesystem::path& path, std::string_view content);
/// After a failure the file is cut back to its old length.
void append_to_file(const std::filesystem::path& path, std::string_view content);
/// Whether the disk is full or read-only, or the node is short of descriptors or memory.
bool is_fault_of_surroundings(const std::error_code& code);

/// The files that a run without a store has collected. They stay in place until it has completed.
/// Thread-safe.
class CollectedFiles {
 public:
  /// Returns false if it has the file already.
  bool add(const std::filesystem::path& file);
  void forget(const std::filesystem::path& file);
  void delete_all();

 private:
  std::mutex mutex_;
  std::set<std::filesystem::path> files_;
};

/// Keeps what has been made of each file until that file changes. Thread-safe.
template <typename Value>
class FileCache {
 public:
  using Make = std::function<std::shared_ptr<const Value>(const std::filesystem::path&)>;

  std::shared_ptr<const Value> get(const std::filesystem::path& path, const Make& make) {
    const Stamp stamp{last_write_time(path), file_size(path)};
    const std::lock_guard lock(mutex_);
    auto& [known, value] = entries_[path];
    if (!value || known != stamp) value = make(path);
    known = stamp;
    return value;
  }

 private:
  using Stamp = std::pair<std::filesystem::file_time_type, std::uintmax_t>;

  std::mutex mutex_;
  std::map<std::filesystem::path, std::pair<Stamp, std::shared_ptr<const Value>>> entries_;
};

}  // namespace covey::process
