#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "config/written_stack.h"
#include "stack/registry.h"
#include "stack/resolve/notes.h"

namespace covey {

using WrittenAttributes = std::map<std::string, config::WrittenAttribute>;

/// A layer under Covey's names, with values not yet checked.
struct DraftLayer {
  std::shared_ptr<const LayerType> type;
  std::string where;             ///< Empty if the stack does not name it.
  WrittenAttributes attributes;  ///< By the table's name; each is named `PROTOCOL.name` as written.
  /// The variables for want of which attributes were left out, each in a few words.
  std::vector<std::string> lacking;
};

/// To append to an error that the `lacking` variables of a layer may have caused.
std::string name_lacking(const std::vector<std::string>& lacking);

struct DraftStack {
  std::vector<DraftLayer> layers;  ///< In the order written.
  StackNotes notes;

  DraftLayer* find(std::string_view name);
};

/// Translates every written protocol and attribute into Covey's names, or notes that it is ignored.
/// Throws `ConfigError` for one that is refused.
DraftStack translate_stack(const config::WrittenStack& written, const Registry& registry);

/// Reads the stacks that FORK's `config` gives its forks. Forks have no layers of their own, so
/// each protocol there is noted as provided by the completed `draft` or as ignored, or else is
/// refused.
void check_fork_stacks(DraftStack& draft, const std::filesystem::path& folder,
                       const Registry& registry, const config::Variables& variables);

/// Rewrites the old attributes whose meaning depends on another, such as `end_port`.
/// `family` is the protocol's name in the attribute rows.
void modernise_attributes(const std::string& family, WrittenAttributes& attributes);

}  // namespace covey
