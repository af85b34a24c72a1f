#include <fmt/core.h>

#include <sstream>
#include <utility>

#include "config/embedded/readers.h"
#include "config/text.h"
#include "config/written_stack.h"
#include "config/xml_file.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr int max_includes = 16;

bool is_config(const XmlElement& root) {
  return lower(root.name()) == "config";
}

class StackXmlReader {
 public:
  explicit StackXmlReader(const Variables& variables) : variables_(variables) {}

  std::vector<WrittenLayer> take() { return std::move(layers_); }

  void read(const XmlFile& file) {
    const XmlElement root = file.root();
    const bool wrapped = is_config(root);
    if (!wrapped && includes_ == 0) {
      root.fail(
          fmt::format("the root element is <{}>, but a stack's is <config>, with one element "
                      "for each protocol",
                      excerpt(root.node.name())));
    }
    if (root.has("extends")) root.fail("a file that another one names cannot have extends");
    if (const pugi::xml_node second = root.node.next_sibling(); wrapped && second) {
      fail_at(file.where(second), "this stands after the end of <config>");
    }
    // An included file may hold protocols with no <config> around them.
    const XmlElement parent = wrapped ? root : file.document();
    parent.refuse_stray_text();
    for (const XmlElement& element : parent.children()) read_element(element);
  }

  std::vector<WrittenFork> read_forks(const XmlFile& file) {
    std::vector<WrittenFork> forks;
    for (const XmlElement& list : only(file.document(), "fork-stacks")) {
      for (const XmlElement& fork : only(list, "fork-stack")) {
        for (const XmlElement& stack : only(fork, "config")) {
          for (const XmlElement& element : stack.children()) read_element(element);
        }
        forks.push_back({fork.node.attribute("id").value(), std::exchange(layers_, {})});
      }
    }
    return forks;
  }

 private:
  /// The elements inside `parent`, which must all have that name.
  static std::vector<XmlElement> only(const XmlElement& parent, std::string_view name) {
    std::vector<XmlElement> found = parent.children();
    for (const XmlElement& child : found) {
      if (child.name() == name) continue;
      child.fail(fmt::format("<{}> stands where <{}> belongs", excerpt(child.node.name()), name));
    }
    return found;
  }

  void read_element(const XmlElement& element) {
    WrittenLayer layer{element.name(), element.where()};
    for (const auto& [name, value] : element.attributes()) {
      add_attribute(layer, {name, value, layer.where}, variables_);
    }
    if (layer.name == "include") return include(layer, *element.file);
    layer.nested = nested_xml(element.node, layer.where);
    WrittenLayer& added = add_layer(layers_, layer.name, layer.where);
    added = std::move(layer);
  }

  /// The attributes beside `file` override those of the first protocol that it brings in.
  void include(WrittenLayer& element, const XmlFile& from) {
    if (++includes_ > max_includes) {
      fail_at(element.where, fmt::format("over {} includes; do they form a loop?", max_includes));
    }
    WrittenAttribute named;
    std::erase_if(element.attributes, [&](const WrittenAttribute& attribute) {
      if (attribute.name == "file") named = attribute;
      return attribute.name == "file";
    });
    if (!named.unset.empty()) fail_at(element.where, named.unset + " is not set");
    const std::string& name = named.value;
    if (name.empty()) fail_at(element.where, "<include> needs a file");
    const auto path = from.find(name);
    if (!path) {
      fail_at(element.where, fmt::format("the included file {} is neither beside this stack nor in "
                                         "the working directory",
                                         excerpt(name)));
    }
    const std::size_t first = layers_.size();
    read(XmlFile(*path));
    if (first == layers_.size()) fail_at(element.where, excerpt(name) + " holds no protocol");
    auto& attributes = layers_[first].attributes;
    attributes.insert(attributes.end(), element.attributes.begin(), element.attributes.end());
  }

  std::string nested_xml(const pugi::xml_node& element, const std::string& position) const {
    std::size_t budget = max_stack_bytes;
    // Unlike a recursive walk, find_node is safe at any depth.
    element.find_node([&](const pugi::xml_node& node) {
      for (pugi::xml_attribute attribute : node.attributes()) {
        const Expansion value = expand_variables(attribute.value(), variables_);
        if (!value.unset.empty()) fail_at(position, value.unset + " is not set");
        if (value.text.size() > budget) fail_at(position, "its variables make it too large");
        budget -= value.text.size();
        attribute.set_value(value.text.c_str());
      }
      return false;
    });
    std::ostringstream text;
    for (const pugi::xml_node& child : element.children()) {
      if (child.type() == pugi::node_element) child.print(text, "", pugi::format_raw);
    }
    return text.str();
  }

  const Variables& variables_;
  std::vector<WrittenLayer> layers_;
  int includes_ = 0;
};

}  // namespace

std::vector<WrittenLayer> read_config_element(const XmlFile& file, const Variables& variables) {
  StackXmlReader reader(variables);
  reader.read(file);
  return reader.take();
}

WrittenStack parse_stack_xml(std::string_view text, const StackSource& source,
                             const Variables& variables) {
  const XmlFile file(text, source.shown(), source.file.parent_path());
  if (is_infinispan(file.root())) return read_infinispan(file, source, variables);
  if (is_wildfly(file.root())) return read_wildfly(file, source, variables);
  std::vector<WrittenLayer> layers = read_config_element(file, variables);
  source.refuse_selector();
  return {std::move(layers)};
}

std::vector<WrittenFork> parse_fork_stacks(std::string_view text, const std::string& source,
                                           const std::filesystem::path& folder,
                                           const Variables& variables) {
  return StackXmlReader(variables).read_forks(XmlFile(text, source, folder));
}

}  // namespace covey::config
