#pragma once

#include <filesystem>
#include <optional>
#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/text.h"

namespace covey::config {

class XmlFile;

/// An element with its position. It may be absent, and then has no attributes and no children.
/// Valid as long as its file.
struct XmlElement {
  const XmlFile* file = nullptr;
  pugi::xml_node node;

  bool absent() const { return node.empty(); }
  std::string name() const;  ///< Without its prefix.
  std::string where() const;
  std::string xml_namespace() const;
  /// The major version with which the namespace ends, or the largest `int` if there is none.
  int schema_version() const;
  std::string text() const;  ///< Trimmed.

  bool has(const char* attribute) const { return !node.attribute(attribute).empty(); }
  /// Names and trimmed values, without those that only declare namespaces and schemas.
  std::vector<std::pair<std::string, std::string>> attributes() const;
  /// Those with that name, or all.
  std::vector<XmlElement> children(std::string_view local_name = {}) const;
  XmlElement child(std::string_view local_name) const;

  /// Throws `ConfigError` if a child lacks its '<', since it would silently vanish.
  void refuse_stray_text() const;
  [[noreturn]] void fail(std::string_view cause) const;
};

/// Parsed XML, with the liberties that JGroups' own reader allows.
class XmlFile {
 public:
  /// `source` names the text in messages. Both throw `ConfigError` with the position.
  XmlFile(std::string_view text, const std::string& source, std::filesystem::path folder);
  explicit XmlFile(const std::filesystem::path& path);

  XmlElement root() const { return {this, document_.document_element()}; }
  /// The parent of the root, and of any elements beside it.
  XmlElement document() const { return {this, document_.root()}; }
  std::string where(const pugi::xml_node& node) const;
  /// A file that this one names: beside it, or else in the working directory.
  std::optional<std::filesystem::path> find(const std::string& name) const;

 private:
  Positions positions_;
  std::filesystem::path folder_;
  pugi::xml_document document_;
};

inline std::string XmlElement::where() const {
  return file->where(node);
}

std::string without_prefix(std::string_view xml_name);

}  // namespace covey::config
