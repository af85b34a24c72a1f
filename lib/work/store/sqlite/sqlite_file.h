#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// A SQLite database as a file: its permissions, its file system and copies of it.
namespace covey::store::sql {

/// Added to a store's path, these give its file and those that stay beside it while it is in use.
inline constexpr std::array store_file_suffixes{"", "-wal", "-shm", "-turn"};

/// Creates the file if need be, and makes it and the files beside it the owner's alone. Throws
/// `ConfigError` if that cannot be done, or if it is on a network file system.
void prepare_store_file(const std::string& path);

/// Whether a file system of this type, as /proc/mounts names it, may be shared between hosts.
bool is_network_file_system(std::string_view type);

/// The same for all processes that open this file, and different for each of its copies.
std::string file_fingerprint(const std::string& path);

/// Copies one consistent state of a database, which may be in use, over the contents of another.
void copy_database(const std::string& from, const std::string& to);

/// Takes a database that nobody uses out of WAL mode, so that it can be read from read-only media.
void drop_write_ahead_log(const std::string& path);

/// Whether the file is no database, or fails SQLite's own check.
bool is_damaged(const std::string& path);

}  // namespace covey::store::sql
