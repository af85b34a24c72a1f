#include "process/bpml/elements.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace covey::process::bpml {
namespace {

constexpr std::size_t longest_name = 500;
constexpr std::size_t most_findings = 1000;

/// A constant that has lines of its own loses the blanks that only indent it.
std::string constant_in(xml::Element element) {
  const std::string text = element.own_text();
  const std::size_t begin = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  const std::size_t end = text.find_last_not_of(" \t\r\n") + 1;
  const std::size_t from = text.find('\n') < begin ? begin : 0;
  const std::size_t to = text.find('\n', end) != text.npos ? end : text.size();
  return from < to ? text.substr(from, to - from) : "";
}

}  // namespace

std::string_view tag_of(xml::Element element) {
  return element.name().substr(element.name().find(':') + 1);
}

std::string attribute_of(xml::Element element, const char* name) {
  return std::string(config::trim(element.attribute(name).value_or("")));
}

void Elements::add(Finding::Kind kind, xml::Element at, std::string text) {
  const bool is_first_wrong = kind == Finding::Kind::wrong && !std::exchange(any_wrong_, true);
  if (is_first_wrong || findings.size() < most_findings)
    findings.push_back({kind, at.line(), std::move(text)});
}

void Elements::wrong(xml::Element at, std::string text) {
  add(Finding::Kind::wrong, at, std::move(text));
}

void Elements::doubtful(xml::Element at, std::string text) {
  add(Finding::Kind::doubtful, at, std::move(text));
}

void Elements::expect(xml::Element element, std::initializer_list<std::string_view> attributes) {
  for (const auto& [name, value] : element.attributes()) {
    if (name == "name" || name.starts_with("xml") || name.starts_with("xsi:") ||
        std::ranges::count(attributes, name) > 0)
      continue;
    const bool negates = tag_of(element) == "case" && (name.starts_with("neg") || name == "not");
    const std::string meant =
        negates ? "negative" : config::closest(name, {attributes.begin(), attributes.end()});
    // Without the attribute that was meant, the element would do something else.
    if (!meant.empty())
      wrong(element, fmt::format("<{}> has {}; did you mean {}?", tag_of(element), name, meant));
    if (meant.empty())
      doubtful(element, fmt::format("the attribute {} is ignored", config::excerpt(name)));
  }
  const std::string text = element.own_text();
  if (config::trim(text).empty() || tag_of(element) == "assign") return;
  // Text such as `assign to="a"/>` is an element that has lost its bracket.
  add(text.find('>') != text.npos ? Finding::Kind::wrong : Finding::Kind::doubtful, element,
      fmt::format("<{}> has the stray text '{}'", tag_of(element),
                  config::excerpt(config::trim(text))));
}

std::string Elements::name(xml::Element element, const char* attribute, bool is_required) {
  std::string text = attribute_of(element, attribute);
  if (text.empty() && is_required)
    wrong(element, fmt::format("<{}> needs a {}", tag_of(element), attribute));
  if (text.size() > longest_name)
    wrong(element, fmt::format("a name may have {} bytes at most", longest_name));
  return text;
}

bool Elements::flag(xml::Element element, const char* attribute) {
  const std::string value = config::lower(attribute_of(element, attribute));
  if (value == "true" || value == "yes") return true;
  if (!value.empty() && value != "false" && value != "no")
    wrong(element,
          fmt::format("{} is '{}', and not true or false", attribute, config::excerpt(value)));
  return false;
}

void Elements::misplaced(xml::Element child, xml::Element parent,
                         const std::vector<std::string>& allowed) {
  const std::string meant = config::closest(tag_of(child), allowed);
  wrong(child, fmt::format("<{}> cannot stand in <{}>{}", config::excerpt(child.name()),
                           tag_of(parent), meant.empty() ? "" : "; did you mean <" + meant + ">?"));
}

