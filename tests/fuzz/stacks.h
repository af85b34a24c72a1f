#pragma once

#include <string>

#include "channel/layers.h"
#include "config/values.h"
#include "stack/resolve.h"

namespace covey::fuzz {

/// Does what `covey stack check` does. `text` must not name a file.
inline void check_stack(const std::string& text) {
  static const Registry registry = builtin_registry();
  const ResolvedStack stack = resolve_stack(text, registry, {{"n", "7"}, {"loop", "${loop}"}});
  for (const ResolvedLayer& layer : stack.layers) {
    for (const Attribute& row : layer.type->attributes) {
      config::mask_passwords(config::format_value(layer.attributes.value(row.name)));
    }
  }
}

}  // namespace covey::fuzz
