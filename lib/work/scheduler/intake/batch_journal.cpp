#include "scheduler/intake/batch_journal.h"

#include <fmt/core.h>

#include <charconv>

#include "covey/error.h"
#include "scheduler/intake/records.h"
#include "store/store.h"

namespace covey::intake {
namespace {

constexpr std::size_t seal_bytes = 32;
constexpr std::size_t most_list_bytes = std::size_t{4} << 20;
constexpr std::size_t most_journal_names = 100'000;

}  // namespace

std::string BatchJournal::seal(const std::string& token, std::string_view list) const {
  return store::digest_of(secret_ + token + store::digest_of(list));
}

std::string BatchJournal::current() {
  const Path slot = root_ / "batch";
  if (!files_.has_real_folder(root_) || !files_.has_real_folder(slot)) return {};
  const std::vector<std::string> names = files_.names(slot, 1);
  if (names.empty()) {
    files_.remove(slot);
    return {};
  }
  files_.has_real_folder(slot / names.front());
  return Path(names.front()).stem();
}

bool BatchJournal::open(const Batch& batch) {
  const Path draft = root_ / ("new-" + batch.token);
  const std::string list = encode(batch);
  files_.make_real_folder(root_);
  try {
    files_.make_folder(draft);
    files_.make_folder(draft / batch.token);
    files_.write(draft / batch.token / "list", seal(batch.token, list) + list);
    files_.sync(draft / batch.token);
    files_.sync(draft);
  } catch (const std::system_error&) {
    remove_draft(draft, batch.token);
    throw;
  }
  if (files_.move(draft, root_ / "batch") != Files::Move::moved) {
    remove_draft(draft, batch.token);
    return false;
  }
  files_.sync(root_);
  return true;
}

std::optional<Batch> BatchJournal::read(const std::string& token) {
  std::optional<std::string> text = files_.read(staging(token) / "list", most_list_bytes);
  if (!text) text = files_.read(sorting(token) / "list", most_list_bytes);
  if (!text) {
    files_.remove(sorting(token));
    if (current() != token) return std::nullopt;
  }
  if (!text || text->size() < seal_bytes ||
      text->substr(0, seal_bytes) != seal(token, text->substr(seal_bytes))) {
    throw Error(
        fmt::format("{} was not written by this cluster. If no other takes files from "
                    "here, save the files in it and delete it",
                    (root_ / "batch").native()));
  }
  // Its node may have been killed before the rename was on the disk.
  files_.sync(root_);
  Batch batch = decode_batch(text->substr(seal_bytes));
  batch.token = token;
  return batch;
}

bool BatchJournal::is_staging(const std::string& token) {
  return files_.has_real_folder(staging(token));
}

void BatchJournal::stage(const Batch& batch, std::size_t index, const std::string& attempt) {
  files_.move(folder_ / batch.entries[index].name,
              staging(batch.token) / fmt::format("{}-{}", index, attempt));
}

void BatchJournal::end_staging(const std::string& token) {
  // After a power failure, a stored file must not be back in the folder with its list gone.
  files_.sync(staging(token));
  files_.sync(folder_);
  files_.move(staging(token), sorting(token));
}

std::vector<BatchJournal::Staged> BatchJournal::staged(const std::string& token) {
  const Path place = is_staging(token) ? staging(token) : sorting(token);
  std::vector<Staged> found;
  for (const std::string& name : files_.names(place, most_journal_names)) {
    std::size_t index = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), index).ec == std::errc())
      found.push_back({index, place / name});
  }
  return found;
}

void BatchJournal::close(const std::string& token) {
  if (!staged(token).empty()) throw Error(fmt::format("cannot empty {}", sorting(token).native()));
  files_.sync(sorting(token));
  files_.remove(sorting(token) / "list");
  files_.remove(sorting(token));
  files_.remove(root_ / "batch");
}

void BatchJournal::remove_draft(const Path& draft, const std::string& token) {
  files_.remove(draft / token / "list");
  files_.remove(draft / token);
  files_.remove(draft);
}

void BatchJournal::remove_drafts(std::int64_t before) {
  if (!files_.has_real_folder(root_)) return;
  for (const std::string& name : files_.names(root_, most_journal_names)) {
    if (!name.starts_with("new-") && !name.starts_with("old-")) continue;
    const std::optional<FileInfo> info = files_.info(root_ / name);
    if (!info || info->kind != FileInfo::Kind::folder || info->changed >= before) continue;
    // Its node may only be frozen, and must not open a batch whose list has been removed.
    const std::string token = name.substr(4);
    const Path old = root_ / ("old-" + token);
    if (name.starts_with("new-")) files_.move(root_ / name, old);
    files_.has_real_folder(old / token);
    remove_draft(old, token);
  }
}

}  // namespace covey::intake
