#include "process/xml/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "config/text.h"

namespace covey::process::xml {
namespace {

/// The length of the path's first step.
std::size_t step_length(std::string_view path) {
  int depth = 0;
  char quote = 0;
  for (std::size_t i = 0; i < path.size(); ++i) {
    const char c = path[i];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '[' || c == ']') {
      depth += c == '[' ? 1 : -1;
    } else if (c == '/' && depth == 0) {
      return i;
    }
  }
  return path.size();
}

std::string plain_text(const Value& value) {
  if (!value.nodes) return value.text;
  const Element nodes = value.nodes->root();
  if (nodes.has_children()) return nodes.children().front().text();
  const auto attributes = nodes.attributes();
  return attributes.empty() ? nodes.text() : attributes.front().second;
}

/// `PrimaryDocument` is to refer to the document itself, and not to hold an element that does.
void unwrap_reference(Element nodes) {
  const std::vector<Element> children = nodes.children();
  const auto id = children.size() == 1 ? children[0].attribute(document_attribute) : std::nullopt;
  if (!id) return;
  nodes.clear();
  nodes.set_attribute(document_attribute, *id);
}

void fill(Element target, Element nodes) {
  if (target.name() == primary_document) unwrap_reference(nodes);
  const auto attributes = nodes.attributes();
  const bool has_content = nodes.has_children() || !nodes.own_text().empty();
  if (has_content || attributes.empty()) target.clear();
  // A path that finds nothing must not leave the earlier document in its place.
  if (!has_content && attributes.empty()) target.remove_attribute(document_attribute);
  for (const auto& [name, text] : attributes) target.set_attribute(name, text);
  target.take_content(nodes);
}

void fill_root(Element root, const Value& value, bool append) {
  if (!value.nodes) return root.add_text(value.text);
  const Element nodes = value.nodes->root();
  for (const auto& [name, text] : nodes.attributes()) root.set_attribute(name, text);
  if (!append) replace_children(root, nodes);
  root.take_content(nodes);
}

}  // namespace

Target::Target(const std::string& path) {
  std::string_view rest = config::trim(path);
  constexpr std::string_view root = "/ProcessData";
  if (rest == root || rest.starts_with("/ProcessData/")) rest.remove_prefix(root.size());
  while (!rest.empty()) {
    const bool anywhere = rest.starts_with("//");
    rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
    const std::size_t length = step_length(rest);
    add_step(config::trim(rest.substr(0, length)), anywhere);
    rest.remove_prefix(length);
  }
}

void Target::add_step(std::string_view text, bool anywhere) {
  if (text.empty() || text == "." || text == "text()") return;
  if (!attribute_.empty()) flaw_ = "an attribute can only be the last step";
  const std::size_t bracket = std::min(text.find('['), text.size());
  const bool is_attribute = text.starts_with('@');
  const std::string name(is_attribute ? text.substr(1) : config::trim(text.substr(0, bracket)));
  if (!is_name(name)) flaw_ = fmt::format("'{}' is no XML name", config::excerpt(name));
  if (is_attribute) {
    attribute_ = name;
    return;
  }
  Step& step = steps_.emplace_back(Step{name, {}, std::string(text.substr(bracket))});
  if (flaw_.empty() && (anywhere || !step.predicate.empty()))
    step.selector.emplace((anywhere ? ".//" : "") + std::string(text));
}

Element Target::reach(Element parent, const Step& step, Context& context) {
  if (!step.selector) {
    const Element found = parent.child(step.name);
    return found ? found : parent.add(step.name);
  }
  std::vector<Element> found = step.selector->elements(parent, context);
  if (!found.empty()) return found.back();
  // `Item[3]` may name the element after the last.
  const Element added = parent.add(step.name);
  if (!step.selector->elements(parent, context).empty()) return added;
  added.remove();
  throw Fault(
      fmt::format("there is no {} to assign to", config::excerpt(step.name + step.predicate)));
}

std::size_t Target::assign(Element root, Value value, bool append, Context& context) const {
  if (!flaw_.empty()) throw Fault(flaw_);
  Extent extent = value.nodes ? value.nodes->root().extent() : Extent{value.text.size(), 1};
  Element target = root;
  for (const Step& step : steps_) {
    const bool adds = append && attribute_.empty() && &step == &steps_.back();
    check_extent({0, target.ancestors() + 1 + extent.depth});
    target = adds ? target.add(step.name) : reach(target, step, context);
    extent.bytes += 2 * step.name.size() + 5;
  }
  check_extent({0, target.ancestors() + extent.depth});
  if (!attribute_.empty()) {
    target.set_attribute(attribute_, plain_text(value));
  } else if (steps_.empty()) {
    fill_root(root, value, append);
  } else if (value.nodes) {
    fill(target, value.nodes->root());
  } else {
    target.clear();
    target.add_text(value.text);
  }
  return extent.bytes + attribute_.size();
}

void replace_children(Element to, Element from) {
  std::map<std::string, std::vector<Element>, std::less<>> old;
  const std::vector<Element> moved = from.children();
  for (const Element each : moved) old[std::string(each.name())];
  for (const Element each : to.children()) {
    if (const auto same = old.find(each.name()); same != old.end()) same->second.push_back(each);
  }
  for (const Element each : moved) {
    const std::vector<Element>& same = old.find(each.name())->second;
    same.empty() ? to.take(each) : same.front().put_before(each);
  }
  for (const auto& [name, same] : old) std::ranges::for_each(same, &Element::remove);
}

}  // namespace covey::process::xml
