#include "process/instance_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"
#include "process/parcel.h"
#include "process/stored_origins.h"

namespace covey::process {
namespace {

/// Room for the largest document and the one that replaces it.
constexpr std::size_t max_all_document_bytes = 2 * store::max_document_bytes + (64 << 20);
constexpr std::size_t max_branches = 1000;
constexpr std::size_t max_forked_bytes = std::size_t{64} << 20;
constexpr std::size_t max_notes = 10'000;
constexpr std::size_t growth_bytes = std::size_t{32} << 20;
constexpr std::size_t growth_documents = 500;

void put_child(stored::InstanceData::Child& out, const InstanceData::Child& child) {
  out.set_process(child.process);
  out.set_reply_key(child.reply_key);
  out.set_branch(child.branch);
}

void set_pair(stored::InstanceData::Pair& pair, const std::string& key, const std::string& value) {
  pair.set_key(key);
  pair.set_value(value);
}

}  // namespace

std::vector<std::string> documents_named_in(std::string_view text) {
  constexpr std::string_view prefix = "doc-";
  std::vector<std::string> ids;
  for (std::size_t at = 0; (at = text.find(prefix, at)) != text.npos;) {
    const std::size_t begin = std::exchange(
        at, std::min(text.find_first_not_of("0123456789.-", at + prefix.size()), text.size()));
    const std::string_view id = text.substr(begin, at - begin);
    ids.emplace_back(id.substr(0, id.find_last_not_of(".-") + 1));
  }
  return ids;
}

std::string first_document_id(store::InstanceId instance) {
  return fmt::format("doc-{}-0", instance);
}

InstanceData::InstanceData(const store::Instance& row, Bytes document,
                           std::span<const Bytes> attachments, Sources sources)
    : row_(row),
      links_(store::links_of(row)),
      row_document_(std::move(document)),
      sources_(std::move(sources)) {
  if (attachments.size() != links_.attachments.size()) throw Error("its attachments are missing");
  for (std::size_t i = 0; i < attachments.size(); ++i)
    attached_[links_.attachments[i].name] = attachments[i];
  const auto data = attached_.find(data_attachment);
  data != attached_.end() ? load(data->second) : begin();
  loaded_bytes_ = document_bytes_ + origins.bytes();
  loaded_count_ = documents_.size();
}

BranchData& InstanceData::add_branch(const std::string& path, xml::Tree tree) {
  BranchData& added = branches_.try_emplace(path, *this, path, std::move(tree)).first->second;
  added.most_bytes_ = added.process_data().extent().bytes;
  return added;
}

void InstanceData::begin() {
  if (const std::optional<Bytes> bytes = start()) {
    Parcel parcel = unpack_start(*bytes, row_document_);
    add_branch("", std::move(parcel.content));
    notes_ = std::move(parcel.notes);
    origins.add(std::move(parcel.origins));
    return put(std::move(parcel.documents));
  }
  const xml::Element root = add_branch("", xml::Tree("ProcessData")).process_data();
  if (row_document_.empty() && row_.label.empty()) return;
  const std::string id = first_document_id(row_.id);
  put({{id, {row_.label, "", row_document_}}});
  root.add(xml::primary_document).set_attribute(xml::document_attribute, id);
}

void InstanceData::load(const Bytes& data) {
  stored::InstanceData in;
  if (!in.ParseFromArray(data.data(), static_cast<int>(data.size())))
    throw Error("its process data is damaged");
  for (const stored::InstanceData::Branch& each : in.branches()) {
    BranchData& added = add_branch(each.path(), xml::Tree::parse_exactly(each.xml()));
    added.ids_made_ = each.documents_made();
    added.appended_ = {each.appended().begin(), each.appended().end()};
    added.status_report_ = each.status_report();
  }
  for (const stored::DocumentInfo& each : in.documents()) {
    const Bytes& content = each.id() == in.primary() ? row_document_ : attached_.at(each.id());
    documents_[each.id()] = {each.name(), each.type(), content};
    document_bytes_ += content.size();
  }
  origins.add(origins_in(in.origins()));
  for (const auto& each : in.spawned())
    unjoined.push_back({each.process(), each.reply_key(), each.branch()});
  for (const auto& each : in.properties()) notes_[each.key()] = each.value();
}

InstanceData::Saved InstanceData::save() {
  stored::InstanceData out;
  Origins::Table known = origins.table();
  std::set<std::string> used;
  const auto note_use = [&](const std::string& text) {
    std::ranges::move(documents_named_in(text), std::inserter(used, used.end()));
  };
  for (auto& [path, each] : branches_) {
    stored::InstanceData::Branch& copy = *out.add_branches();
    copy.set_path(path);
    copy.set_xml(each.process_data().written());
    copy.set_documents_made(each.ids_made_);
    for (const std::string& name : each.appended_) copy.add_appended(name);
    copy.set_status_report(each.status_report_);
    note_use(copy.xml());
    put_origins(*out.mutable_origins(), known, each.process_data());
  }
  for (const Child& each : unjoined) put_child(*out.add_spawned(), each);
  for (const auto& [key, value] : notes_) {
    set_pair(*out.add_properties(), key, value);
    note_use(value);
  }
  if (const xml::Element primary = branch("").process_data().child(xml::primary_document))
    out.set_primary(primary.attribute(xml::document_attribute).value_or(""));

  Bytes primary;
  std::vector<store::NewAttachment> attachments;
  for (const auto& [id, each] : documents_) {
    if (!used.contains(id)) continue;
    stored::DocumentInfo& info = *out.add_documents();
    info.set_id(id);
    info.set_name(each.name);
    info.set_type(each.type);
    if (id == out.primary()) primary = each.content;
    if (id != out.primary()) attachments.push_back({id, each.content, attached_.contains(id)});
  }
  if (out.ByteSizeLong() > store::max_document_bytes)
    throw Error("its branches have too much data");
  for (const auto& [name, bytes] : attached_) {
    if (name != data_attachment && !documents_.contains(name))
      attachments.push_back({name, bytes, true});
  }
  const Bytes data(out.SerializeAsString());
  const auto old = attached_.find(data_attachment);
  attachments.push_back(
      {data_attachment, data, old != attached_.end() && old->second.view() == data.view()});

  Saved saved;
  if (!same_bytes(primary, row_document_)) saved.document = primary;
  if (attachments.size() != links_.attachments.size() ||
      !std::ranges::all_of(attachments, &store::NewAttachment::kept))
    saved.attachments = std::move(attachments);
  return saved;
}

std::optional<Bytes> InstanceData::start() const {
  const auto found = attached_.find(store::start_attachment);
  return found == attached_.end() ? std::nullopt : std::optional(found->second);
}

BranchData& InstanceData::branch(const std::string& path) {
  const auto found = branches_.find(path);
  if (found == branches_.end()) throw Error("its process data does not fit its position");
  return found->second;
}

std::string InstanceData::branch_path(const std::string& path, std::size_t index) {
  return fmt::format("{}{}.", path, index + 1);
}

void InstanceData::fork(const std::string& path, std::size_t count) {
  BranchData& parent = branch(path);
  parent.check_limits();
  std::size_t bytes = count * parent.most_bytes_;
  for (const auto& [name, each] : branches_) bytes += each.tree_.root().extent().bytes;
  if (branches_.size() + count > max_branches || bytes > max_forked_bytes) {
    throw Fault(
        fmt::format("an instance may have {} parallel branches, with {} MiB of process data",
                    max_branches, max_forked_bytes >> 20));
  }
  for (std::size_t i = 0; i < count; ++i)
    add_branch(branch_path(path, i), parent.tree_.copy()).ids_made_ = parent.ids_made_;
}

xml::Names InstanceData::merge(const std::string& path, std::size_t count) {
  BranchData& parent = branch(path);
  const xml::Tree base = parent.tree_.copy();
  xml::Names conflicts;
  for (std::size_t i = 0; i < count; ++i) {
    BranchData& child = branch(branch_path(path, i));
    conflicts.merge(parent.merge(base.root(), child.process_data(), child.appended_));
    parent.ids_made_ = std::max(parent.ids_made_, child.ids_made_);
    const auto is_others = [&](const Child& each) { return each.branch != child.path(); };
    for (Child& each : std::ranges::stable_partition(unjoined, is_others)) each.branch = path;
    branches_.erase(branch_path(path, i));
  }
  return conflicts;
}

bool InstanceData::has_document(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  return documents_.contains(id);
}

Document InstanceData::document(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = documents_.find(id);
  if (found == documents_.end()) throw Fault("there is no document " + config::excerpt(id));
  return found->second;
}

void InstanceData::put(Documents documents) {
  const std::lock_guard lock(mutex_);
  for (auto& [id, each] : documents) {
    if (const auto known = documents_.find(id); known != documents_.end()) {
      known->second = {std::move(each.name), std::move(each.type), known->second.content};
      continue;
    }
    if (documents_.size() >= max_documents + growth_documents ||
        each.content.size() > store::max_document_bytes ||
        document_bytes_ + each.content.size() > max_all_document_bytes) {
      throw Fault(fmt::format("an instance may have {} documents of {} MiB each, and 1 GiB in all",
                              max_documents, store::max_document_bytes >> 20));
    }
    document_bytes_ += each.content.size();
    documents_[id] = std::move(each);
  }
}

bool InstanceData::has_grown() const {
  return document_bytes_ + origins.bytes() > loaded_bytes_ + growth_bytes ||
         documents_.size() >= loaded_count_ + growth_documents;
}

bool InstanceData::has_signal(const std::string& key) const {
  return attached_.contains(store::signal_attachment(key));
}

std::optional<Bytes> InstanceData::take_signal(const std::string& key) {
  auto found = attached_.extract(store::signal_attachment(key));
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

void InstanceData::put_signal_back(const std::string& key, Bytes signal) {
  attached_[store::signal_attachment(key)] = std::move(signal);
}

std::string InstanceData::note(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = notes_.find(key);
  return found == notes_.end() ? "" : found->second;
}

void InstanceData::set_note(const std::string& key, const std::string& value) {
  const std::lock_guard lock(mutex_);
  std::size_t bytes = key.size() + value.size();
  for (const auto& [other, text] : notes_) bytes += other == key ? 0 : other.size() + text.size();
  if (!value.empty() && (bytes > xml::max_bytes || notes_.size() >= max_notes))
    throw Fault(
        fmt::format("an instance may have {} properties and sessions, of 16 MiB", max_notes));
  notes_.erase(key);
  if (!value.empty()) notes_[key] = value;
}

std::map<std::string, std::string> InstanceData::notes() const {
  const std::lock_guard lock(mutex_);
  return notes_;
}

}  // namespace covey::process
