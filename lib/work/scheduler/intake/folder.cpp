#include "scheduler/intake/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "store/store.h"
#include "store/text.h"

namespace covey::intake {
namespace {

constexpr store::WallTime draft_lifetime = 3'600'000;

bool is_refused_access(const std::system_error& error) {
  return error.code() == std::errc::permission_denied ||
         error.code() == std::errc::operation_not_permitted;
}

}  // namespace

Folder::Folder(std::shared_ptr<Files> files, Plan plan, StoreIdentities identities)
    : files_(std::move(files)),
      plan_(std::move(plan)),
      identities_(std::move(identities)),
      watch_(*files_, plan_),
      journal_(*files_, plan_.folder, identities_.store),
      destinations_(*files_, plan_) {}

void Folder::scan(TimePoint now, TimePoint last_ended) {
  if (!std::exchange(fault_is_new_, false)) fault_.clear();
  claimed_ = false;
  watch_.scan(now, last_ended);
  claim_folder(*files_, plan_.folder, identities_);
  claimed_ = true;
}

Folder::Survey Folder::survey() {
  const FolderWatch::Census& census = watch_.census();
  return {census, watch_.next() != nullptr, journal_.current(),
          fault_.empty() ? census.dispute : fault_};
}

std::string Folder::reason_against(const FolderWatch::File& file) const {
  if (file.info.kind == FileInfo::Kind::link) return "it is a symbolic link, which is not followed";
  if (file.info.kind != FileInfo::Kind::regular) return "it is not a regular file";
  if (file.name.size() > store::max_name_bytes || !store::is_text(file.name))
    return "its name is not UTF-8 text";
  if (file.info.size <= plan_.rule.max_bytes) return {};
  return fmt::format("it has {} bytes, and intake.{}.maxSize is {}", file.info.size, plan_.id,
                     plan_.rule.max_bytes);
}

/// Returns nothing if the file has gone or changed since it was found complete.
std::optional<Batch::Entry> Folder::read(const FolderWatch::File& file) {
  const Path path = plan_.folder / file.name;
  if (files_->info(path) != file.info) return std::nullopt;
  Batch::Entry entry{file.name, file.info.size, file.info.modified, {}, reason_against(file), true};
  if (!entry.reason.empty()) return entry;
  try {
    std::optional<std::string> content = files_->read(path, file.info.size + 1);
    if (!content || std::ssize(*content) != entry.size) return std::nullopt;
    entry.digest = store::digest_of(*content);
    entry.document = Bytes(std::move(*content));
  } catch (const std::system_error& error) {
    if (!is_refused_access(error)) throw;
    entry.reason = "the node may not read it: " + error.code().message();
  }
  return files_->info(path) == file.info ? std::optional(std::move(entry)) : std::nullopt;
}

std::optional<Batch> Folder::open(const std::string& token, std::size_t limit,
                                  store::WallTime now) {
  Batch batch{token, plan_.id, plan_.rule};
  std::vector<FileInfo> seen;
  std::int64_t bytes = 0;
  limit = std::min(limit, most_batch_files);
  for (const FolderWatch::File* file; seen.size() < limit && (file = watch_.next()) != nullptr;) {
    if (!seen.empty() && bytes + file->info.size > most_batch_bytes) break;
    try {
      if (std::optional<Batch::Entry> entry = read(*file)) {
        bytes += std::ssize(entry->document);
        batch.entries.push_back(std::move(*entry));
        seen.push_back(file->info);
      }
      watch_.pop();
    } catch (const std::system_error& error) {
      fault_ = error.what();
      fault_is_new_ = true;
      plan_.rule.order_key.empty() ? watch_.pop() : watch_.hold();
    }
  }
  if (seen.empty()) return std::nullopt;
  try {
    if (plan_.rule.keep_done != Duration::zero()) destinations_.prepare_done(now);
    const auto is_rejected = [](const Batch::Entry& entry) { return !entry.reason.empty(); };
    if (std::ranges::any_of(batch.entries, is_rejected)) check_rejects();
    if (!journal_.open(batch)) {
      watch_.hold();
      return std::nullopt;
    }
  } catch (const std::exception&) {
    watch_.hold();
    throw;
  }
  // Another node may have taken these files since they were read.
  for (std::size_t index = 0; index < seen.size(); ++index) {
    Batch::Entry& entry = batch.entries[index];
    const Path path = plan_.folder / entry.name;
    if (files_->info(path) != seen[index]) entry.present = holds(path, entry, entry.document);
  }
  return batch;
}

void Folder::check_rejects() {
  if (files_->info(plan_.rejects / ".") != files_->info(plan_.folder / ".")) return;
  throw Error(fmt::format("{} leads to the watched folder, so rejected files would be taken again",
                          plan_.rejects.native()));
}

bool Folder::holds(const Path& path, const Batch::Entry& entry, Bytes& document) {
  const std::optional<FileInfo> info = files_->info(path);
  if (!info || info->size != entry.size) return false;
  if (!entry.reason.empty()) return info->modified == entry.modified;
  std::optional<std::string> content = files_->read(path, entry.size + 1);
  if (!content || store::digest_of(*content) != entry.digest) return false;
  document = Bytes(std::move(*content));
  return true;
}

void Folder::load(Batch& batch) {
  std::set<std::size_t> staged;
  for (const BatchJournal::Staged& file : journal_.staged(batch.token)) staged.insert(file.index);
  if (!journal_.is_staging(batch.token)) return;
  for (std::size_t index = 0; index < batch.entries.size(); ++index) {
    Batch::Entry& entry = batch.entries[index];
    entry.present =
        !staged.contains(index) && holds(plan_.folder / entry.name, entry, entry.document);
  }
}

void Folder::stage(const Batch& batch, const std::string& attempt) {
  for (std::size_t index = 0; index < batch.entries.size(); ++index) {
    const Batch::Entry& entry = batch.entries[index];
    if (!entry.present) continue;
    const std::optional<FileInfo> info = files_->info(plan_.folder / entry.name);
    if (info && info->size == entry.size) journal_.stage(batch, index, attempt);
  }
  journal_.end_staging(batch.token);
}

std::vector<std::string> Folder::close(const Batch& batch, const std::string& attempt,
                                       store::WallTime now) {
  stage(batch, attempt);
  std::vector<std::string> rejections;
  const auto tag = [&](std::size_t index) { return fmt::format("{}-{}", batch.token, index); };
  const auto reject = [&](const Path& file, std::size_t index, const std::string& reason) {
    const Path path =
        destinations_.put_rejected(file, batch.entries[index].name, tag(index), reason);
    if (!path.empty()) rejections.push_back(shown_name(path.native()) + " is rejected: " + reason);
  };
  // A file may have been replaced just before it was staged. Those go back first, so that after a
  // crash none can pass for the listed one.
  std::map<std::size_t, Path> listed;
  for (const auto& [index, file] : journal_.staged(batch.token)) {
    if (index >= batch.entries.size()) continue;
    const Batch::Entry& entry = batch.entries[index];
    if (Bytes content; !listed.contains(index) && holds(file, entry, content)) {
      listed[index] = file;
    } else if (files_->move(file, plan_.folder / entry.name) == Files::Move::taken) {
      reject(file, index, "it has not been stored, and a newer file has taken its name");
    }
  }
  const bool keeps = batch.rule.keep_done != Duration::zero();
  const Path day = keeps ? destinations_.prepare_done(now) : Path();
  for (const auto& [index, file] : listed) {
    const Batch::Entry& entry = batch.entries[index];
    if (!entry.reason.empty()) {
      reject(file, index, entry.reason);
    } else {
      keeps ? destinations_.put_done(file, day, entry.name, tag(index)) : files_->remove(file);
    }
  }
  journal_.close(batch.token);
  return rejections;
}

bool Folder::tidy(store::WallTime now) {
  if (!claimed_) return false;
  journal_.remove_drafts((now - draft_lifetime) * 1'000'000);
  return destinations_.purge(now);
}

}  // namespace covey::intake
