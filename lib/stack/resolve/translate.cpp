#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"
#include "covey/error.h"
#include "stack/resolve/draft.h"
#include "stack/resolve/jgroups_names.h"

namespace covey {
namespace {

using config::fail_at;
using jgroups::Fate;

/// A written protocol, after its name has been looked up.
struct Translated {
  std::string name;                       ///< As written, without its package.
  std::string family;                     ///< Its name in the attribute rows.
  std::shared_ptr<const LayerType> type;  ///< Null if another layer does its job.

  bool guards() const { return type && (type->rank == Rank::encrypt || type->rank == Rank::auth); }
};

/// An attribute that was written on one protocol, but in Covey belongs to another layer.
struct MovedAttribute {
  const jgroups::AttributeRow* row;
  config::WrittenAttribute attribute;
};

const Attribute* find_table_row(const LayerType& type, const std::string& name) {
  for (const Attribute& row : type.attributes) {
    if (row.name == name || std::ranges::count(row.aliases, name)) return &row;
  }
  return nullptr;
}

std::vector<std::string> lacking_variables(const config::WrittenLayer& layer) {
  std::vector<std::string> lacking;
  for (const config::WrittenAttribute& attribute : layer.attributes) {
    const std::string name = config::excerpt(attribute.name);
    if (!attribute.unset.empty()) {
      lacking.push_back(fmt::format("{} is not set for {}", attribute.unset, name));
    } else if (attribute.value.empty() && !attribute.variables.empty()) {
      lacking.push_back(
          fmt::format("${{{}}} is empty for {}", config::excerpt(attribute.variables[0]), name));
    }
  }
  return lacking;
}

class Translator {
 public:
  explicit Translator(const Registry& registry) : registry_(registry) {}

  DraftStack translate(const config::WrittenStack& written) {
    take_notes(written.notes);
    for (const config::WrittenLayer& layer : written.layers) translate_layer(layer);
    std::ranges::stable_sort(moved_, {}, &MovedAttribute::row);
    for (const MovedAttribute& moved : moved_) apply(moved);
    return std::move(draft_);
  }

 private:
  void take_notes(const config::ReaderNotes& notes) {
    for (const std::string& warning : notes.warnings) draft_.notes.warn(warning);
    for (const std::string& choice : notes.choices) draft_.notes.add(choice);
    for (const auto& [reason, element, attribute] : notes.ignored) {
      draft_.notes.ignore(reason, element, attribute);
    }
  }

  void translate_layer(const config::WrittenLayer& layer) {
    const std::string name = jgroups::without_package(config::without_spaces(layer.name));
    if (!seen_.insert(name).second) fail_at(layer.where, name + " is named twice");
    if (auto type = registry_.find(name)) return adopt(layer, {name, name, std::move(type)});

    const jgroups::ProtocolRow* row = jgroups::find_protocol(name);
    if (!row) {
      // A class from outside JGroups: a user's own layer, or one of the known add-ons.
      const std::string bare = name.substr(name.rfind('.') + 1);
      if (auto type = registry_.find(bare); type && type->rank == Rank::as_written) {
        return adopt(layer, {bare, bare, std::move(type)});
      }
      row = jgroups::find_protocol(bare);
      if (!row || row->fate != Fate::refused) reject_unknown(layer, bare);
    }
    switch (row->fate) {
      case Fate::implemented:
        return adopt(layer, {name, row->target, require(row->target, name, layer.where)});
      case Fate::provided:
        draft_.notes.list("Provided by other layers", "",
                          fmt::format("{} by {}", name, row->target));
        return adopt(layer, {name, config::split(row->names, " ").front(), nullptr});
      case Fate::ignored:
        return draft_.notes.ignore(row->remark, "", name);
      case Fate::refused:
        fail_at(layer.where,
                fmt::format("{} is not supported: {}", config::excerpt(layer.name), row->remark));
    }
  }

