#include "process/services/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "config/text.h"
#include "process/services/types.h"

namespace covey::process {
namespace {

constexpr store::WallTime postponement_ms = 5000;

}  // namespace

std::optional<std::string> Call::exact(const std::string& name) const {
  const xml::Element given = request.root().child(name);
  const auto standing = step.parameters.find(name);
  if (standing != step.parameters.end() && !(given && is_assigned(name))) return standing->second;
  return given ? std::optional(parameter_in(given)) : std::nullopt;
}

std::string Call::text(const std::string& name, const std::string& fallback) const {
  const std::string whole = exact(name).value_or("");
  const std::string_view trimmed = config::trim(whole);
  return trimmed.empty() ? fallback : std::string(trimmed);
}

std::string Call::required(const std::string& name) const {
  std::string value = text(name);
  if (value.empty()) throw Fault(fmt::format("the parameter {} is missing", name));
  return value;
}

std::string Call::guarded(const std::string& name, bool is_required) const {
  std::string value = is_required ? required(name) : text(name);
  if (value.empty() || is_assigned(name) || step.parameters.contains(name)) return value;
  throw Fault(
      fmt::format("{} comes only from process data that this process did not assign; "
                  "assign it in the operation's output",
                  name));
}

bool Call::trusts_process_data() const {
  return config::lower(setting("trustProcessData")) == "true";
}

xml::Expression Call::path(const std::string& name) const {
  const std::string written = guarded(name);
  try {
    return xml::Expression(written);
  } catch (const ConfigError& error) {
    throw Fault(
        fmt::format("{} '{}' is no XPath: {}", name, config::excerpt(written), error.what()));
  }
}

std::vector<xml::Element> Call::selected(const std::string& name) const {
  if (text(name).empty()) return {data.process_data()};
  std::vector<xml::Element> found = path(name).elements(data.process_data(), data);
  if (found.empty())
    throw Fault(fmt::format("{} '{}' selects nothing", name, config::excerpt(text(name))));
  return found;
}

bool Call::is_assigned(const std::string& name) const {
  const auto writes_process_data = [&](const Flow::Writer& writer) {
    const ServiceType* const type = process.steps[writer.node].built_in;
    return !writer.is_parameter || (type != nullptr && type->run == services::assign);
  };
  return assign_of(name) != nullptr ||
         std::ranges::any_of(process.flow->writers(name), writes_process_data);
}

const Assign* Call::assign_of(const std::string& name) const {
  const Assign* found = nullptr;
  for (const Assign& each : activity.output()) {
    if (process.flow->target(each.to()).first_name() == name) found = &each;
  }
  return found;
}

std::vector<Call::Piece> Call::pieces(const std::string& name) const {
  required(name);
  const std::string whole = *exact(name);
  if (whole == setting(name) || trusts_process_data()) return {{whole, true}};
  std::vector<Piece> found = data.instance.origins.pieces(whole);
  if (std::ranges::any_of(found, &Piece::written)) return found;
  throw Fault(
      fmt::format("{} was not written in a process, but comes from data; if all that reaches "
                  "this service is trusted, set service.{}.trustProcessData=true",
                  name, step.name));
}

std::string Call::choice(const std::string& name, const std::vector<std::string>& choices) const {
  std::string value = config::lower(text(name, choices.front()));
  if (std::ranges::count(choices, value) > 0) return value;
  throw Fault(fmt::format("{} is '{}', and not one of {}", name, config::excerpt(text(name)),
                          config::join(choices)));
}

void Call::refuse_if_empty(const std::string& name) const {
  const Assign* const assign = assign_of(name);
  if (assign != nullptr && !assign->from().empty() && text(name).empty())
    throw Fault(fmt::format("the XPath for {} gives nothing", name));
}

bool Call::flag(const std::string& name, bool fallback) const {
  refuse_if_empty(name);
  if (text(name).empty()) return fallback;
  const std::string value = choice(name, {"true", "false", "yes", "no", "1", "0"});
  return value == "true" || value == "yes" || value == "1";
}

std::optional<double> Call::number(const std::string& name, double min, double max) const {
  const std::string value = text(name);
  if (value.empty()) return std::nullopt;
  double result = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), result);
  if (error == std::errc() && end == value.data() + value.size() && result >= min && result <= max)
    return result;
  throw Fault(fmt::format("{} is '{}', and not a number from {:.0f} to {:.0f}", name,
                          config::excerpt(value), min, max));
}

std::string Call::setting(const std::string& name) const {
  const auto found = step.parameters.find(name);
  return found == step.parameters.end() ? "" : found->second;
}

std::string Call::primary_id() const {
  xml::Element reference = request.root().child(xml::primary_document);
  if (!reference) reference = data.process_data().child(xml::primary_document);
  if (!reference) return {};
  const std::optional<std::string> id = reference.attribute(xml::document_attribute);
  if (!id) throw Fault("PrimaryDocument refers to no document");
  return *id;
}

Document Call::primary() const {
  const std::string id = primary_id();
  if (id.empty()) throw Fault("there is no primary document");
  return data.instance.document(id);
}

std::string Call::reply_document(Document document, const std::string& element) {
  std::string id = data.add(std::move(document));
  reply.root().add(element).set_attribute(xml::document_attribute, id);
  return id;
}

void Call::wait_for(Wait what) {
  wait = std::move(what);
  replies = false;
}

void Call::postpone(const std::string& cause) {
  wait_for({.stage = waited.stage,
            .until = data.now() + postponement_ms,
            .reason = std::string(postponement) + cause});
}

void Call::require_one_store(const std::string& what) const {
  if (!task.one_store)
    throw Fault(fmt::format("{} need a shared store, or a cluster of one node", what));
}

std::string parameter_in(xml::Element element) {
  std::string text = element.text();
  const auto attributes = element.attributes();
  return text.empty() && attributes.size() == 1 ? attributes.front().second : text;
}

std::string iterated_note(const BranchData& data) {
  return "iterator has ended " + data.path();
}

std::string checked_file_name(std::string name) {
  if (!name.empty() && name != "." && name != ".." && name.find('/') == name.npos) return name;
  throw Fault(fmt::format("'{}' is no plain file name", config::excerpt(name)));
}

std::string checked_path(std::string path) {
  const std::filesystem::path parts(path);
  if (std::count(parts.begin(), parts.end(), "..") == 0) return path;
  throw Fault(fmt::format("the path '{}' has .. in it", config::excerpt(path)));
}

}  // namespace covey::process
