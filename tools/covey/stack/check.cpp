#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "channel/layers.h"
#include "command.h"
#include "config/text.h"
#include "config/values.h"
#include "layout.h"
#include "stack/resolve.h"

namespace covey::tool {
namespace {

/// Returns an attribute's value for display: host lists become text, and secrets are masked.
Attributes::Value shown_value(const Attribute& row, const Attributes& attributes) {
  const Attributes::Value& value = attributes.value(row.name);
  const std::string text = config::format_value(value);
  if (row.secret && !text.empty()) return std::string(config::mask);
  const bool textual = row.type == AttributeType::text || row.type == AttributeType::hosts;
  return textual ? config::mask_passwords(text) : value;
}

void print_stack_json(const ResolvedStack& stack) {
  using Json = nlohmann::ordered_json;
  Json layers = Json::array();
  for (const ResolvedLayer& layer : stack.layers) {
    Json attributes = Json::object();
    for (const Attribute& row : layer.type->attributes) {
      std::visit(
          [&]<typename T>(const T& value) {
            if constexpr (!std::is_same_v<T, std::vector<HostPort>>) attributes[row.name] = value;
          },
          shown_value(row, layer.attributes));
    }
    layers.push_back({{"name", layer.type->name}, {"attributes", attributes}});
  }
  Json notes = Json::array();
  for (const Note& note : stack.notes) notes.push_back(note.text);
  const Json result{{"layers", layers}, {"notes", notes}};
  fmt::print("{}\n", result.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void draw_stack(const ResolvedStack& stack, bool with_defaults) {
  fmt::print("  application\n");
  for (auto layer = stack.layers.rbegin(); layer != stack.layers.rend(); ++layer) {
    std::vector<std::string> settings;
    for (const Attribute& row : layer->type->attributes) {
      if (!with_defaults && !layer->attributes.written(row.name)) continue;
      settings.push_back(row.name + "=" +
                         config::format_value(shown_value(row, layer->attributes)));
    }
    print_wrapped(fmt::format("  | {:<16}", layer->type->name + " "), config::join(settings, " "));
  }
  fmt::print("  network\n");
  if (!stack.notes.empty()) fmt::print("\n");
  for (const Note& note : stack.notes) print_wrapped("- ", note.text);
}

class StackCheck : public Command {
 public:
  std::vector<Option> options() override {
    return {{"STACK", &stack_, "A property string, XML, a preset, or a file that holds one", true},
            {"-D", &defines_, "A value for ${name}; the environment is tried next"},
            {"--all", &all_, "Show default values too"},
            {"--json", &json_, "Print JSON, default values included"}};
  }

  int run() override {
    const ResolvedStack stack = resolve_stack(stack_, builtin_registry(), defines_);
    if (json_) {
      print_stack_json(stack);
    } else {
      draw_stack(stack, all_);
    }
    return 0;
  }

 private:
  std::string stack_;
  Defines defines_;
  bool all_ = false;
  bool json_ = false;
};

const Registered<StackCheck> stack_check("stack check", "Show the layers that a stack resolves to");

}  // namespace
}  // namespace covey::tool
