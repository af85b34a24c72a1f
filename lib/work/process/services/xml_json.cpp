// Turns the primary document from XML into JSON, or back. An attribute becomes a member, text
// beside other members becomes `content`, and elements of one name become an array. XML's values
// stay strings, since `007` is no number.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "config/text.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

using Json = nlohmann::ordered_json;

std::string json_string(std::string_view text) {
  return Json(text).dump();
}

void write_json(xml::Element element, std::string& out) {
  const std::string text = element.own_text();
  const auto attributes = element.attributes();
  if (attributes.empty() && !element.has_children()) {
    out += json_string(text);
    return;
  }
  std::vector<std::string> names;
  std::map<std::string, std::vector<std::string>> members;
  const auto add = [&](const std::string& name) -> std::string& {
    if (members[name].empty()) names.push_back(name);
    return members[name].emplace_back();
  };
  for (const auto& [name, value] : attributes) add(name) = json_string(value);
  for (const xml::Element child : element.children())
    write_json(child, add(std::string(child.name())));
  if (!config::trim(text).empty()) add("content") = json_string(text);
  for (const std::string& name : names) {
    const std::vector<std::string>& values = members[name];
    out += fmt::format("{}{}:", &name == &names.front() ? '{' : ',', json_string(name));
    out += values.size() == 1 ? values.front() : "[" + config::join(values, ",") + "]";
  }
  out += '}';
}

/// Builds the XML while the JSON is read, which keeps each number as it was written.
class XmlBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit XmlBuilder(xml::Element root) : root_(root) {}

  bool null() override { return value(""); }
  bool boolean(bool flag) override { return value(flag ? "true" : "false"); }
  bool number_integer(number_integer_t number) override { return value(std::to_string(number)); }
  bool number_unsigned(number_unsigned_t number) override { return value(std::to_string(number)); }
  bool number_float(number_float_t, const string_t& text) override { return value(text); }
  bool string(string_t& text) override { return value(text); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open({next_element(), "", false}); }
  bool start_array(std::size_t) override {
    const bool is_member = !open_.empty() && !open_.back().is_array;
    return open(is_member ? Level{open_.back().element, open_.back().name, true}
                          : Level{next_element(), "item", true});
  }
  bool key(string_t& name) override {
    open_.back().name = name;
    return true;
  }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(std::size_t offset, const std::string&,
                   const nlohmann::detail::exception&) override {
    throw Fault(fmt::format("the JSON is malformed at byte {}", offset));
  }

 private:
  struct Level {
    xml::Element element;
    std::string name;  ///< Of the element that the next value becomes.
    bool is_array = false;
  };

  xml::Element next_element() {
    if (open_.empty()) return root_;
    xml::check_extent({bytes_ += 2 * open_.back().name.size() + 5});
    return open_.back().element.add(open_.back().name);
  }
  bool value(const std::string& text) {
    next_element().add_text(text);
    return true;
  }
  bool open(Level level) {
    open_.push_back(std::move(level));
    xml::check_extent({0, static_cast<int>(open_.size()) + 1});
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  const xml::Element root_;
  std::vector<Level> open_;
  std::size_t bytes_ = 0;
};

std::string xml_of(std::string_view json, const std::string& root) {
  if (json.size() > xml::max_bytes)
    throw Fault(fmt::format("JSON of over {} MiB cannot be converted", xml::max_bytes >> 20));
  const xml::Tree tree(root.empty() ? "root" : root);
  XmlBuilder builder(tree.root());
  Json::sax_parse(json, &builder);
  const std::vector<xml::Element> members = tree.root().children();
  const bool has_own_root = root.empty() && members.size() == 1 && members[0].has_children() &&
                            json.find('{') < json.find('[');
  return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n" +
         (has_own_root ? members[0] : tree.root()).written();
}

}  // namespace

void xml_json(Call& call) {
  const std::string wanted = call.choice("OutputType", {"", "json", "xml"});
  const std::string given = call.choice("InputType", {"", "json", "xml"});
  if (wanted == given) throw Fault("InputType is to be XML or JSON, and OutputType the other");
  const bool is_given = call.assign_of("input") != nullptr;
  Document document = is_given ? Document{"", "", Bytes(call.text("input"))} : call.primary();
  if (given == "json" || wanted == "xml") {
    document.content = Bytes(xml_of(document.content.view(), call.text("RootElement")));
    document.type = "text/xml";
  } else {
    const xml::Tree tree = xml::Tree::parse(document.content.view());
    std::string json = fmt::format("{{{}:", json_string(tree.root().name()));
    write_json(tree.root(), json);
    document.content = Bytes(json + "}");
    document.type = "application/json";
  }
  call.reply_document(std::move(document));
}

}  // namespace covey::process::services
