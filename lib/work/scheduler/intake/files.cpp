#include "scheduler/intake/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "base/owned_descriptor.h"
#include "store/store.h"
#include "store/text.h"

namespace covey::intake {
namespace {

[[noreturn]] void throw_file_fault(const char* verb, const Path& path, int code = errno) {
  throw std::system_error(code, std::generic_category(),
                          fmt::format("cannot {} {}", verb, shown_name(path.native())));
}

FileInfo info_of(const struct stat& status) {
  using Kind = FileInfo::Kind;
  const auto nanoseconds = [](const timespec& time) {
    // Any time can be set on a file, and the product must not overflow.
    constexpr std::int64_t most_seconds = 9'000'000'000;
    return std::clamp<std::int64_t>(time.tv_sec, -most_seconds, most_seconds) * 1'000'000'000 +
           time.tv_nsec;
  };
  const Kind kind = S_ISREG(status.st_mode)   ? Kind::regular
                    : S_ISDIR(status.st_mode) ? Kind::folder
                    : S_ISLNK(status.st_mode) ? Kind::link
                                              : Kind::special;
  return {kind, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

class SystemFiles final : public Files {
 public:
  bool list(const Path& folder, const std::function<bool(const std::string&)>& visit) override {
    std::error_code error;
    std::filesystem::directory_iterator each(folder, error);
    if (error == std::errc::no_such_file_or_directory) return false;
    for (; !error && each != end(each); each.increment(error)) {
      if (!visit(each->path().filename())) break;
    }
    if (error) throw_file_fault("list", folder, error.value());
    return true;
  }

  std::optional<FileInfo> info(const Path& path) override {
    struct stat status{};
    if (lstat(path.c_str(), &status) == 0) return info_of(status);
    if (errno != ENOENT) throw_file_fault("look at", path);
    return std::nullopt;
  }

  std::optional<std::string> read(const Path& path, std::size_t limit) override {
    // The name may have become that of a FIFO, which would block.
    const OwnedDescriptor file(
        open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (file.get() < 0 && (errno == ENOENT || errno == ELOOP || errno == ENXIO)) return {};
    struct stat status{};
    if (file.get() < 0 || fstat(file.get(), &status) != 0) throw_file_fault("read", path);
    if (!S_ISREG(status.st_mode)) return {};
    std::string content(std::min<std::size_t>(limit, status.st_size), '\0');
    for (std::size_t done = 0; done < content.size();) {
      const ssize_t count = ::read(file.get(), &content[done], content.size() - done);
      if (count < 0 && errno != EINTR) throw_file_fault("read", path);
      if (count == 0) content.resize(done);
      done += std::max<ssize_t>(count, 0);
    }
    return content;
  }

  void write(const Path& path, std::string_view content) override {
    const OwnedDescriptor file(open(
        path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666));
    if (file.get() < 0) throw_file_fault("write", path);
    while (!content.empty()) {
      const ssize_t count = ::write(file.get(), content.data(), content.size());
      if (count < 0 && errno != EINTR) throw_file_fault("write", path);
      content.remove_prefix(std::max<ssize_t>(count, 0));
    }
    if (fsync(file.get()) != 0) throw_file_fault("write", path);
  }

  void make_folder(const Path& path) override {
    if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) throw_file_fault("create", path);
  }

  Move move(const Path& from, const Path& to) override {
    int result = renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
    // NFS lacks the flag. Where nodes race, the target is a folder with files, which `rename`
    // refuses to replace as well.
    if (result != 0 && (errno == EINVAL || errno == ENOSYS)) {
      if (info(to)) return Move::taken;
      result = rename(from.c_str(), to.c_str());
    }
    if (result == 0) return Move::moved;
    if (errno == ENOENT) return Move::missing;
    if (errno == EEXIST || errno == ENOTEMPTY) return Move::taken;
    if (errno != EXDEV) throw_file_fault("move", from);
    return move_across(from, to);
  }

  void remove(const Path& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT && errno != ENOTEMPTY && errno != EEXIST)
      throw_file_fault("remove", path);
  }

  void sync(const Path& folder) override {
    const OwnedDescriptor file(open(folder.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (file.get() < 0 && errno == ENOENT) return;
    // Some network file systems cannot sync a folder, and need not.
    if (file.get() < 0 || (fsync(file.get()) != 0 && errno != EINVAL))
      throw_file_fault("sync", folder);
  }

 private:
  Move move_across(const Path& from, const Path& to) {
    const std::optional<FileInfo> source = info(from);
    if (!source) return Move::missing;
    if (source->kind != FileInfo::Kind::regular) throw_file_fault("move", from, EXDEV);
    if (info(to)) return Move::taken;
    const Path copy = to.parent_path() / (".covey-" + store::random_identity());
    std::error_code error;
    copy_file(from, copy, error);
    if (error) {
      remove(copy);
      if (error == std::errc::no_such_file_or_directory) return Move::missing;
      throw_file_fault("copy a file to", to, error.value());
    }
    sync(copy);
    const Move result = move(copy, to);
    sync(to.parent_path());
    remove(result == Move::moved ? from : copy);
    return result;
  }
};

}  // namespace

std::vector<std::string> Files::names(const Path& folder, std::size_t limit) {
  std::vector<std::string> found;
  list(folder, [&](const std::string& name) {
    found.push_back(name);
    return found.size() < limit;
  });
  std::ranges::sort(found);
  return found;
}

bool Files::has_real_folder(const Path& path) {
  const std::optional<FileInfo> found = info(path);
  if (found && found->kind != FileInfo::Kind::folder) throw_file_fault("use", path, ENOTDIR);
  return found.has_value();
}

void Files::make_real_folder(const Path& path) {
  if (has_real_folder(path)) return;
  make_folder(path);
  has_real_folder(path);
  sync(path.parent_path());
}

std::shared_ptr<Files> system_files() {
  return std::make_shared<SystemFiles>();
}

std::string shown_name(std::string_view name) {
  const bool text = store::is_text(name);
  std::string shown;
  for (const unsigned char c : name) {
    const bool plain = c >= ' ' && (c < 0x7f || (text && c > 0x7f));
    shown += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  }
  return shown;
}

}  // namespace covey::intake