void Elements::check_expression(xml::Element at, const std::string& text) {
  try {
    const xml::Expression expression(text);
    for (const std::string& name : expression.names()) {
      if (name == "text") doubtful(at, "the XPath has text, where text() is probably meant");
      if (name != xml::document_attribute && config::lower(name) == "sciobjectid")
        doubtful(at, fmt::format("the XPath has {}, which finds nothing; write SCIObjectID", name));
    }
    if (text.starts_with("ProcessData/")) doubtful(at, "the XPath lacks the / before ProcessData");
    if (expression.functions().contains("revealObscured"))
      doubtful(at, "revealObscured always fails; read the secret with sci-get-property");
    if (expression.functions().contains("sci-set-property"))
      doubtful(at, "what sci-set-property sets is seen only by this instance and its children");
  } catch (const ConfigError& error) {
    wrong(at, fmt::format("the XPath '{}' is wrong: {}", config::excerpt(text), error.what()));
  }
}

void Elements::check_target(xml::Element at, const std::string& path) {
  if (path.empty()) return wrong(at, "<assign> needs a to");
  try {
    const xml::Target target(path);
    if (!target.flaw().empty()) doubtful(at, "this assign always fails: " + target.flaw());
  } catch (const ConfigError& error) {
    wrong(at, fmt::format("the path '{}' is wrong: {}", config::excerpt(path), error.what()));
  }
}

Assign Elements::assign(xml::Element element) {
  expect(element, {"to", "from", "append"});
  Assign result;
  result.set_to(attribute_of(element, "to"));
  result.set_from(attribute_of(element, "from"));
  result.set_append(flag(element, "append"));
  result.set_line(element.line());
  check_target(element, result.to());
  std::string constant = constant_in(element);
  for (const xml::Element child : element.children()) constant += child.written();
  if (element.has_children()) doubtful(element, "the elements in this assign are assigned as text");
  if (result.from().empty()) {
    result.set_text(constant);
    return result;
  }
  check_expression(element, result.from());
  if (!config::trim(constant).empty())
    doubtful(element, "the text is ignored, since the assign has a from");
  return result;
}

stored::Flow::Rule Elements::rule(xml::Element element) {
  expect(element, {});
  stored::Flow::Rule result;
  result.set_name(name(element, "name", true));
  for (const xml::Element child : element.children()) {
    if (tag_of(child) != "condition") {
      misplaced(child, element, {"condition"});
      continue;
    }
    const std::string condition(config::trim(child.text()));
    check_expression(child, condition);
    result.add_conditions(condition);
  }
  if (result.conditions().empty()) wrong(element, "<rule> needs a <condition>");
  return result;
}

void Elements::message(xml::Element element, google::protobuf::RepeatedPtrField<Assign>& assigns) {
  expect(element, {"message"});
  for (const xml::Element child : element.children()) {
    if (tag_of(child) == "assign") {
      *assigns.Add() = assign(child);
    } else {
      misplaced(child, element, {"assign"});
    }
  }
}

std::string Elements::exchange(xml::Element element, Activity& activity) {
  const std::string_view kind = tag_of(element);
  std::string participant;
  for (const xml::Element child : element.children()) {
    const std::string_view tag = tag_of(child);
    if (tag == "participant") {
      if (!participant.empty()) wrong(child, fmt::format("<{}> has two participants", kind));
      expect(child, {});
      participant = name(child, "name", true);
      if (participant.starts_with('<')) wrong(child, "a participant's name cannot begin with <");
    } else if (tag == "output" && kind != "consume") {
      activity.set_output_message(name(child, "message", kind == "produce"));
      message(child, *activity.mutable_output());
    } else if (tag == "input" && kind != "produce") {
      activity.set_input_message(name(child, "message", kind == "consume"));
      message(child, *activity.mutable_input());
    } else {
      misplaced(child, element, {"participant", "output", "input"});
    }
  }
  const auto lacks = [&](std::string_view tag) {
    return std::ranges::count(element.children(), tag, tag_of) == 0;
  };
  if (kind != "consume" && lacks("participant"))
    wrong(element, fmt::format("<{}> needs a <participant>", kind));
  if (kind == "produce" && lacks("output")) wrong(element, "<produce> needs an <output>");
  if (kind == "consume" && lacks("input")) wrong(element, "<consume> needs an <input>");
  return participant;
}

}  // namespace covey::process::bpml