  std::shared_ptr<const LayerType> require(const std::string& layer, const std::string& written,
                                           const std::string& where) const {
    if (auto type = registry_.find(layer)) return type;
    std::string remedy;
    if (!jgroups::find_in("JDBC_PING KUBE_PING S3_PING", layer).empty()) {
      remedy = fmt::format(
          "; it comes with covey::work: link that, and call covey::register_{}(), "
          "or covey_register_discovery() in C",
          config::lower(layer));
    }
    fail_at(where, fmt::format("{} needs the layer {}, which this program has not registered{}",
                               written, layer, remedy));
  }

  [[noreturn]] void reject_unknown(const config::WrittenLayer& layer,
                                   const std::string& bare) const {
    const std::vector<std::string> known = jgroups::known_names(registry_);
    const std::vector<std::string> words = config::split(layer.name, " ");
    if (words.size() > 1 && std::ranges::count(known, jgroups::without_package(words[0]))) {
      fail_at(layer.where, fmt::format("a ':' is missing between {} and {}", words[0],
                                       config::excerpt(words[1])));
    }
    const std::string meant = config::closest(bare, known);
    fail_at(layer.where, fmt::format("unknown protocol {}; {}", config::excerpt(layer.name),
                                     meant.empty() ? "'covey stack help' lists the known ones"
                                                   : fmt::format("did you mean {}?", meant)));
  }

  void adopt(const config::WrittenLayer& layer, const Translated& protocol) {
    if (protocol.type && !draft_.find(protocol.type->name)) {
      draft_.layers.push_back({protocol.type, layer.where});
    }
    WrittenAttributes attributes = gather(layer, protocol);
    const std::vector<std::string> lacking = lacking_variables(layer);
    if (protocol.type) {
      std::ranges::copy(lacking, std::back_inserter(draft_.find(protocol.type->name)->lacking));
    }
    try {
      modernise_attributes(protocol.family, attributes);
    } catch (const ConfigError& error) {
      throw ConfigError(error.what() + name_lacking(lacking));
    }
    // Firewalls are opened for the port that JGroups' FD_SOCK2 uses by default.
    if (protocol.name == "FD_SOCK2" && !attributes.contains("start_port")) {
      attributes.try_emplace("offset",
                             config::WrittenAttribute{"FD_SOCK2.offset", "100", layer.where});
    }
    for (const auto& [name, attribute] : attributes) place(protocol, name, attribute);
  }

  /// The attributes that have a value; of two with one name, the last.
  WrittenAttributes gather(const config::WrittenLayer& layer, const Translated& protocol) {
    WrittenAttributes attributes;
    for (config::WrittenAttribute attribute : layer.attributes) {
      const std::string name = attribute.name;
      attribute.name = fmt::format("{}.{}", protocol.name, config::excerpt(name));
      if (!attribute.unset.empty()) {
        if (protocol.guards() || name.starts_with("tls") || name.starts_with("ssl")) {
          fail_at(attribute.where,
                  fmt::format("{}: {} is not set", attribute.name, attribute.unset));
        }
        draft_.notes.list("Left out, as a variable is not set", protocol.name,
                          fmt::format("{}={}", config::excerpt(name), attribute.unset));
      } else if (attribute.value.empty()) {
        attributes.erase(name);
      } else {
        attributes[name] = std::move(attribute);
      }
    }
    if (layer.nested.empty()) return attributes;
    if (protocol.family != "RELAY2" && protocol.family != "FORK") {
      fail_at(layer.where, protocol.name + " takes attributes, not nested elements");
    }
    if (attributes.contains("config")) {
      fail_at(layer.where, fmt::format("{} has both a config file and nested {}", protocol.name,
                                       protocol.family == "FORK" ? "stacks" : "sites"));
    }
    attributes["config"] = {protocol.name + ".config", layer.nested, layer.where};
    return attributes;
  }

