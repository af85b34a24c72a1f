#include "config/xml_file.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "config/written_stack.h"

namespace covey::config {
namespace {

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
    } else if (text.compare(at, 9, "<![CDATA[") == 0) {
      at = std::min(text.find("]]>", at), text.size());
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

}  // namespace

XmlFile::XmlFile(std::string_view text, const std::string& source, std::filesystem::path folder)
    : positions_(text, source), folder_(std::move(folder)) {
  const std::string xml = as_plain_xml(text, positions_);
  const auto parsed =
      document_.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    fail_at(positions_.at(parsed.offset), "malformed XML: " + lower(parsed.description()));
  }
}

XmlFile::XmlFile(const std::filesystem::path& path)
    : XmlFile(read_text_file(path, max_stack_bytes), path.string(), path.parent_path()) {}

std::string XmlFile::where(const pugi::xml_node& node) const {
  return positions_.at(std::max<std::ptrdiff_t>(node.offset_debug() - 1, 0));
}

std::optional<std::filesystem::path> XmlFile::find(const std::string& name) const {
  std::error_code error;
  for (const std::filesystem::path& path : {folder_ / name, std::filesystem::path(name)}) {
    if (is_regular_file(path, error)) return path;
  }
  return std::nullopt;
}

std::string XmlElement::name() const {
  return without_prefix(node.name());
}

std::string XmlElement::xml_namespace() const {
  const std::string_view written = node.name();
  const std::size_t colon = written.find(':');
  std::string declaration = "xmlns";
  if (colon != std::string_view::npos) declaration.append(":").append(written.substr(0, colon));
  for (pugi::xml_node at = node; !at.empty(); at = at.parent()) {
    if (const pugi::xml_attribute found = at.attribute(declaration.c_str())) return found.value();
  }
  return {};
}

int XmlElement::schema_version() const {
  const std::string uri = xml_namespace();
  const std::string_view last = std::string_view(uri).substr(uri.rfind(':') + 1);
  int major = std::numeric_limits<int>::max();
  std::from_chars(last.data(), last.data() + last.size(), major);
  return major;
}

std::string XmlElement::text() const {
  std::string all;
  for (const pugi::xml_node& child : node.children()) all += child.value();
  return std::string(trim(all));
}

std::vector<std::pair<std::string, std::string>> XmlElement::attributes() const {
  std::vector<std::pair<std::string, std::string>> found;
  for (const pugi::xml_attribute& attribute : node.attributes()) {
    const std::string_view name = attribute.name();
    if (name == "xmlns" || name.starts_with("xmlns:") || name.starts_with("xsi:")) continue;
    found.emplace_back(name, trim(attribute.value()));
  }
  return found;
}

std::vector<XmlElement> XmlElement::children(std::string_view local_name) const {
  std::vector<XmlElement> found;
  for (const pugi::xml_node& child : node.children()) {
    const XmlElement element{file, child};
    if (child.type() != pugi::node_element) continue;
    if (local_name.empty() || element.name() == local_name) found.push_back(element);
  }
  return found;
}

XmlElement XmlElement::child(std::string_view local_name) const {
  const std::vector<XmlElement> found = children(local_name);
  return found.empty() ? XmlElement{file} : found.front();
}

void XmlElement::refuse_stray_text() const {
  for (const pugi::xml_node& child : node.children()) {
    if (std::string_view(child.value()).find("/>") == std::string_view::npos) continue;
    fail_at(file->where(child), "text outside an element; is a '<' missing?");
  }
}

void XmlElement::fail(std::string_view cause) const {
  fail_at(where(), cause);
}

std::string without_prefix(std::string_view xml_name) {
  return std::string(xml_name.substr(xml_name.find(':') + 1));
}

}  // namespace covey::config
