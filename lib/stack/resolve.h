#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stack/note.h"
#include "stack/registry.h"

namespace covey {

/// The variable by which a node gives its store's key to each stack that has no ENCRYPT.
inline constexpr const char* default_key_variable = "security.defaultSecret";

struct ResolvedLayer {
  std::shared_ptr<const LayerType> type;
  Attributes attributes;
};

/// A complete stack in working order, transport first.
struct ResolvedStack {
  /// The first layer of that rank, or null.
  const ResolvedLayer* find(Rank rank) const {
    for (const ResolvedLayer& layer : layers) {
      if (layer.type->rank == rank) return &layer;
    }
    return nullptr;
  }

  std::vector<ResolvedLayer> layers;
  std::vector<Note> notes;  ///< What was added, moved or ignored, and why.
  // What the stack was resolved with. Layers that run child stacks resolve those with the same.
  Registry registry;
  std::map<std::string, std::string> variables;
  /// The folder of the file that held the stack, if there was one.
  std::string folder;
};

/// Reads a property string, XML, a preset or the file that holds one, and completes it.
/// Opens no socket and looks up no host. Throws `ConfigError` with the position and the cause.
ResolvedStack resolve_stack(std::string_view text, const Registry& registry,
                            const std::map<std::string, std::string>& variables = {});

}  // namespace covey
