#include "process/origins.h"

namespace covey::process {
namespace {

/// Longer texts count as foreign.
constexpr std::size_t longest_known_text = std::size_t{256} << 10;

}  // namespace

void Origins::note_written(const std::string& text) {
  if (text.empty() || text.size() > longest_known_text) return;
  const std::lock_guard lock(mutex_);
  if (table_.try_emplace(text).second) bytes_ += text.size();
}

void Origins::note_foreign(const std::string& text) {
  if (text.size() <= longest_known_text && text.find_first_of("'\"") != text.npos)
    add({{text, {0, text.size()}}});
}

void Origins::note_joined(const std::vector<Piece>& parts, const std::string& whole) {
  if (whole.size() > longest_known_text) return;
  std::vector<std::size_t> offsets;
  std::size_t at = 0;
  for (const Piece& part : parts) {
    for (const Piece& piece : part.written ? std::vector{part} : pieces(part.text)) {
      if (!piece.written) offsets.insert(offsets.end(), {at, at + piece.text.size()});
      at += piece.text.size();
    }
  }
  add({{whole, std::move(offsets)}});
}

std::vector<Origins::Piece> Origins::pieces(const std::string& text) const {
  if (text.empty()) return {};
  const std::lock_guard lock(mutex_);
  const auto known = table_.find(text);
  if (known == table_.end()) return {{text, false}};
  std::vector<Piece> found;
  std::size_t from = 0;
  bool written = true;
  for (const std::size_t offset : known->second) {
    if (offset > from) found.push_back({text.substr(from, offset - from), written});
    from = offset;
    written = !written;
  }
  if (from < text.size()) found.push_back({text.substr(from), true});
  return found;
}

bool Origins::is_written(const std::string& text) const {
  const std::lock_guard lock(mutex_);
  const auto known = table_.find(text);
  return known != table_.end() && known->second.empty();
}

Origins::Table Origins::table() const {
  const std::lock_guard lock(mutex_);
  return table_;
}

void Origins::add(Table more) {
  const std::lock_guard lock(mutex_);
  for (auto& [text, offsets] : more) {
    if (table_.insert_or_assign(text, std::move(offsets)).second) bytes_ += text.size();
  }
}

std::size_t Origins::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace covey::process
