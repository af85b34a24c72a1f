#include "scheduler/intake/folder_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "covey/error.h"

namespace covey::intake {
namespace {

bool arrived_before(const FolderWatch::File& one, const FolderWatch::File& other) {
  return std::tie(one.info.changed, one.name) < std::tie(other.info.changed, other.name);
}

void keep_earliest(std::vector<FolderWatch::File>& files) {
  if (files.size() <= FolderWatch::most_files) return;
  std::ranges::nth_element(files, files.begin() + FolderWatch::most_files, arrived_before);
  files.resize(FolderWatch::most_files);
}

}  // namespace

void FolderWatch::scan(TimePoint now, TimePoint last_ended) {
  hold();
  census_ = {};
  Census census;
  std::vector<File> found = list(census);
  std::ranges::sort(found, arrived_before);
  complete_.clear();
  next_ = 0;
  bool overtakes = false;
  for (File& file : found) {
    const auto old = std::ranges::lower_bound(known_, file.name, {}, &File::name);
    if (old != known_.end() && old->name == file.name && old->info == file.info)
      file.since = old->since.value_or(last_ended);
    const bool settled = file.since && now - *file.since >= plan_.rule.settle;
    overtakes = overtakes || (!settled && !plan_.rule.order_key.empty());
    if (settled && !overtakes) complete_.push_back(file);
  }
  std::ranges::sort(found, {}, &File::name);
  known_ = std::move(found);
  census_ = std::move(census);
}

void FolderWatch::pop() {
  ++next_;
  --census_.pending;
}

std::vector<FolderWatch::File> FolderWatch::list(Census& census) {
  std::vector<File> found;
  const bool exists = files_.list(plan_.folder, [&](const std::string& name) {
    if (name.starts_with(".covey") || !is_wanted(name, census)) return true;
    const std::optional<FileInfo> info = files_.info(plan_.folder / name);
    if (!info || info->kind == FileInfo::Kind::folder) return true;
    refuse_own_file(name, *info);
    ++census.pending;
    found.push_back({name, *info});
    if (found.size() == 2 * most_files) keep_earliest(found);
    return true;
  });
  // It is not created, since it may be on a file system that has not been mounted yet.
  if (!exists) throw Error(fmt::format("there is no folder {}", plan_.folder.native()));
  census.inode = files_.info(plan_.folder / ".").value_or(FileInfo()).inode;
  keep_earliest(found);
  return found;
}

// Inodes are compared, since links may give the folder any path.
void FolderWatch::refuse_own_file(const std::string& name, const FileInfo& info) const {
  for (const Path& own : plan_.own_files) {
    if (own.filename() != name || files_.info(own).value_or(FileInfo()).inode != info.inode)
      continue;
    throw Error(
        fmt::format("its pattern matches {}, which the node itself needs, so no file is "
                    "taken; watch another folder, or narrow the pattern",
                    own.native()));
  }
}

bool FolderWatch::is_wanted(const std::string& name, Census& census) const {
  const Path path = plan_.folder / name;
  if (path == plan_.done || path == plan_.rejects) return false;
  const auto rival = std::ranges::find_if(
      plan_.rivals, [&](const auto& other) { return other.second.matches(name); });
  if (!plan_.rule.matches(name)) {
    if (rival == plan_.rivals.end()) ++census.ignored;
    return false;
  }
  if (rival == plan_.rivals.end()) return true;
  const std::optional<FileInfo> info = files_.info(path);
  if (!info || info->kind == FileInfo::Kind::folder) return false;
  ++census.pending;
  census.dispute = fmt::format(
      "{} is left alone, since intake {} matches it too; give the two "
      "patterns that do not overlap",
      shown_name(name), rival->first);
  return false;
}

}  // namespace covey::intake
