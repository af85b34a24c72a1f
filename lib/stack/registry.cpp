#include "stack/registry.h"

#include <fmt/core.h>

#include "covey/error.h"

namespace covey {

void Registry::add(LayerType type) {
  if (find(type.name)) throw ConfigError(fmt::format("a layer named {} exists already", type.name));
  types_.push_back(std::make_shared<const LayerType>(std::move(type)));
}

std::shared_ptr<const LayerType> Registry::find(std::string_view name) const {
  for (const auto& type : types_) {
    if (type->name == name) return type;
  }
  return nullptr;
}

}  // namespace covey
