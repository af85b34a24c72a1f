#include <fmt/core.h>

#include "config/text.h"
#include "stack/resolve/draft.h"
#include "stack/resolve/jgroups_names.h"

namespace covey {
namespace {

constexpr const char* forks_share_layers = "forks have no layers of their own";

std::vector<config::WrittenFork> read_fork_stacks(const config::WrittenAttribute& written,
                                                  const std::filesystem::path& folder,
                                                  const config::Variables& variables) {
  if (written.value.starts_with('<')) {
    return config::parse_fork_stacks(written.value, written.where + ": FORK", folder, variables);
  }
  std::error_code error;
  std::filesystem::path path = folder / written.value;
  if (!is_regular_file(path, error)) path = written.value;
  if (!is_regular_file(path, error)) {
    config::fail_at(written.where,
                    fmt::format("{}: {} is neither beside this stack nor in the working directory",
                                written.name, config::excerpt(written.value)));
  }
  return config::parse_fork_stacks(config::read_text_file(path, config::max_stack_bytes),
                                   path.string(), path.parent_path(), variables);
}

/// Says why a fork does not get what it asks of that layer from the main stack, or nothing if it
/// does. `present` is null if the main stack lacks the layer.
std::optional<std::string> shortfall(const LayerType& type, const DraftLayer* present,
                                     const DraftLayer& fork) {
  if (type.rank == Rank::state_transfer) return "only the main channel has a state";
  if (type.rank == Rank::relay) return "forks stay within their site";
  // The fork's key may be meant to keep out members that have the main stack's.
  if (type.rank == Rank::encrypt || type.rank == Rank::auth) {
    return fmt::format("{}; have it only in the main stack", forks_share_layers);
  }
  const bool serves_forks =
      present != nullptr && (type.rank != Rank::as_written || present < &fork);
  if (serves_forks) return {};
  return fmt::format("{}; name it in the main stack, before FORK", forks_share_layers);
}

void check_fork_layer(const std::string& fork, const config::WrittenLayer& layer, DraftStack& draft,
                      const Registry& registry) {
  const std::string name = jgroups::without_package(config::without_spaces(layer.name));
  const std::string shown =
      fmt::format("{} in the fork stack {}", config::excerpt(name), config::excerpt(fork));
  const auto refuse = [&](std::string_view reason) {
    config::fail_at(layer.where, fmt::format("{} is not supported: {}", shown, reason));
  };
  const jgroups::ProtocolRow* row = jgroups::find_protocol(name);
  if (row != nullptr && row->fate == jgroups::Fate::refused) refuse(row->remark);
  if (row != nullptr && row->fate == jgroups::Fate::ignored) {
    return draft.notes.ignore(row->remark, "", shown);
  }
  const auto type = registry.find(row != nullptr ? row->target : name.substr(name.rfind('.') + 1));
  if (!type) return refuse("the protocol is unknown");
  const DraftLayer* present = draft.find(type->name);
  if (present == nullptr && type->rank == Rank::compress) {
    return draft.notes.ignore(forks_share_layers, "", shown);
  }
  if (const auto reason = shortfall(*type, present, *draft.find("FORK"))) refuse(*reason);
  draft.notes.list("Provided by other layers", "", fmt::format("{} by {}", shown, type->name));
  for (const config::WrittenAttribute& attribute : layer.attributes) {
    draft.notes.ignore(forks_share_layers, shown, config::excerpt(attribute.name));
  }
}

}  // namespace

void check_fork_stacks(DraftStack& draft, const std::filesystem::path& folder,
                       const Registry& registry, const config::Variables& variables) {
  const DraftLayer* layer = draft.find("FORK");
  if (layer == nullptr || !layer->attributes.contains("config")) return;
  for (const auto& [id, layers] :
       read_fork_stacks(layer->attributes.at("config"), folder, variables)) {
    for (const config::WrittenLayer& one : layers) check_fork_layer(id, one, draft, registry);
  }
}

}  // namespace covey
