#include "process/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>

#include "process/fault.h"
#include "runtime/spawn.h"
#include "store/store.h"

namespace covey::process {
namespace {

runtime::Descriptor open_file(const std::filesystem::path& path, int flags) {
  const std::string action = "open " + path.string();
  // Without NONBLOCK, opening a named pipe would wait for ever.
  return {::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666), action.c_str()};
}

void write_all(const runtime::Descriptor& file, std::string_view content,
               const std::filesystem::path& path) {
  while (!content.empty()) {
    const ssize_t written = ::write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) runtime::throw_errno("write " + path.string());
    if (written > 0) content.remove_prefix(static_cast<std::size_t>(written));
  }
  if (::fsync(file.get()) != 0) runtime::throw_errno("write " + path.string());
}

void sync_folder_of(const std::filesystem::path& path) {
  ::fsync(open_file(path.parent_path(), O_RDONLY).get());
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::size_t limit) {
  const runtime::Descriptor file = open_file(path, O_RDONLY);
  const auto check = [&](std::size_t size) {
    if (size > limit) throw Fault(fmt::format("{} is over {} MiB", path.string(), limit >> 20));
  };
  check(file_size(path));
  std::string content;
  content.reserve(file_size(path));
  std::array<char, 65536> buffer;
  for (ssize_t got = 0; (got = ::read(file.get(), buffer.data(), buffer.size())) != 0;) {
    if (got < 0 && errno != EINTR) runtime::throw_errno("read " + path.string());
    if (got > 0) check(content.append(buffer.data(), static_cast<std::size_t>(got)).size());
  }
  return content;
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  const std::filesystem::path partial = path.parent_path() / (".covey-" + store::random_identity());
  try {
    write_all(open_file(partial, O_WRONLY | O_CREAT | O_EXCL), content, path);
    rename(partial, path);
  } catch (const std::system_error&) {
    ::unlink(partial.c_str());
    throw;
  }
  sync_folder_of(path);
}

void append_to_file(const std::filesystem::path& path, std::string_view content) {
  const runtime::Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  ::flock(file.get(), LOCK_EX);
  const off_t length = ::lseek(file.get(), 0, SEEK_END);
  try {
    write_all(file, content, path);
  } catch (const std::system_error&) {
    if (::ftruncate(file.get(), length) == 0) throw;
    throw Fault(fmt::format("only a part could be added to {}", path.string()));
  }
  if (length == 0) sync_folder_of(path);
}

bool CollectedFiles::add(const std::filesystem::path& file) {
  const std::lock_guard lock(mutex_);
  return files_.insert(absolute(file).lexically_normal()).second;
}

void CollectedFiles::forget(const std::filesystem::path& file) {
  const std::lock_guard lock(mutex_);
  files_.erase(absolute(file).lexically_normal());
}

void CollectedFiles::delete_all() {
  const std::lock_guard lock(mutex_);
  for (const std::filesystem::path& file : std::exchange(files_, {})) remove(file);
}

bool is_fault_of_surroundings(const std::error_code& code) {
  using enum std::errc;
  return code == no_space_on_device || code == read_only_file_system ||
         code == too_many_files_open || code == too_many_files_open_in_system ||
         code == not_enough_memory || code == std::error_code(EDQUOT, code.category());
}

}  // namespace covey::process
