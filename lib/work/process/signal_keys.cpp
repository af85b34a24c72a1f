#include "process/signal_keys.h"

#include <fmt/core.h>

#include "config/text.h"
#include "store/attributes.h"
#include "store/links.h"

namespace covey::process {
namespace {

std::string fill_names(std::string_view pattern,
                       const std::function<std::string(const std::string&)>& value_of) {
  std::string text;
  for (std::size_t open = 0; (open = pattern.find_first_of("{}")) != pattern.npos;) {
    const std::size_t close = pattern.find('}', open);
    if (close == open || close == pattern.npos) throw ConfigError("its braces are not in pairs");
    text.append(pattern.substr(0, open)) +=
        value_of(std::string(pattern.substr(open + 1, close - open - 1)));
    pattern.remove_prefix(close + 1);
  }
  return text.append(pattern);
}

std::string instance_value(const StepContext& context, const std::string& name) {
  std::string own = name == "id"         ? std::to_string(context.instance)
                    : name == "label"    ? std::string(context.label)
                    : name == "orderKey" ? std::string(context.order_key)
                                         : "";
  const auto attribute = context.attributes->find(name);
  if (attribute == context.attributes->end()) return own;
  if (own.empty() || own == attribute->second) return attribute->second;
  throw PermanentFailure(
      fmt::format("{{{0}}} could mean the instance's own {0} or its attribute {0}; give the "
                  "attribute another name",
                  name));
}

}  // namespace

void check_signal_key(const std::string& pattern) {
  fill_names(pattern, [](const std::string& name) {
    store::check_attributes({{name, ""}});
    return name;
  });
}

std::string signal_key(const std::string& pattern, const StepContext& context) {
  const std::string key = fill_names(pattern, [&](const std::string& name) {
    std::string value = instance_value(context, name);
    if (!value.empty()) return value;
    throw PermanentFailure(
        fmt::format("the signal's key {} needs the attribute {}, which the "
                    "instance lacks",
                    config::excerpt(pattern), name));
  });
  try {
    return store::user_signal_key(key);
  } catch (const ConfigError& error) {
    throw PermanentFailure(error.what());
  }
}

}  // namespace covey::process
