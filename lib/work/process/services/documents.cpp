// The services that describe documents, go through them, and turn them into process data.
#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

std::pair<std::string, std::string> split_type(const std::string& type) {
  const std::size_t slash = type.find('/');
  if (slash == type.npos) return {"application", "octet-stream"};
  return {type.substr(0, slash), type.substr(slash + 1)};
}

/// Only what this operation assigns is set. The process data may still hold the description of
/// another document.
void describe_anew(const Call& call, Document& document) {
  const auto own = [&](const std::string& name, const std::string& old) {
    return call.assign_of(name) != nullptr || !call.setting(name).empty() ? call.text(name, old)
                                                                          : old;
  };
  const auto [type, subtype] = split_type(document.type);
  document.name = own("DocumentName", own("BodyName", document.name));
  document.type = own("DocumentContentType", type) + "/" + own("DocumentContentSubType", subtype);
}

void find_documents(const Call& call, xml::Element parent, const std::string& iterator,
                    std::vector<std::string>& ids) {
  const std::string key_prefix = call.text("DOCUMENT_KEY_PREFIX");
  const std::string name_prefix = call.text("DOCUMENT_NAME_PREFIX");
  for (const xml::Element each : parent.children()) {
    if (each.name() == iterator) continue;
    const std::optional<std::string> id = each.attribute(xml::document_attribute);
    if (id && each.name().starts_with(key_prefix) && std::ranges::count(ids, *id) == 0 &&
        call.data.instance.document(*id).name.starts_with(name_prefix))
      ids.push_back(*id);
    if (each.has_children()) find_documents(call, each, iterator, ids);
  }
}

}  // namespace

void document_info(Call& call) {
  Document document = call.primary();
  const std::string id = call.primary_id();
  describe_anew(call, document);
  call.data.instance.put({{id, document}});
  const auto [type, subtype] = split_type(document.type);
  const xml::Element reply = call.reply.root();
  reply.add("DocumentId", id);
  reply.add("DocumentName", xml::printable(document.name));
  reply.add("BodyName", xml::printable(document.name));
  reply.add("DocumentLength", std::to_string(document.content.size()));
  reply.add("DocumentContentType", type);
  reply.add("DocumentContentSubType", subtype);
}

// The documents are listed at the first call, so that releasing one skips no other. The note holds
// the number of calls so far, and then the ids that are left.
void for_each_document(Call& call) {
  const std::string iterator = call.required("ITERATOR_NAME");
  const std::string key = fmt::format("iterator {}{}", call.data.path(), iterator);
  const xml::Element data = call.data.process_data();
  std::vector<std::string> words = config::split(call.data.instance.note(key), " ");
  const bool is_released = takes_everything(call.activity) && !data.child(iterator + ".INDEX");
  if (words.empty() || is_released) {
    words = {"0"};
    find_documents(call, data, iterator, words);
  }
  const xml::Element reply = call.reply.root();
  const bool done = words.size() == 1;
  if (!done) {
    words[0] = std::to_string(std::stoi(words[0]) + 1);
    reply.add(iterator).set_attribute(xml::document_attribute, words[1]);
    reply.add(iterator + ".NAME", xml::printable(call.data.instance.document(words[1]).name));
    words.erase(words.begin() + 1);
  }
  reply.add(iterator + ".INDEX", words[0]);
  reply.add(iterator + ".DONE", done ? "1" : "0");
  call.undo = [&instance = call.data.instance, key, old = call.data.instance.note(key)] {
    instance.set_note(key, old);
  };
  if (done) call.data.instance.set_note(iterated_note(call.data), "yes");
  call.data.instance.set_note(key, done ? "" : config::join(words, " "));
}

void xml_encoder(Call& call) {
  call.required("mode");
  if (call.choice("mode", {"xml_to_process_data", "process_data_to_document"}) ==
      "xml_to_process_data") {
    const xml::Tree tree = xml::Tree::parse(call.primary().content.view());
    call.data.loaded(tree.root());
    const std::string root = call.text("root_element");
    (root.empty() ? call.reply.root() : call.reply.root().add(root)).add_copy(tree.root());
    return;
  }
  call.reply_document(
      {"", "text/xml",
       Bytes(xml::document_of(call.selected("xPath"), call.text("root_element"), false))});
}

}  // namespace covey::process::services
