#include "protocols/relay/site_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <pugixml.hpp>

#include "base/limits.h"
#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"

namespace covey::relay {
namespace {

constexpr std::size_t max_forward_bytes = 255;

class SiteReader {
 public:
  SiteReader(std::string_view xml, const std::string& source, const config::Variables& variables)
      : positions_(xml, source), variables_(variables) {
    const auto parsed =
        document_.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
    if (parsed) return;
    config::fail_at(positions_.at(parsed.offset),
                    "malformed XML: " + config::lower(parsed.description()));
  }

  SiteEntry read(const std::string& own) const {
    std::vector<std::string> names;
    pugi::xml_node found;
    for (const auto& root : children(document_, {"RelayConfiguration"})) {
      for (const auto& list : children(root, {"sites"})) {
        for (const auto& site : children(list, {"site"})) {
          const std::string name = value(site, "name", max_site_name_bytes);
          if (std::ranges::count(names, name) > 0) fail(site, "two sites are named " + name);
          if (names.size() == max_sites) fail(site, fmt::format("over {} sites", max_sites));
          names.push_back(name);
          if (name == own) found = site;
        }
      }
    }
    if (!found.empty()) return read_site(found, std::move(names));
    fail(document_.document_element(),
         fmt::format("site={} is not among the sites: {}", own, config::join(names)));
  }

 private:
  SiteEntry read_site(const pugi::xml_node& site, std::vector<std::string> all_sites) const {
    SiteEntry entry{.all_sites = std::move(all_sites)};
    for (const auto& list : children(site, {"bridges", "forwards"})) {
      if (name_of(list) == "bridges") {
        for (const auto& bridge : children(list, {"bridge"})) add_bridge(entry, bridge);
      } else {
        for (const auto& forward : children(list, {"forward"})) add_forward(entry, forward);
      }
    }
    return entry;
  }

  void add_bridge(SiteEntry& entry, const pugi::xml_node& bridge) const {
    const std::string name =
        bridge.attribute("name").empty() ? "bridge" : value(bridge, "name", limits::name_bytes);
    if (entry.bridges.size() == max_bridges) {
      fail(bridge, fmt::format("over {} bridges at one site", max_bridges));
    }
    // The stack's reader fills in its variables, and knows which of them may be unset.
    const std::string stack(config::trim(bridge.attribute("config").value()));
    const bool file = stack.find_first_of("(<") == std::string::npos;
    entry.bridges.push_back(
        {name, file ? value(bridge, "config", config::max_stack_bytes) : stack});
  }

  void add_forward(SiteEntry& entry, const pugi::xml_node& forward) const {
    const std::string to = value(forward, "to", max_forward_bytes);
    if (entry.forwards.size() == max_sites) {
      fail(forward, fmt::format("over {} forwards at one site", max_sites));
    }
    const std::string gateway = value(forward, "gateway", max_site_name_bytes);
    try {
      entry.forwards.push_back({to, config::Pattern(to), gateway});
    } catch (const ConfigError& error) {
      fail(forward, fmt::format("to: {}", error.what()));
    }
  }

  static std::string name_of(const pugi::xml_node& element) {
    const std::string name = element.name();
    return name.substr(name.find(':') + 1);
  }

  std::vector<pugi::xml_node> children(const pugi::xml_node& parent,
                                       const std::vector<std::string>& allowed) const {
    std::vector<pugi::xml_node> found;
    for (const pugi::xml_node& child : parent.children()) {
      if (child.type() != pugi::node_element) continue;
      if (std::ranges::count(allowed, name_of(child)) == 0) {
        fail(child, fmt::format("<{}> stands where <{}> belongs", config::excerpt(child.name()),
                                config::join(allowed, "> or <")));
      }
      found.push_back(child);
    }
    return found;
  }

  std::string value(const pugi::xml_node& element, const char* name, std::size_t limit) const {
    const auto expansion = config::expand_variables(element.attribute(name).value(), variables_);
    if (!expansion.unset.empty()) fail(element, expansion.unset + " is not set");
    const std::string_view text = config::trim(expansion.text);
    if (text.empty() || text.size() > limit) {
      fail(element, fmt::format("<{}> needs the attribute {}, of 1 to {} bytes", name_of(element),
                                name, limit));
    }
    return std::string(text);
  }

  [[noreturn]] void fail(const pugi::xml_node& element, const std::string& cause) const {
    config::fail_at(positions_.at(std::max<std::ptrdiff_t>(element.offset_debug() - 1, 0)), cause);
  }

  config::Positions positions_;
  const config::Variables& variables_;
  pugi::xml_document document_;
};

}  // namespace

bool SiteEntry::prefers(const std::string& site, const std::string& gateway) const {
  return std::ranges::any_of(forwards, [&](const Forward& forward) {
    return forward.gateway == gateway && (forward.to == site || forward.pattern.matches(site));
  });
}

SiteEntry read_site_entry(std::string_view xml, const std::string& source, const std::string& site,
                          const config::Variables& variables) {
  return SiteReader(xml, source, variables).read(site);
}

}  // namespace covey::relay
