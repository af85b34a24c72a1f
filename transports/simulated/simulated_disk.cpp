#include "simulated/simulated_disk.h"

#include <utility>

#include "covey/error.h"

namespace covey::sim {
namespace {

/// A real sector is larger. Small ones let small records tear.
constexpr std::size_t sector_bytes = 32;

}  // namespace

void SimulatedDisk::Write::apply_to(std::string& file) const {
  file.resize(std::max(file.size(), offset + bytes.size()));
  file.replace(offset, bytes.size(), bytes);
}

void SimulatedDisk::lose_power() {
  const double kept = timeline_->chance(0.5) ? 0 : 0.8;
  for (auto& [name, file] : files_) {
    for (const Write& write : std::exchange(file.unsynced, {})) {
      for (std::size_t at = 0; at < write.bytes.size(); at += sector_bytes) {
        if (!timeline_->chance(kept)) continue;
        Write{write.offset + at, write.bytes.substr(at, sector_bytes)}.apply_to(file.durable);
      }
    }
  }
}

void SimulatedDisk::damage() {
  if (files_.empty()) return;
  for (auto& [name, file] : files_) {
    for (const Write& write : std::exchange(file.unsynced, {})) write.apply_to(file.durable);
  }
  const auto chosen = std::next(files_.begin(), timeline_->below(files_.size()));
  std::string& bytes = chosen->second.durable;
  if (bytes.empty() || timeline_->chance(0.1)) {
    files_.erase(chosen);
  } else if (timeline_->chance(0.3)) {
    bytes.resize(timeline_->below(bytes.size()));
  } else {
    bytes[timeline_->below(bytes.size())] ^= 0x10;
  }
}

SimulatedDisk SimulatedDisk::copied() const {
  SimulatedDisk copy = synced();
  for (auto& [name, file] : copy.files_) file.birth = ++copy.last_birth_;
  return copy;
}

SimulatedDisk SimulatedDisk::synced() const {
  SimulatedDisk copy = *this;
  copy.repair();
  for (auto& [name, file] : copy.files_) file.unsynced.clear();
  return copy;
}

void SimulatedDisk::count_change() {
  if (changes_left_ == 0) throw Error("the disk has failed");
  --changes_left_;
}

std::optional<std::string> SimulatedDisk::read(const std::string& file) {
  const auto found = files_.find(file);
  if (found == files_.end()) return {};
  std::string bytes = found->second.durable;
  for (const Write& write : found->second.unsynced) write.apply_to(bytes);
  return bytes;
}

void SimulatedDisk::create(const std::string& file) {
  count_change();
  files_[file] = {++last_birth_};
}

void SimulatedDisk::write(const std::string& file, std::uint64_t offset, std::string_view bytes) {
  count_change();
  std::vector<Write>& unsynced = files_.at(file).unsynced;
  // A file that is overwritten again and again, and never synced, must not grow without end.
  if (unsynced.size() > 4 && unsynced.back().offset == offset) unsynced.pop_back();
  unsynced.push_back({offset, std::string(bytes)});
}

void SimulatedDisk::sync(const std::string& file) {
  count_change();
  File& synced = files_.at(file);
  for (const Write& write : std::exchange(synced.unsynced, {})) write.apply_to(synced.durable);
}

void SimulatedDisk::rename(const std::string& from, const std::string& to) {
  count_change();
  files_[to] = std::move(files_.extract(from).mapped());
}

}  // namespace covey::sim
