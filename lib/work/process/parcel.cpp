#include "process/parcel.h"

#include <fmt/core.h>

#include "process/stored_origins.h"

namespace covey::process {

void Parcel::deliver(InstanceData& to, xml::Element element) {
  to.put(std::move(documents));
  to.origins.add(std::move(origins));
  element.take_content(content.root());
}

void Parcel::complete(const InstanceData& from) {
  origins = from.origins.table();
  for (const std::string& id : documents_named_in(content.root().written())) {
    if (from.has_document(id)) documents[id] = from.document(id);
  }
}

std::string Parcel::primary_id() const {
  const xml::Element primary = content.root().child(xml::primary_document);
  return primary ? primary.attribute(xml::document_attribute).value_or("") : "";
}

Bytes pack(const Parcel& parcel) {
  stored::Parcel out;
  out.set_xml(parcel.content.root().written());
  out.set_base(parcel.base.root().written());
  for (const std::string& name : parcel.appended) out.add_appended(name);
  out.set_fault(parcel.fault);
  out.set_depth(parcel.depth);
  Origins::Table known = parcel.origins;
  put_origins(*out.mutable_origins(), known, parcel.content.root());
  for (const auto& [key, value] : parcel.notes) {
    stored::InstanceData::Pair& note = *out.add_notes();
    note.set_key(key);
    note.set_value(value);
  }
  for (const auto& [id, each] : parcel.documents) {
    stored::DocumentInfo& copy = *out.add_documents();
    copy.set_id(id);
    copy.set_name(each.name);
    copy.set_type(each.type);
    copy.set_content(each.content.data(), each.content.size());
  }
  if (out.ByteSizeLong() <= store::max_document_bytes) return Bytes(out.SerializeAsString());
  throw Fault(fmt::format("over {} MiB cannot be sent to another instance",
                          store::max_document_bytes >> 20));
}

Parcel unpack(const Bytes& bytes) {
  stored::Parcel in;
  if (!in.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    throw Fault("what another instance has sent is damaged");
  Parcel parcel{.content = xml::Tree::parse_exactly(in.xml()),
                .base = xml::Tree::parse_exactly(in.base()),
                .appended = {in.appended().begin(), in.appended().end()},
                .fault = in.fault(),
                .depth = in.depth()};
  parcel.origins = origins_in(in.origins());
  for (const auto& note : in.notes()) parcel.notes[note.key()] = note.value();
  for (stored::DocumentInfo& each : *in.mutable_documents())
    parcel.documents[each.id()] = {each.name(), each.type(),
                                   Bytes(std::move(*each.mutable_content()))};
  return parcel;
}

Bytes pack_start(Parcel& parcel, Bytes& primary) {
  const auto found = parcel.documents.find(parcel.primary_id());
  primary = found != parcel.documents.end() ? std::exchange(found->second.content, {}) : Bytes();
  return pack(parcel);
}

Parcel unpack_start(const Bytes& bytes, const Bytes& primary) {
  Parcel parcel = unpack(bytes);
  const auto found = parcel.documents.find(parcel.primary_id());
  if (found != parcel.documents.end()) found->second.content = primary;
  return parcel;
}

Parcel parcel_of(const std::string& id, Document document) {
  Parcel parcel{.documents = {{id, std::move(document)}}};
  parcel.content.root().add(xml::primary_document).set_attribute(xml::document_attribute, id);
  return parcel;
}

Parcel reply_of(InstanceData& child) {
  Parcel reply;
  const xml::Element data = child.branch("").process_data();
  if (const xml::Element chosen = data.child("message_to_parent")) {
    for (const xml::Element each : chosen.children()) reply.content.root().add_copy(each);
  } else {
    const Parcel start = unpack(child.start().value());
    xml::copy_changed_children(reply.content.root(), start.content.root(), data);
    xml::Names changed;
    for (const xml::Element each : reply.content.root().children()) changed.emplace(each.name());
    for (const xml::Element each : start.content.root().children()) {
      if (changed.contains(std::string(each.name()))) reply.base.root().add_copy(each);
    }
  }
  reply.appended = child.branch("").appended();
  reply.complete(child);
  return reply;
}

}  // namespace covey::process
