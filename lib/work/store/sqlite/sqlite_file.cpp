#include "store/sqlite/sqlite_file.h"

#include <fmt/core.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>

#include <mntent.h>

#include "store/error.h"

namespace covey::store::sql {
namespace {

using Handle = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

/// The type of the file system that holds this absolute path, which need not exist.
std::string file_system_of(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(setmntent("/proc/self/mounts", "re"),
                                                     endmntent);
  std::string type;
  std::size_t longest = 0;
  mntent mount{};
  std::array<char, 8192> buffer{};
  while (mounts && getmntent_r(mounts.get(), &mount, buffer.data(), buffer.size()) != nullptr) {
    std::string folder = mount.mnt_dir;
    if (!folder.ends_with('/')) folder += '/';
    if (folder.size() < longest || !(path + "/").starts_with(folder)) continue;
    longest = folder.size();
    type = mount.mnt_type;
  }
  return type;
}

/// No usual umask gives 0660, so a file with that mode was shared with its group on purpose.
void make_private(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return;
  const mode_t mode = file.st_mode & 0777;
  if ((mode & 0077) == 0 || mode == 0660 || ::chmod(path.c_str(), mode & 0700) == 0) return;
  if (errno == ENOENT) return;  // Another process has just closed the database.
  throw ConfigError(fmt::format("other users can read {}, and this user cannot change that: {}",
                                path, std::generic_category().message(errno)));
}

Handle open_existing(const std::string& path) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
  Handle handle(opened, sqlite3_close_v2);
  if (code != SQLITE_OK) throw Error(fmt::format("cannot open {}: {}", path, sqlite3_errstr(code)));
  constexpr int lock_patience_ms = 60'000;
  sqlite3_busy_timeout(opened, lock_patience_ms);
  return handle;
}

}  // namespace

bool is_network_file_system(std::string_view type) {
  constexpr std::array<std::string_view, 17> shared{
      "nfs",  "nfs4", "cifs",  "smb3",   "smbfs", "ceph",   "afs",    "coda",  "lustre",
      "gpfs", "gfs2", "ocfs2", "beegfs", "pvfs2", "wekafs", "vboxsf", "prl_fs"};
  // Most programs behind FUSE fetch their files from elsewhere, so the local ones are listed.
  constexpr std::array<std::string_view, 6> local{"fuse.fuse-overlayfs", "fuse.gocryptfs",
                                                  "fuse.encfs",          "fuse.mergerfs",
                                                  "fuse.grpcfuse",       "fuse.shfs"};
  if (type == "fuse" || type.starts_with("fuse.")) return std::ranges::count(local, type) == 0;
  return std::ranges::count(shared, type) > 0;
}

void prepare_store_file(const std::string& path) {
  if (const std::string type = file_system_of(path); is_network_file_system(type)) {
    throw ConfigError(fmt::format(
        "{} is on a network file system ({}), where SQLite cannot keep its promises; put it on a "
        "local disk, or use PostgreSQL",
        path, type));
  }
  // Closing a descriptor would drop this process's SQLite locks on the file, so none is opened. If
  // this fails, the file exists already, or SQLite will give the reason.
  ::mknod(path.c_str(), S_IFREG | 0600, 0);
  for (const char* suffix : store_file_suffixes) make_private(path + suffix);
}

std::string file_fingerprint(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0) throw Unreachable(path + " has been deleted or moved");
  // The boot id is included, because a copy of a whole machine has the same device and inode.
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return fmt::format("{}/{}/{}", boot, file.st_dev, file.st_ino);
}

void copy_database(const std::string& from, const std::string& to) {
  const Handle source = open_existing(from);
  const Handle target = open_existing(to);
  sqlite3_backup* copy = sqlite3_backup_init(target.get(), "main", source.get(), "main");
  // One step is one read transaction, which writers to the source do not wait for.
  const int code = copy != nullptr ? sqlite3_backup_step(copy, -1) : sqlite3_errcode(target.get());
  sqlite3_backup_finish(copy);
  if (code == SQLITE_DONE) return;
  throw Error(fmt::format("cannot copy {} to {}: {}", from, to, sqlite3_errstr(code)));
}

void drop_write_ahead_log(const std::string& path) {
  const int code = sqlite3_exec(open_existing(path).get(), "PRAGMA journal_mode = DELETE", nullptr,
                                nullptr, nullptr);
  if (code != SQLITE_OK)
    throw Error(fmt::format("cannot write {}: {}", path, sqlite3_errstr(code)));
}

bool is_damaged(const std::string& path) {
  const auto stop_at_fault = [](void*, int, char** values, char**) {
    return std::string_view(values[0]) == "ok" ? 0 : 1;
  };
  const int code = sqlite3_exec(open_existing(path).get(), "PRAGMA quick_check(1)", stop_at_fault,
                                nullptr, nullptr);
  return code == SQLITE_NOTADB || code == SQLITE_CORRUPT || code == SQLITE_ABORT;
}

}  // namespace covey::store::sql
