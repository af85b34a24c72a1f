#include "config/embedded/reading.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "covey/error.h"

namespace covey::config {
namespace {

constexpr std::size_t max_filled_bytes = 8 * max_stack_bytes;

}  // namespace

WrittenAttribute Reading::attribute(const XmlElement& element, const std::string& name,
                                    std::string_view text) {
  Expansion filled;
  try {
    filled = expand_(text);
  } catch (const ConfigError& error) {
    element.fail(fmt::format("{}: {}", excerpt(name), error.what()));
  }
  filled_bytes_ += filled.text.size();
  if (filled_bytes_ > max_filled_bytes) {
    element.fail(fmt::format("the values add up to over {} bytes", max_filled_bytes));
  }
  std::vector<std::string> named = variables_named_in(text);
  result_.variables.insert(named.begin(), named.end());
  return {name, std::move(filled.text), element.where(), std::move(filled.unset), std::move(named)};
}

std::string Reading::fill(const XmlElement& element, const std::string& name,
                          std::string_view text) {
  const WrittenAttribute filled = attribute(element, name, text);
  if (!filled.unset.empty()) {
    element.fail(fmt::format("<{}> {}: {} is not set", excerpt(element.name()), excerpt(name),
                             filled.unset));
  }
  return std::string(trim(filled.value));
}

std::string Reading::value(const XmlElement& element, const char* name,
                           const std::string& fallback) {
  if (!element.has(name)) return fallback;
  const std::string filled = fill(element, name, element.node.attribute(name).value());
  return filled.empty() ? fallback : filled;
}

std::string Reading::required(const XmlElement& element, const char* name) {
  std::string filled = value(element, name);
  if (!filled.empty()) return filled;
  const std::string_view written = trim(element.node.attribute(name).value());
  element.fail(fmt::format("<{}> needs the attribute {}{}", excerpt(element.name()), name,
                           written.empty() ? "" : fmt::format(" ({} is empty)", excerpt(written))));
}

ElementsByName Reading::by_name(const std::vector<XmlElement>& elements) {
  ElementsByName found;
  for (const XmlElement& element : elements) {
    const auto [entry, added] = found.try_emplace(required(element, "name"), element);
    if (added) continue;
    element.fail(fmt::format("the name {} is also given at {}", excerpt(entry->first),
                             entry->second.where()));
  }
  return found;
}

void Reading::ignore(const std::string& reason, std::string_view element,
                     std::string_view attribute) {
  // Each note is compared with the earlier ones, and nobody reads more than these.
  if (result_.notes.ignored.size() == max_attributes) return;
  result_.notes.ignored.push_back({reason, excerpt(element), excerpt(attribute)});
}

std::string list_names(const ElementsByName& elements) {
  constexpr std::size_t most = 20;
  std::vector<std::string> names;
  for (const auto& [name, element] : elements) {
    if (names.size() == most) return join(names) + " and more";
    names.push_back(excerpt(name));
  }
  return names.empty() ? "none" : join(names);
}

std::string bare_name(const std::string& protocol) {
  return protocol.substr(protocol.rfind('.') + 1);
}

bool is_security_protocol(const std::string& protocol) {
  const std::string name = bare_name(protocol);
  return name == "AUTH" || name == "SASL" || matches("*ENCRYPT*", name) ||
         name.ends_with("KEY_EXCHANGE");
}

const WrittenAttribute* find_attribute(const WrittenLayer& layer, std::string_view name) {
  const auto found = std::ranges::find(layer.attributes, name, &WrittenAttribute::name);
  return found == layer.attributes.end() ? nullptr : &*found;
}

void set_attribute(WrittenLayer& layer, WrittenAttribute attribute) {
  std::erase_if(layer.attributes, [&](const auto& old) { return old.name == attribute.name; });
  if (layer.attributes.size() == max_attributes) {
    fail_at(attribute.where, fmt::format("over {} attributes on one protocol", max_attributes));
  }
  layer.attributes.push_back(std::move(attribute));
}

WrittenAttribute read_credential(Reading& reading, const XmlElement& reference,
                                 const std::string& name) {
  const std::string secret = reading.value(reference, "clear-text");
  if (secret.empty() || secret.starts_with("MASK-")) {
    reference.fail(
        fmt::format("Covey reads no credential store and no masked password; give <{}> "
                    "a clear-text, such as ${{env.NAME}} or ${{file:PATH}}",
                    excerpt(reference.name())));
  }
  return {name, secret, reference.where()};
}

void add_bridges(Reading& reading, WrittenLayer& relay, const std::string& site,
                 std::vector<SiteBridge> bridges, const ElementsByName& remote_sites) {
  std::error_code error;
  if (!is_regular_file(reading.source().file, error)) {
    fail_at(relay.where, "remote sites are read only from a file; save this text as one");
  }
  const std::string file = absolute(reading.source().file, error).string();
  pugi::xml_document sites;
  pugi::xml_node own =
      sites.append_child("RelayConfiguration").append_child("sites").append_child("site");
  own.append_attribute("name") = site.c_str();
  pugi::xml_node list = own.append_child("bridges");
  for (SiteBridge& bridge : bridges) {
    if (bridge.layers.empty()) {
      fail_at(relay.where, fmt::format("the stack {} names no protocol", excerpt(bridge.selector)));
    }
    refuse_pasted(bridge.layers);
    pugi::xml_node entry = list.append_child("bridge");
    entry.append_attribute("name") = bridge.cluster.c_str();
    entry.append_attribute("config") = fmt::format("{}#{}", file, bridge.selector).c_str();
    reading.result().bridges.push_back({bridge.cluster, std::move(bridge.layers)});
  }
  // A site that is listed can be taken offline before it has ever been up.
  for (const auto& [name, element] : remote_sites) {
    if (name != site) own.parent().append_child("site").append_attribute("name") = name.c_str();
  }
  std::ostringstream text;
  sites.document_element().print(text, "", pugi::format_raw);
  relay.nested = text.str();
}

}  // namespace covey::config
