#include <fmt/core.h>

#include <pugixml.hpp>
#include <sstream>
#include <utility>

#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr int max_includes = 16;

std::string local_name(const pugi::xml_node& element) {
  const std::string name = element.name();
  return name.substr(name.find(':') + 1);
}

bool is_schema_attribute(std::string_view name) {
  return name == "xmlns" || name.starts_with("xmlns:") || name.starts_with("xsi:");
}

/// The offset just past the comment that begins at `start`, which may hold further comments.
std::size_t comment_end(std::string_view text, std::size_t start, const Positions& positions) {
  std::size_t depth = 0;
  for (std::size_t at = start; at < text.size(); ++at) {
    if (text.substr(at).starts_with("<!--")) {
      ++depth;
      at += 3;
    } else if (text.substr(at).starts_with("-->") && --depth == 0) {
      return at + 3;
    }
  }
  fail_at(positions.at(start), "malformed XML: this comment is not closed");
}

/// JGroups' own reader allows comments inside comments and inside tags, and "/ >". This turns them
/// into plain XML, with every offset kept.
std::string as_plain_xml(std::string_view original, const Positions& positions) {
  std::string text(original);
  bool in_tag = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (text.compare(at, 4, "<!--") == 0) {
      const std::size_t length = comment_end(text, at, positions) - at;
      text.replace(at, length, length, ' ');
    } else if (in_tag && (c == '"' || c == '\'')) {
      at = std::min(text.find(c, at + 1), text.size());
    } else if (in_tag && c == '/' && is_space(text[at + 1])) {
      std::swap(text[at], text[at + 1]);
    } else if (c == '<' || c == '>') {
      in_tag = c == '<';
    }
  }
  return text;
}

pugi::xml_document load_xml(std::string_view text, const Positions& positions) {
  const std::string xml = as_plain_xml(text, positions);
  pugi::xml_document document;
  const auto parsed =
      document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    fail_at(positions.at(parsed.offset), "malformed XML: " + lower(parsed.description()));
  }
  return document;
}

class StackXmlReader {
 public:
  explicit StackXmlReader(const Variables& variables) : variables_(variables) {}

  std::vector<WrittenLayer> take() { return std::move(layers_); }

  void read(std::string_view text, const std::string& source, const std::filesystem::path& folder) {
    const Positions positions(text, source);
    const pugi::xml_document document = load_xml(text, positions);
    const pugi::xml_node root = document.document_element();
    const bool wrapped = lower(local_name(root)) == "config";
    if (!wrapped && includes_ == 0) {
      fail_at(where(root, positions),
              fmt::format("the root element is <{}>, but a stack's is <config>, with one element "
                          "for each protocol",
                          excerpt(root.name())));
    }
    if (const pugi::xml_node second = root.next_sibling(); wrapped && second) {
      fail_at(where(second, positions), "this stands after the end of <config>");
    }
    // An included file may hold protocols with no <config> around them.
    for (const pugi::xml_node& element : wrapped ? root.children() : document.children()) {
      if (element.type() == pugi::node_element) read_element(element, positions, folder);
      // Stray text is refused, so that a protocol whose '<' is missing does not silently vanish.
      if (std::string_view(element.value()).find("/>") != std::string_view::npos) {
        fail_at(where(element, positions), "text outside an element; is a '<' missing?");
      }
    }
  }

  std::vector<WrittenFork> read_forks(std::string_view text, const std::string& source,
                                      const std::filesystem::path& folder) {
    const Positions positions(text, source);
    const pugi::xml_document document = load_xml(text, positions);
    std::vector<WrittenFork> forks;
    for (const pugi::xml_node& list : children(document, "fork-stacks", positions)) {
      for (const pugi::xml_node& fork : children(list, "fork-stack", positions)) {
        for (const pugi::xml_node& stack : children(fork, "config", positions)) {
          for (const pugi::xml_node& element : children(stack, {}, positions))
            read_element(element, positions, folder);
        }
        forks.push_back({fork.attribute("id").value(), std::exchange(layers_, {})});
      }
    }
    return forks;
  }

 private:
  /// The elements inside `parent`, which must all have that name unless it is empty.
  static std::vector<pugi::xml_node> children(const pugi::xml_node& parent, std::string_view name,
                                              const Positions& positions) {
    std::vector<pugi::xml_node> found;
    for (const pugi::xml_node& child : parent.children()) {
      if (child.type() != pugi::node_element) continue;
      if (!name.empty() && local_name(child) != name) {
        fail_at(where(child, positions),
                fmt::format("<{}> stands where <{}> belongs", excerpt(child.name()), name));
      }
      found.push_back(child);
    }
    return found;
  }

  static std::string where(const pugi::xml_node& element, const Positions& positions) {
    return positions.at(std::max<std::ptrdiff_t>(element.offset_debug() - 1, 0));
  }

  void read_element(const pugi::xml_node& element, const Positions& positions,
                    const std::filesystem::path& folder) {
    WrittenLayer layer{local_name(element), where(element, positions)};
    for (const pugi::xml_attribute& attribute : element.attributes()) {
      if (is_schema_attribute(attribute.name())) continue;
      add_attribute(layer, {attribute.name(), std::string(trim(attribute.value())), layer.where},
                    variables_);
    }
    if (layer.name == "include") return include(layer, folder);
    layer.nested = nested_xml(element, layer.where);
    WrittenLayer& added = add_layer(layers_, layer.name, layer.where);
    added = std::move(layer);
  }

  /// The attributes beside `file` override those of the first protocol that it brings in.
  void include(WrittenLayer& element, const std::filesystem::path& folder) {
    if (++includes_ > max_includes) {
      fail_at(element.where, fmt::format("over {} includes; do they form a loop?", max_includes));
    }
    std::string name;
    std::erase_if(element.attributes, [&](const WrittenAttribute& attribute) {
      if (attribute.name == "file") name = attribute.value;
      return attribute.name == "file";
    });
    if (name.empty()) fail_at(element.where, "<include> needs a file");
    std::error_code error;
    std::filesystem::path path = folder / name;
    if (!is_regular_file(path, error)) path = name;
    if (!is_regular_file(path, error)) {
      fail_at(element.where, fmt::format("the included file {} is neither beside this stack nor in "
                                         "the working directory",
                                         excerpt(name)));
    }
    const std::size_t first = layers_.size();
    read(read_text_file(path, max_stack_bytes), path.string(), path.parent_path());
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

std::vector<WrittenLayer> parse_stack_xml(std::string_view text, const std::string& source,
                                          const std::filesystem::path& folder,
                                          const Variables& variables) {
  StackXmlReader reader(variables);
  reader.read(text, source, folder);
  return reader.take();
}

std::vector<WrittenFork> parse_fork_stacks(std::string_view text, const std::string& source,
                                           const std::filesystem::path& folder,
                                           const Variables& variables) {
  return StackXmlReader(variables).read_forks(text, source, folder);
}

}  // namespace covey::config
