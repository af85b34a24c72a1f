#include "config/written_stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "config/text.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr Preset preset_table[] = {
    {"udp", "One subnet with IP multicast",
     "UDP:PING:MERGE:FD_SOCK:FD_ALL:VERIFY_SUSPECT:NAKACK:UNICAST:GMS:FRAG"},
    {"tcp", "A local network without multicast",
     "TCP(bind_port=${jgroups.bind_port:7800}):"
     "TCPPING(initial_hosts=${jgroups.tcpping.initial_hosts:localhost[7800]};port_range=4):"
     "MERGE:FD_SOCK:FD_ALL:VERIFY_SUSPECT:NAKACK:UNICAST:GMS:FRAG"},
    {"wan", "Long links that lose packets: wide windows, patient timers and compression",
     "TCP(bind_port=${jgroups.bind_port:7800};sock_conn_timeout=5s;handshake_timeout=15s;"
     "ack_timeout=10s;send_queue_bytes=32M):"
     "TCPPING(initial_hosts=${jgroups.tcpping.initial_hosts:localhost[7800]};port_range=4):"
     "MERGE(min_interval=2s;max_interval=5s):FD_SOCK:FD_ALL(timeout=12s;interval=2s):"
     "VERIFY_SUSPECT(timeout=3s):NAKACK(max_credits=8M):UNICAST(max_credits=8M):"
     "GMS(join_timeout=3s;leave_timeout=5s):FRAG:COMPRESS"},
};

/// Whether the text, although no such file exists, looks like a path and not like a stack.
bool resembles_path(const std::string& text) {
  if (text.find_first_of("(<\n$") != std::string::npos) return false;
  const std::string name = lower(text);
  return name.find('/') != std::string::npos || name.ends_with(".xml") ||
         name.ends_with(".stack") || name.ends_with(".txt") || name.ends_with(".conf");
}

WrittenStack parse_any_form(std::string_view text, const StackSource& source,
                            const Variables& variables) {
  if (trim(text).starts_with('<')) return parse_stack_xml(text, source, variables);
  if (trim(text).starts_with("infinispan:") || trim(text).starts_with('{')) {
    fail_at(source.shown(), "YAML and JSON are not read; write the stack as XML");
  }
  source.refuse_selector();
  for (const Preset& preset : presets()) {
    if (trim(text) == preset.name) {
      return {parse_property_string(preset.stack, std::string(preset.name), variables)};
    }
  }
  if (source.file.empty()) refuse_script(text);
  return {parse_property_string(text, source.shown(), variables)};
}

WrittenStack parse_stack(std::string_view text, const StackSource& source,
                         const Variables& variables) {
  WrittenStack stack = parse_any_form(text, source, variables);
  if (stack.layers.empty()) fail_at(source.shown(), "names no protocol; try udp, tcp or wan");
  refuse_pasted(stack.layers);
  stack.folder = source.file.parent_path();
  return stack;
}

bool is_file(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  return exists(status) && !is_directory(status);
}

}  // namespace

std::span<const Preset> presets() {
  return preset_table;
}

WrittenStack read_stack(std::string_view text, const Variables& variables) {
  if (text.size() > max_stack_bytes) {
    fail_at("stack", fmt::format("larger than the limit of {} bytes", max_stack_bytes));
  }
  std::string decoded = decode_text(text, "stack");
  // Variables in a stack's own text are filled later, so that their values need no quoting.
  const bool names_a_file = decoded.find_first_of("(<\n") == std::string::npos;
  if (names_a_file || trim(decoded).starts_with("${")) {
    Expansion whole = expand_variables(decoded, variables);
    if (!whole.unset.empty()) fail_at("stack", whole.unset + " is not set");
    decoded = std::move(whole.text);
  }
  const std::string path(trim(decoded));
  for (const Preset& preset : presets()) {
    if (path == preset.name) return parse_stack(path, {}, variables);
  }
  if (!is_file(path) && (path == "udp.xml" || path == "tcp.xml")) {
    fail_at(path, "no such file; in place of JGroups' own, use the preset " + path.substr(0, 3));
  }
  const StackSource source = split_selector(path);
  if (!is_file(source.file) && !resembles_path(source.file)) {
    return parse_stack(decoded, {}, variables);
  }
  if (source.selector.empty() && source.file != path) fail_at(path, "no name follows the '#'");
  return parse_stack(read_text_file(source.file, max_stack_bytes), source, variables);
}

