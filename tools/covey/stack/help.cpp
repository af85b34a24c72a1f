#include <fmt/core.h>

#include <algorithm>

#include "channel/layers.h"
#include "command.h"
#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"
#include "layout.h"
#include "stack/resolve/jgroups_names.h"

namespace covey::tool {
namespace {

using jgroups::Fate;

std::vector<const LayerType*> layers_bottom_up(const Registry& registry) {
  std::vector<const LayerType*> types;
  for (const auto& type : registry.types()) types.push_back(type.get());
  std::ranges::stable_sort(types, {}, &LayerType::rank);
  return types;
}

/// The layer's other names in JGroups.
std::string other_names(const LayerType& type) {
  const jgroups::ProtocolRow* row = jgroups::find_protocol(type.name);
  std::vector<std::string> names = config::split(row ? row->names : "", " ");
  std::erase(names, type.name);
  return config::join(names);
}

std::string allowed_values(const Attribute& row) {
  if (!row.choices.empty()) return config::join(row.choices, " or ");
  constexpr const char* kinds[] = {"boolean", "integer", "size", "time", "number", "text", "hosts"};
  std::string kind = row.secret ? "secret" : kinds[static_cast<int>(row.type)];
  if (row.type == AttributeType::boolean || row.type >= AttributeType::text) return kind;
  const char* unit = row.type == AttributeType::duration ? " ms" : "";
  if (row.max < Attribute().max) return fmt::format("{}, {} to {}{}", kind, row.min, row.max, unit);
  return row.min == 0 ? kind : fmt::format("{}, from {}{}", kind, row.min, unit);
}

std::string meaning(const Attribute& row) {
  return row.aliases.empty() ? row.help
                             : fmt::format("{} (also {})", row.help, config::join(row.aliases));
}

std::string fate_of(const jgroups::ProtocolRow& row) {
  if (row.fate == Fate::provided) return fmt::format("Provided by {}", row.target);
  if (row.fate == Fate::implemented) return fmt::format("Needs the layer {}", row.target);
  return fmt::format("{}: {}", row.fate == Fate::ignored ? "Ignored" : "Refused", row.remark);
}

void print_overview(const Registry& registry) {
  fmt::print("Layers, from the network up:\n");
  for (const LayerType* type : layers_bottom_up(registry)) {
    print_wrapped(fmt::format("  {:<17}", type->name), type->summary);
  }
  fmt::print("\nPresets, each a whole stack:\n");
  for (const config::Preset& preset : config::presets()) {
    print_wrapped(fmt::format("  {:<17}", preset.name), preset.summary);
  }
  fmt::print("\n'covey stack help NAME' describes a layer, a preset or any JGroups protocol.\n");
}

void print_layer(const LayerType& type) {
  print_wrapped(type.name + ": ", type.summary);
  if (const std::string names = other_names(type); !names.empty()) {
    print_wrapped("Also written: ", names);
  }
  for (const Attribute& row : type.attributes) {
    const std::string otherwise = row.required                ? "; required"
                                  : row.default_value.empty() ? ""
                                                              : "; default " + row.default_value;
    fmt::print("\n  {} ({}{})\n", row.name, allowed_values(row), otherwise);
    print_wrapped("      ", meaning(row));
  }
}

void print_topic(const Registry& registry, const std::string& topic) {
  for (const config::Preset& preset : config::presets()) {
    if (topic == preset.name)
      return fmt::print("{}: {}\n{}\n", topic, preset.summary, preset.stack);
  }
  const std::string name = jgroups::without_package(topic);
  const jgroups::ProtocolRow* row = jgroups::find_protocol(name);
  const auto type = registry.find(row && row->fate == Fate::implemented ? row->target : name);
  if (type) return print_layer(*type);
  if (row) return print_wrapped(name + ": ", fate_of(*row));

  const std::string meant = config::closest(name, jgroups::known_names(registry));
  throw ConfigError(fmt::format("unknown protocol {}{}", config::excerpt(topic),
                                meant.empty() ? "" : fmt::format("; did you mean {}?", meant)));
}

std::string as_code(const char* names) {
  return "`" + config::join(config::split(names, " "), "` `") + "`";
}

void print_layer_reference(const LayerType& type) {
  const std::string names = other_names(type);
  fmt::print("\n### {}\n\n{}.{}\n", type.name, type.summary,
             names.empty() ? "" : fmt::format(" Also written {}.", names));
  if (type.attributes.empty()) return;
  fmt::print("\n| Attribute | Value | Default | Meaning |\n|---|---|---|---|\n");
  for (const Attribute& row : type.attributes) {
    fmt::print("| `{}` | {} | {} | {} |\n", row.name, allowed_values(row),
               row.required ? "required" : row.default_value, meaning(row));
  }
}

void print_jgroups_reference() {
  fmt::print("\n## Other JGroups protocols\n\n| Protocol | In Covey |\n|---|---|\n");
  for (const jgroups::ProtocolRow& row : jgroups::protocol_rows()) {
    if (row.fate == Fate::implemented) continue;
    fmt::print("| {} | {} |\n", as_code(row.names), fate_of(row));
  }
  fmt::print(
      "\n## Other JGroups attributes\n\nThese apply to a name that the layer's table above lacks. "
      "`*` stands for any text.\n\n| On | Attribute | In Covey |\n|---|---|---|\n");
  for (const jgroups::AttributeRow& row : jgroups::attribute_rows()) {
    constexpr const char* verbs[] = {"Read as", "Sets", "Ignored:", "Refused:"};
    fmt::print("| {} | {} | {} {} |\n", as_code(row.protocols), as_code(row.names),
               verbs[static_cast<int>(row.fate)], row.detail);
  }
  fmt::print(
      "\n## Variables that fill gaps\n\nEach sets its attribute where the stack does not.\n\n"
      "| Variable | Layer | Attribute |\n|---|---|---|\n");
  for (const jgroups::VariableRow& row : jgroups::variable_rows()) {
    fmt::print("| `{}` | {} | `{}` |\n", row.variable, as_code(row.layers), row.attribute);
  }
}

void print_reference(const Registry& registry) {
  fmt::print(
      "# Protocols\n\nMade by `covey stack help --markdown` from the tables that check "
      "stacks. [Writing a stack](stacks.md) gives the syntax.\n\n## Presets\n\n"
      "| Name | For | Stack |\n|---|---|---|\n");
  for (const config::Preset& preset : config::presets()) {
    fmt::print("| `{}` | {} | `{}` |\n", preset.name, preset.summary, preset.stack);
  }
  fmt::print("\n## Layers, from the network up\n");
  for (const LayerType* type : layers_bottom_up(registry)) print_layer_reference(*type);
  print_jgroups_reference();
}

class StackHelp : public Command {
 public:
  std::vector<Option> options() override {
    return {{"PROTOCOL", &topic_, "A layer, a preset or a JGroups protocol"},
            {"--markdown", &markdown_, "Print the whole reference page"}};
  }

  int run() override {
    const Registry registry = builtin_registry();
    if (markdown_) {
      print_reference(registry);
    } else if (topic_.empty()) {
      print_overview(registry);
    } else {
      print_topic(registry, topic_);
    }
    return 0;
  }

 private:
  std::string topic_;
  bool markdown_ = false;
};

const Registered<StackHelp> stack_help("stack help", "Describe protocols and their attributes");

}  // namespace
}  // namespace covey::tool
