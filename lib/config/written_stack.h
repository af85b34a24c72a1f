#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/variables.h"

namespace covey::config {

inline constexpr std::size_t max_layers = 128;
inline constexpr std::size_t max_attributes = 512;  ///< Of one layer.

struct WrittenAttribute {
  std::string name;
  std::string value;
  std::string where;                   ///< `source:line:column`.
  std::string unset;                   ///< A variable in it that has no value, if any.
  std::vector<std::string> variables;  ///< All that it names.
};

struct WrittenLayer {
  std::string name;
  std::string where;
  std::vector<WrittenAttribute> attributes;
  std::string nested;  ///< The XML inside the layer's element, if any.
};

/// A stack as its author wrote it, with variables filled in and includes spliced.
struct WrittenStack {
  std::vector<WrittenLayer> layers;
  std::filesystem::path folder;  ///< Of the file that it came from, if any.
};

/// One `<fork-stack>` of JGroups' FORK.
struct WrittenFork {
  std::string id;
  std::vector<WrittenLayer> layers;
};

struct Preset {
  std::string_view name;
  std::string_view summary;
  std::string_view stack;
};

std::span<const Preset> presets();

/// Reads a property string, XML, a preset, or the file that holds one.
/// Like the readers below, it throws `ConfigError` with the position and the cause.
WrittenStack read_stack(std::string_view text, const Variables& variables);

/// Every name in the `${..}` of a text, whether or not it is set.
std::vector<std::string> variables_named_in(std::string_view text);
/// The same for a stack, with its preset, file and includes as far as they can be read.
std::vector<std::string> variables_named_by_stack(std::string_view text,
                                                  const Variables& variables);

/// `source` names the text in messages.
std::vector<WrittenLayer> parse_property_string(std::string_view text, const std::string& source,
                                                const Variables& variables);
/// Included files are looked for in `folder`, then in the working directory.
std::vector<WrittenLayer> parse_stack_xml(std::string_view text, const std::string& source,
                                          const std::filesystem::path& folder,
                                          const Variables& variables);
/// Reads a `<fork-stacks>` element.
std::vector<WrittenFork> parse_fork_stacks(std::string_view text, const std::string& source,
                                           const std::filesystem::path& folder,
                                           const Variables& variables);

/// The two stack readers build their result with these. Both enforce the limits, and the second
/// fills in variables.
WrittenLayer& add_layer(std::vector<WrittenLayer>& layers, std::string name, std::string where);
void add_attribute(WrittenLayer& layer, WrittenAttribute attribute, const Variables& variables);

/// Throws a `ConfigError` that reads `where: cause`.
[[noreturn]] void fail_at(std::string_view where, std::string_view cause);

}  // namespace covey::config
