#include <fmt/core.h>

#include "process/instance_data.h"

namespace covey::process {
namespace {

/// The file under whose name Sterling's processes read what `sci-set-property` has set.
constexpr std::string_view global_properties = "sciGlobalProcess";

}  // namespace

Bytes BranchData::document(const std::string& id) {
  return instance.document(id).content;
}

std::string BranchData::add(Document document) {
  // An id depends only on the branch's own past, so that a repeat after a crash gives the same.
  std::string id = fmt::format("doc-{}-{}{}", instance.row().id, path_, ++ids_made_);
  instance.put({{id, std::move(document)}});
  return id;
}

std::string BranchData::unique_id() {
  return fmt::format("{}-{}-{}{}", instance.row().submitted, instance.row().id, path_, ++ids_made_);
}

std::int64_t BranchData::now() {
  return instance.sources_.now();
}

std::string BranchData::property(const std::string& file, const std::string& key) {
  if (file == global_properties) return instance.note("property " + key);
  std::string value = instance.sources_.property(file, key);
  note_written(value);
  return value;
}

void BranchData::joined(const std::vector<xml::Piece>& parts, const std::string& whole) {
  if (instance.sources_.tracks_origins) instance.origins.note_joined(parts, whole);
}

void BranchData::loaded(xml::Element tree) {
  if (!instance.sources_.tracks_origins) return;
  instance.origins.note_foreign(tree.own_text());
  for (const auto& [name, value] : tree.attributes()) instance.origins.note_foreign(value);
  for (const xml::Element child : tree.children()) loaded(child);
}

void BranchData::note_written(const std::string& text) {
  if (instance.sources_.tracks_origins) instance.origins.note_written(text);
}

void BranchData::set_property(const std::string& key, const std::string& value) {
  instance.set_note("property " + key, value);
}

void BranchData::assign(const xml::Target& to, xml::Value value, bool append) {
  if (append && is_merged()) {
    appended_.insert(to.last_name());
    if (to.is_root() && value.nodes) {
      for (const xml::Element each : value.nodes->root().children()) appended_.emplace(each.name());
    }
  }
  most_bytes_ += to.assign(tree_.root(), std::move(value), append, *this);
  if (most_bytes_ > xml::max_bytes) check_limits();
}

bool BranchData::is_merged() const {
  return !path_.empty() || !instance.links().reply_key.empty();
}

xml::Names BranchData::merge(xml::Element base, xml::Element changed, const xml::Names& appended) {
  xml::Names conflicts = xml::merge_changes(tree_.root(), base, changed, appended);
  if (is_merged()) appended_.insert(appended.begin(), appended.end());
  most_bytes_ = tree_.root().extent().bytes;
  return conflicts;
}

void BranchData::change_whole(const std::function<void()>& change) {
  xml::Tree before = tree_.copy();
  try {
    change();
  } catch (...) {
    tree_ = std::move(before);
    most_bytes_ = tree_.root().extent().bytes;
    throw;
  }
}

void BranchData::check_limits() {
  const xml::Extent extent = tree_.root().extent();
  most_bytes_ = extent.bytes;
  xml::check_extent(extent);
}

void BranchData::set_status_report(std::string_view text) {
  const bool cut = text.size() > max_status_report_bytes;
  if (cut) text.remove_prefix(text.size() - max_status_report_bytes);
  status_report_ = (cut ? "[the beginning is left out] " : "") + xml::printable(text);
}

}  // namespace covey::process