  void place(const Translated& protocol, const std::string& name,
             const config::WrittenAttribute& attribute) {
    if (assign(protocol, name, attribute)) return;
    bool moved = false;
    for (const jgroups::AttributeRow& row : jgroups::attribute_rows()) {
      if (jgroups::find_in(row.protocols, protocol.family).empty()) continue;
      const std::string pattern = jgroups::find_in(row.names, name);
      if (pattern.empty()) continue;
      if (row.fate == Fate::provided) {
        moved_.push_back({&row, attribute});
        moved = true;
      } else if (moved ||
                 (row.fate == Fate::implemented && assign(protocol, row.detail, attribute))) {
        return;
      } else if (row.fate == Fate::refused) {
        fail_at(attribute.where,
                fmt::format("{} is not supported: {}", attribute.name, row.detail));
      } else if (row.fate == Fate::ignored) {
        // A row with a wildcard must not hide the misspelling of a real attribute.
        if (pattern != name) reject_slip(protocol, name, attribute);
        const std::size_t dot = name.find('.');
        return draft_.notes.ignore(
            row.detail, protocol.name,
            config::excerpt(dot == std::string::npos ? name : name.substr(0, dot) + ".*"));
      }
    }
    if (moved) return;
    reject_slip(protocol, name, attribute);
    if (protocol.guards()) {
      fail_at(attribute.where,
              fmt::format("unknown attribute {}; a security layer ignores none", attribute.name));
    }
    draft_.notes.list_warning("unknown, and ignored", protocol.name, config::excerpt(name));
  }

  /// False if the layer's table has no such row.
  bool assign(const Translated& protocol, const std::string& name,
              const config::WrittenAttribute& attribute) {
    const Attribute* row = protocol.type ? find_table_row(*protocol.type, name) : nullptr;
    if (!row) return false;
    const auto [entry, added] =
        draft_.find(protocol.type->name)->attributes.try_emplace(row->name, attribute);
    if (!added && entry->second.value != attribute.value) {
      fail_at(attribute.where, fmt::format("{} and {} are one setting, but differ",
                                           entry->second.name, attribute.name));
    }
    return true;
  }

  static void reject_slip(const Translated& protocol, const std::string& name,
                          const config::WrittenAttribute& attribute) {
    std::vector<std::string> known;
    if (protocol.type) {
      for (const Attribute& row : protocol.type->attributes) {
        known.push_back(row.name);
        known.insert(known.end(), row.aliases.begin(), row.aliases.end());
      }
    }
    if (protocol.family == "FD") known.emplace_back("max_tries");
    for (const jgroups::AttributeRow& row : jgroups::attribute_rows()) {
      if (row.fate <= Fate::provided && !jgroups::find_in(row.protocols, protocol.family).empty()) {
        std::ranges::move(config::split(row.names, " "), std::back_inserter(known));
      }
    }
    if (const std::string meant = config::closest(name, known); !meant.empty() && meant != name) {
      fail_at(attribute.where,
              fmt::format("unknown attribute {}; did you mean {}?", attribute.name, meant));
    }
  }

  void apply(const MovedAttribute& moved) {
    const std::vector<std::string> target = config::split(moved.row->detail, ".");
    const config::WrittenAttribute& attribute = moved.attribute;
    DraftLayer* layer = draft_.find(target[0]);
    if (!layer) {
      layer = &draft_.layers.emplace_back(
          DraftLayer{require(target[0], attribute.name, attribute.where)});
    }
    if (!find_table_row(*layer->type, target[1])) {
      return draft_.notes.ignore("not adjustable in Covey", "", attribute.name);
    }
    if (layer->attributes.try_emplace(target[1], attribute).second) {
      draft_.notes.list("Carried over", "",
                        fmt::format("{} to {}", attribute.name, moved.row->detail));
    } else {
      draft_.notes.ignore("another attribute sets the same", "", attribute.name);
    }
  }

  const Registry& registry_;
  DraftStack draft_;
  std::set<std::string> seen_;
  std::vector<MovedAttribute> moved_;
};

}  // namespace

DraftLayer* DraftStack::find(std::string_view name) {
  const auto found = std::ranges::find_if(
      layers, [&](const DraftLayer& layer) { return layer.type->name == name; });
  return found == layers.end() ? nullptr : &*found;
}

std::string name_lacking(const std::vector<std::string>& lacking) {
  return lacking.empty() ? "" : fmt::format(" ({})", config::join(lacking, "; "));
}

DraftStack translate_stack(const config::WrittenStack& written, const Registry& registry) {
  return Translator(registry).translate(written);
}

}  // namespace covey