StackSource split_selector(const std::string& text) {
  const std::size_t mark = text.rfind('#');
  if (mark == std::string::npos || text.find('\n') != std::string::npos || is_file(text)) {
    return {text};
  }
  return {text.substr(0, mark), text.substr(mark + 1)};
}

void StackSource::refuse_selector() const {
  if (selector.empty()) return;
  fail_at(shown(),
          fmt::format("it holds one stack, without a name; leave out #{}", excerpt(selector)));
}

std::vector<std::string> variables_named_in(std::string_view text) {
  std::vector<std::string> names;
  for (std::size_t start; (start = text.find("${")) != std::string_view::npos;) {
    text.remove_prefix(start + 2);
    std::ranges::move(split(text.substr(0, text.find_first_of(":}$")), ","),
                      std::back_inserter(names));
  }
  return names;
}

std::vector<std::string> variables_named_by_stack(std::string_view text,
                                                  const Variables& variables) {
  std::vector<std::string> names = variables_named_in(text);
  WrittenStack stack;
  try {
    stack = read_stack(text, variables);
  } catch (const ConfigError&) {
    return names;
  }
  names.insert(names.end(), stack.variables.begin(), stack.variables.end());
  for (const WrittenLayer& layer : stack.layers) {
    for (const WrittenAttribute& attribute : layer.attributes) {
      names.insert(names.end(), attribute.variables.begin(), attribute.variables.end());
    }
  }
  return names;
}

WrittenLayer& add_layer(std::vector<WrittenLayer>& layers, std::string name, std::string where) {
  if (layers.size() == max_layers) fail_at(where, fmt::format("over {} protocols", max_layers));
  layers.push_back({std::move(name), std::move(where)});
  return layers.back();
}

void add_attribute(WrittenLayer& layer, WrittenAttribute attribute, const Variables& variables) {
  if (layer.attributes.size() == max_attributes) {
    fail_at(attribute.where, fmt::format("over {} attributes on one protocol", max_attributes));
  }
  attribute.variables = variables_named_in(attribute.value);
  try {
    Expansion expansion = expand_variables(attribute.value, variables);
    attribute.value = std::move(expansion.text);
    attribute.unset = std::move(expansion.unset);
  } catch (const ConfigError& error) {
    fail_at(attribute.where, fmt::format("{}: {}", excerpt(attribute.name), error.what()));
  }
  layer.attributes.push_back(std::move(attribute));
}

void refuse_pasted(const std::vector<WrittenLayer>& layers) {
  for (const WrittenLayer& layer : layers) {
    for (const char* element : {"jgroups", "stack", "stack-file", "remote-sites", "subsystem",
                                "transport", "protocol", "*-protocol", "relay"}) {
      if (!matches(element, layer.name)) continue;
      fail_at(layer.where, fmt::format("<{}> is no protocol, but part of a file of Infinispan's or "
                                       "WildFly's; give Covey that whole file",
                                       excerpt(layer.name)));
    }
    for (const WrittenAttribute& attribute : layer.attributes) {
      if (!matches("*stack[._-]combine", attribute.name) &&
          !matches("*stack[._-]position", attribute.name)) {
        continue;
      }
      fail_at(attribute.where,
              fmt::format("{} changes the stack that this one extends, and none is named; give "
                          "Covey Infinispan's whole file, or write <config extends=\"NAME\">",
                          excerpt(attribute.name)));
    }
  }
}

void fail_at(std::string_view where, std::string_view cause) {
  throw ConfigError(fmt::format("{}: {}", where, cause));
}

}  // namespace covey::config
