#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/written_stack.h"
#include "config/xml_file.h"

// Shared by the readers of stacks that are embedded in other products' files.
namespace covey::config {

using ElementsByName = std::map<std::string, XmlElement>;

/// One reading of a file: fills in variables, and gathers the result.
class Reading {
 public:
  using Expand = std::function<Expansion(std::string_view text)>;

  Reading(StackSource source, Expand expand)
      : source_(std::move(source)), expand_(std::move(expand)) {}

  const StackSource& source() const { return source_; }
  WrittenStack& result() { return result_; }

  /// An attribute of a layer, from text that stands in `element`. It may have an unset variable.
  WrittenAttribute attribute(const XmlElement& element, const std::string& name,
                             std::string_view text);
  /// Text that stands in `element`, filled in. Throws `ConfigError` for an unset variable.
  std::string fill(const XmlElement& element, const std::string& name, std::string_view text);
  /// The same for an attribute of the element. An empty value gives the fallback too.
  std::string value(const XmlElement& element, const char* name, const std::string& fallback = {});
  /// The same, but throws `ConfigError` if there is no value.
  std::string required(const XmlElement& element, const char* name);
  /// By the attribute `name`. Throws `ConfigError` if two have the same.
  ElementsByName by_name(const std::vector<XmlElement>& elements);

  void warn(std::string warning) { result_.notes.warnings.push_back(std::move(warning)); }
  void note(std::string choice) { result_.notes.choices.push_back(std::move(choice)); }
  void ignore(const std::string& reason, std::string_view element, std::string_view attribute);

 private:
  StackSource source_;
  Expand expand_;
  WrittenStack result_;
  std::size_t filled_bytes_ = 0;
};

/// The first few, for a message.
std::string list_names(const ElementsByName& elements);

/// A protocol's name without its package.
std::string bare_name(const std::string& protocol);
/// Whether a protocol's name shows that it encrypts or authenticates.
bool is_security_protocol(const std::string& protocol);

const WrittenAttribute* find_attribute(const WrittenLayer& layer, std::string_view name);
/// Replaces any attribute of the same name.
void set_attribute(WrittenLayer& layer, WrittenAttribute attribute);

/// The secret of a `credential-reference` or its like. Throws `ConfigError` if it is kept in a
/// store or is masked.
WrittenAttribute read_credential(Reading& reading, const XmlElement& reference,
                                 const std::string& name);

struct SiteBridge {
  std::string cluster;
  std::string selector;  ///< Picks its stack from the same file.
  std::vector<WrittenLayer> layers;
};

inline constexpr std::size_t max_site_bridges = 16;

/// Gives RELAY2 the sites that JGroups would read from a site file. Each bridge's stack is named
/// there as `FILE#NAME`, so that none of its secrets shows wherever the attribute does.
void add_bridges(Reading& reading, WrittenLayer& relay, const std::string& site,
                 std::vector<SiteBridge> bridges, const ElementsByName& remote_sites);

}  // namespace covey::config
