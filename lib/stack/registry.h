#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "covey/protocol.h"

namespace covey {

/// The layers that stacks can name. Copies are cheap and share the types.
class Registry {
 public:
  /// Throws `ConfigError` if the name is taken.
  void add(LayerType type);
  std::shared_ptr<const LayerType> find(std::string_view name) const;
  const std::vector<std::shared_ptr<const LayerType>>& types() const { return types_; }

 private:
  std::vector<std::shared_ptr<const LayerType>> types_;
};

/// The `create` of a layer that is constructed from its environment and attributes.
template <typename Layer>
std::unique_ptr<Protocol> create_layer(Environment& environment, const Attributes& attributes) {
  return std::make_unique<Layer>(environment, attributes);
}

}  // namespace covey
