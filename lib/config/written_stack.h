#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/variables.h"

namespace covey::config {

class XmlFile;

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

/// What a reader has to say of a file that it accepts.
struct ReaderNotes {
  struct Ignored {
    std::string reason;
    std::string element;
    std::string attribute;
  };

  std::vector<std::string> warnings;
  std::vector<std::string> choices;  ///< Which stack it took, and the like.
  std::vector<Ignored> ignored;
};

/// The stack of a bridge between sites, where it stands in the same file as the site's own.
struct WrittenBridge {
  std::string cluster;
  std::vector<WrittenLayer> layers;
};

/// A stack as its author wrote it, with variables filled in and includes spliced.
struct WrittenStack {
  std::vector<WrittenLayer> layers;
  std::filesystem::path folder;  ///< Of the file that it came from, if any.
  ReaderNotes notes;
  std::vector<WrittenBridge> bridges;
  std::set<std::string> variables;  ///< Those that the file names outside the layers' attributes.
};

/// Where a stack's text comes from.
struct StackSource {
  std::filesystem::path file;  ///< Empty for text that was given inline.
  std::string selector;        ///< The NAME of `FILE#NAME`.

  /// Its name in messages.
  std::string shown() const { return file.empty() ? "stack" : file.string(); }
  /// For a text that holds only one stack: throws `ConfigError` if there is a selector.
  void refuse_selector() const;
};

/// Splits `FILE#NAME`. The `#` is part of the file's name if such a file exists.
StackSource split_selector(const std::string& text);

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

/// Reads a property string, XML, a preset, or the file that holds one, perhaps as `FILE#NAME`.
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
/// Reads JGroups' XML, Infinispan's or WildFly's. Files that it names are looked for beside the
/// source, then in the working directory.
WrittenStack parse_stack_xml(std::string_view text, const StackSource& source,
                             const Variables& variables);
/// Reads JGroups' XML only.
std::vector<WrittenLayer> read_config_element(const XmlFile& file, const Variables& variables);
/// Reads a `<fork-stacks>` element.
std::vector<WrittenFork> parse_fork_stacks(std::string_view text, const std::string& source,
                                           const std::filesystem::path& folder,
                                           const Variables& variables);

/// The two stack readers build their result with these. Both enforce the limits, and the second
/// fills in variables.
WrittenLayer& add_layer(std::vector<WrittenLayer>& layers, std::string name, std::string where);
void add_attribute(WrittenLayer& layer, WrittenAttribute attribute, const Variables& variables);

/// Throws `ConfigError` for what has a meaning only inside a file of Infinispan's or WildFly's, and
/// was copied out of one.
void refuse_pasted(const std::vector<WrittenLayer>& layers);

/// Throws a `ConfigError` that reads `where: cause`.
[[noreturn]] void fail_at(std::string_view where, std::string_view cause);

}  // namespace covey::config
