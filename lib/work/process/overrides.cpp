#include "process/overrides.h"

#include <array>

namespace covey::process {
namespace {

struct OverrideField {
  std::string_view prefix;  ///< The process's name follows it.
  std::optional<int> ProcessOverride::* value;
};

constexpr std::array<OverrideField, 2> override_fields{
    {{"processQueue/", &ProcessOverride::queue}, {"processWeight/", &ProcessOverride::weight}}};

}  // namespace

Overrides overrides_in(const store::ClusterSettings& settings) {
  Overrides found;
  for (const auto& [name, text] : settings) {
    for (const OverrideField& field : override_fields) {
      if (name.starts_with(field.prefix) && text.size() == 1 && text >= "1" && text <= "9")
        found[name.substr(field.prefix.size())].*field.value = text.front() - '0';
    }
  }
  return found;
}

void write_override(store::ClusterSettings& settings, const std::string& process,
                    const ProcessOverride& values) {
  for (const OverrideField& field : override_fields) {
    const std::string name = std::string(field.prefix) + process;
    settings.erase(name);
    if (const std::optional<int>& value = values.*field.value)
      settings[name] = std::to_string(*value);
  }
}

}  // namespace covey::process
