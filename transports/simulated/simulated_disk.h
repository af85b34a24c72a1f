#pragma once

#include <map>
#include <vector>

#include "simulated/timeline.h"
#include "stack/disk.h"

namespace covey::sim {

/// A folder in memory. It outlives processes, and tells apart what has been written from what has
/// been synced.
class SimulatedDisk final : public Disk {
 public:
  SimulatedDisk(Timeline& timeline, std::string location)
      : timeline_(&timeline), location_(std::move(location)) {}

  /// Of each write that was not synced, all, none or a part is kept.
  void lose_power();
  /// That many more changes succeed, and then all fail until `repair`.
  void fail_after(std::size_t changes) { changes_left_ = changes; }
  void repair() { changes_left_ = SIZE_MAX; }
  void wipe() { files_.clear(); }
  /// Changes a byte of a file, cuts a file short, or removes one.
  void damage();
  /// What a backup program would make of it.
  SimulatedDisk copied() const;
  /// Only what has been synced.
  SimulatedDisk synced() const;

  std::string location() const override { return location_; }
  std::optional<std::string> read(const std::string& file) override;
  void create(const std::string& file) override;
  std::uint64_t birth(const std::string& file) override { return files_.at(file).birth; }
  void write(const std::string& file, std::uint64_t offset, std::string_view bytes) override;
  void sync(const std::string& file) override;
  void rename(const std::string& from, const std::string& to) override;

 private:
  struct Write {
    void apply_to(std::string& file) const;

    std::size_t offset;
    std::string bytes;
  };
  struct File {
    std::uint64_t birth = 0;
    std::string durable;
    std::vector<Write> unsynced;
  };

  void count_change();

  Timeline* timeline_;
  std::string location_;
  std::map<std::string, File> files_;
  std::uint64_t last_birth_ = 0;
  std::size_t changes_left_ = SIZE_MAX;
};

}  // namespace covey::sim
