#include "consensus/log_file.h"

#include <fmt/core.h>

#include "base/byte_order.h"
#include "base/hash.h"
#include "covey/error.h"

namespace covey::raft {
namespace {

constexpr std::uint32_t log_format = 1;
constexpr const char* log_name = "log";
constexpr const char* synced_name = "synced";
constexpr const char* draft_name = "draft";
constexpr std::size_t record_prefix_bytes = 12;

std::string record_prefix(std::string_view bytes) {
  std::string prefix;
  append_integer(prefix, static_cast<std::uint32_t>(bytes.size()));
  append_integer(prefix, stable_hash(bytes, stable_hash(prefix)));
  return prefix;
}

/// Takes the first record off `rest`. None if it is incomplete or its checksum is wrong.
std::optional<std::string_view> take_record(std::string_view& rest) {
  if (rest.size() < record_prefix_bytes) return {};
  const auto bytes = rest.substr(record_prefix_bytes, load_integer<std::uint32_t>(&rest.front()));
  if (!rest.starts_with(record_prefix(bytes))) return {};
  rest.remove_prefix(record_prefix_bytes + bytes.size());
  return bytes;
}

template <typename Message>
bool take_message(std::string_view& rest, Message& message) {
  const auto bytes = take_record(rest);
  return bytes && message.ParseFromArray(bytes->data(), static_cast<int>(bytes->size()));
}

/// False if the update would leave a gap.
bool fold(wire::LogUpdate& update, wire::LogUpdate& whole) {
  auto& entries = *whole.mutable_entries();
  const Index kept = update.first() - whole.first();
  if (kept > static_cast<Index>(entries.size())) return false;
  entries.DeleteSubrange(static_cast<int>(kept), entries.size() - static_cast<int>(kept));
  for (wire::Entry& entry : *update.mutable_entries()) entries.Add(std::move(entry));
  *whole.mutable_state() = update.state();
  return true;
}

}  // namespace

void LogFile::throw_damaged(std::string_view fault) const {
  throw Error(fmt::format(
      "the log in {} is damaged ({}), so this member must not vote with it. Move that folder away "
      "and start the member again: the other voters will give it a new log",
      location(), fault));
}

std::optional<LogContents> LogFile::load() {
  const auto synced_file = disk_->read(synced_name);
  auto file = disk_->read(log_name);
  if (!synced_file && !file) {
    disk_->create(draft_name);
    write_synced(draft_name);
    disk_->sync(draft_name);
    disk_->rename(draft_name, synced_name);
    return {};
  }
  std::string_view rest = synced_file ? std::string_view(*synced_file) : "";
  const auto synced = take_record(rest);
  if (!synced || synced->size() != 16) throw_damaged("the file 'synced' is missing or unreadable");
  const auto generation = load_integer<std::uint64_t>(&synced->front());
  if (!file && generation == 0) return {};
  if (!file) throw_damaged("the file 'log' is missing");
  LogContents contents =
      parse(Bytes(std::move(*file)), generation, load_integer<std::uint64_t>(synced->data() + 8));
  generation_ = contents.head.generation();
  contents.copied = contents.head.birth() != disk_->birth(log_name);
  return contents;
}

LogContents LogFile::parse(const Bytes& file, std::uint64_t generation,
                           std::uint64_t synced) const {
  LogContents contents;
  std::string_view rest = file.view();
  if (!take_message(rest, contents.head)) throw_damaged("its first record is unreadable");
  if (contents.head.format() != log_format) {
    throw Error(fmt::format("the log in {} was written by a later release of Covey", location()));
  }
  const auto snapshot = take_record(rest);
  if (!snapshot) throw_damaged("its snapshot is unreadable");
  contents.snapshot = Bytes(std::string(*snapshot));
  for (wire::LogUpdate update; take_message(rest, update);) {
    if (!fold(update, *contents.head.mutable_update())) throw_damaged("entries are missing");
  }
  const std::size_t whole = file.size() - rest.size();
  if (contents.head.generation() < generation) throw_damaged("it is older than it was");
  if (contents.head.generation() == generation && whole < synced) {
    throw_damaged(fmt::format("only {} of its {} bytes are readable", whole, synced));
  }
  return contents;
}

void LogFile::rewrite(wire::LogHead head, std::string_view snapshot) {
  disk_->create(draft_name);
  head.set_format(log_format);
  head.set_generation(++generation_);
  head.set_birth(disk_->birth(draft_name));
  length_ = 0;
  write_record(draft_name, head.SerializeAsString());
  write_record(draft_name, snapshot);
  disk_->sync(draft_name);
  disk_->rename(draft_name, log_name);
  write_synced(synced_name);
}

void LogFile::append(const wire::LogUpdate& update) {
  write_record(log_name, update.SerializeAsString());
  disk_->sync(log_name);
  write_synced(synced_name);
}

void LogFile::sync_length() {
  disk_->sync(synced_name);
}

void LogFile::write_record(const std::string& file, std::string_view bytes) {
  disk_->write(file, length_, record_prefix(bytes));
  disk_->write(file, length_ + record_prefix_bytes, bytes);
  length_ += record_prefix_bytes + bytes.size();
}

/// The record is far smaller than a sector, so no crash tears it.
void LogFile::write_synced(const std::string& file) {
  std::string bytes;
  append_integer(bytes, generation_);
  append_integer(bytes, length_);
  disk_->write(file, 0, record_prefix(bytes) + bytes);
}

}  // namespace covey::raft
