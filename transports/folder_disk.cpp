#include "transports/folder_disk.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <thread>

#include "base/owned_descriptor.h"

namespace covey {
namespace {

class FolderDisk final : public Disk {
 public:
  explicit FolderDisk(std::filesystem::path path) : path_(std::move(path)), folder_(make_folder()) {
    // A channel that has just closed, or a process that is dying, may still be finishing a write.
    for (int tries = 100; flock(folder_.get(), LOCK_EX | LOCK_NB) != 0; --tries) {
      if (errno != EWOULDBLOCK) check(-1, "lock");
      if (tries == 0) throw Error(location() + " is in use by another running member");
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  std::string location() const override { return path_.string(); }

  std::optional<std::string> read(const std::string& file) override {
    if (faccessat(folder_.get(), file.c_str(), F_OK, 0) != 0 && errno == ENOENT) return {};
    std::string bytes(check(lseek(descriptor(file), 0, SEEK_END), "read", file), '\0');
    for (std::size_t done = 0; done < bytes.size();) {
      const auto count =
          check(pread(descriptor(file), &bytes[done], bytes.size() - done, done), "read", file);
      if (count == 0) bytes.resize(done);
      done += count;
    }
    return bytes;
  }

  void create(const std::string& file) override {
    open_.erase(file);
    unlinkat(folder_.get(), file.c_str(), 0);
    descriptor(file, O_CREAT | O_EXCL);
  }

  std::uint64_t birth(const std::string& file) override {
    struct statx facts{};
    if (statx(descriptor(file), "", AT_EMPTY_PATH, STATX_BTIME, &facts) != 0) return 0;
    if ((facts.stx_mask & STATX_BTIME) == 0) return 0;
    return facts.stx_btime.tv_sec * std::uint64_t{1'000'000'000} + facts.stx_btime.tv_nsec;
  }

  void write(const std::string& file, std::uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const auto count =
          check(pwrite(descriptor(file), bytes.data(), bytes.size(), offset), "write", file);
      bytes.remove_prefix(count);
      offset += count;
    }
  }

  void sync(const std::string& file) override { check(fdatasync(descriptor(file)), "sync", file); }

  void rename(const std::string& from, const std::string& to) override {
    open_.erase(from);
    open_.erase(to);
    check(renameat(folder_.get(), from.c_str(), folder_.get(), to.c_str()), "replace", to);
    check(fsync(folder_.get()), "sync");
  }

 private:
  template <typename Result>
  Result check(Result result, const char* verb, const std::string& file = {}) const {
    if (result >= 0) return result;
    const std::string cause = std::generic_category().message(errno);
    throw Error(fmt::format("cannot {} {}: {}", verb, (path_ / file).string(), cause));
  }

  OwnedDescriptor open_directory(const std::filesystem::path& path) const {
    return OwnedDescriptor(check(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open"));
  }

  /// Each new folder's parent is synced, or a loss of power could take the whole folder away.
  OwnedDescriptor make_folder() const {
    std::filesystem::path reached;
    for (const auto& part : path_) {
      const std::filesystem::path parent = std::exchange(reached, reached / part);
      if (mkdir(reached.c_str(), reached == path_ ? 0700 : 0777) == 0) {
        check(fsync(open_directory(parent).get()), "sync");
      } else if (errno != EEXIST) {
        check(-1, "make");
      }
    }
    return open_directory(path_);
  }

  int descriptor(const std::string& file, int flags = 0) {
    if (const auto found = open_.find(file); found != open_.end()) return found->second.get();
    const int opened = openat(folder_.get(), file.c_str(), flags | O_RDWR | O_CLOEXEC, 0600);
    return open_.emplace(file, check(opened, "open", file)).first->second.get();
  }

  const std::filesystem::path path_;
  const OwnedDescriptor folder_;
  std::map<std::string, OwnedDescriptor> open_;
};

}  // namespace

std::shared_ptr<Disk> open_folder(const std::string& path) {
  return std::make_shared<FolderDisk>(std::filesystem::absolute(path));
}

}  // namespace covey
