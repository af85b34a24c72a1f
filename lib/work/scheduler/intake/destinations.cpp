#include "scheduler/intake/destinations.h"

#include <cctz/time_zone.h>
#include <fmt/core.h>

#include "covey/error.h"

namespace covey::intake {
namespace {

/// Only a day's folder that has this file is ever purged, so no folder of the user's is.
constexpr const char* day_marker = ".covey-done";
constexpr std::size_t most_purged_at_once = 5000;
constexpr std::size_t most_days = 100'000;
/// This leaves room for a tag and `.reason` within the 255 bytes of a name.
constexpr std::size_t longest_tagged_name = 200;
constexpr std::size_t longest_plain_name = 248;
constexpr int most_names_tried = 100;

std::string day_name(store::WallTime time) {
  const std::chrono::sys_time<std::chrono::milliseconds> point{std::chrono::milliseconds(time)};
  return cctz::format("%Y-%m-%d", point, cctz::utc_time_zone());
}

/// The name for the first try is the file's own.
std::string name_for_try(int number, const std::string& name, const std::string& tag) {
  if (number == 1) return name;
  const std::string tagged = name.substr(0, longest_tagged_name) + "." + tag;
  return number == 2 ? tagged : fmt::format("{}-{}", tagged, number);
}

}  // namespace

/// A folder that the settings name may be a link, but not one where senders can write.
void Destinations::make_root(const Path& root) {
  root.parent_path() == settings_.folder ? files_.make_real_folder(root) : files_.make_folder(root);
}

Path Destinations::prepare_done(store::WallTime now) {
  make_root(settings_.done);
  Path day = settings_.done / day_name(now);
  files_.make_real_folder(day);
  if (!files_.info(day / day_marker) && files_.names(day, 1).empty())
    files_.write(day / day_marker, "Covey deletes this folder after the intake's keepDone.\n");
  return day;
}

void Destinations::put_done(const Path& file, const Path& day, const std::string& name,
                            const std::string& tag) {
  for (int number = 1; number <= most_names_tried; ++number) {
    if (files_.move(file, day / name_for_try(number, name, tag)) != Files::Move::taken) return;
  }
  throw Error(fmt::format("{} has no free name for {}", day.native(), shown_name(name)));
}

Path Destinations::put_rejected(const Path& file, const std::string& name, const std::string& tag,
                                const std::string& reason) {
  try {
    return reject_into(settings_.rejects, file, name, tag, reason + "\n");
  } catch (const std::system_error& error) {
    // A link or an unreadable file cannot be copied to another file system, and must not hold up
    // the files behind it.
    const Path nearby = settings_.folder / "rejects";
    if (settings_.rejects == nearby) throw;
    return reject_into(
        nearby, file, name, tag,
        fmt::format("{}\nIt is not in {}: {}\n", reason, settings_.rejects.native(), error.what()));
  }
}

Path Destinations::reject_into(const Path& root, const Path& file, const std::string& name,
                               const std::string& tag, const std::string& reason) {
  make_root(root);
  for (int number = name.size() > longest_plain_name ? 2 : 1; number <= most_names_tried;
       ++number) {
    if (!files_.info(file)) return {};
    Path target = root / name_for_try(number, name, tag);
    const Path note = target.native() + ".reason";
    // The same reason without its file was left by a node that was killed here.
    if (files_.info(target) ||
        (files_.info(note) && files_.read(note, reason.size() + 1) != reason))
      continue;
    files_.write(note, reason);
    const Files::Move result = files_.move(file, target);
    if (result != Files::Move::taken) return result == Files::Move::moved ? target : Path();
  }
  throw Error(fmt::format("{} has no free name for {}", root.native(), shown_name(name)));
}

bool Destinations::purge(store::WallTime now) {
  const std::optional<Duration>& keep = settings_.rule.keep_done;
  if (!keep ||
      (settings_.done.parent_path() == settings_.folder && !files_.has_real_folder(settings_.done)))
    return false;
  const std::string first_kept = day_name(now - *keep / std::chrono::milliseconds(1));
  for (const std::string& name : files_.names(settings_.done, most_days)) {
    if (name >= first_kept) break;
    const Path day = settings_.done / name;
    const std::optional<FileInfo> info = files_.info(day);
    const bool own = name.size() == first_kept.size() && name[4] == '-' && info &&
                     info->kind == FileInfo::Kind::folder && files_.info(day / day_marker);
    if (own && purge_day(day)) return true;
  }
  return false;
}

/// Returns whether it has stopped at the limit.
bool Destinations::purge_day(const Path& day) {
  std::size_t removed = 0;
  files_.list(day, [&](const std::string& name) {
    const std::optional<FileInfo> info = files_.info(day / name);
    if (name == day_marker || !info || info->kind == FileInfo::Kind::folder) return true;
    files_.remove(day / name);
    return ++removed < most_purged_at_once;
  });
  if (removed == most_purged_at_once) return true;
  files_.remove(day / day_marker);
  files_.remove(day);
  return false;
}

}  // namespace covey::intake
