#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "config/values.h"
#include "http/audit_trail.h"
#include "http/routes.h"
#include "url/url.h"

namespace covey::http {
namespace {

constexpr std::size_t max_detail_bytes = 16'000;
constexpr std::size_t max_outcome_bytes = 2'000;
constexpr std::int64_t max_audit_page = 1000;

std::string cut_to(std::string text, std::size_t limit) {
  if (text.size() <= limit) return text;
  return fmt::format("{}.. ({} bytes in all)", text.substr(0, limit), text.size());
}

/// Masks what `covey config show` would mask.
void mask_secrets(Json& value, const std::string& name = {}) {
  if (config::names_a_secret(name)) {
    value = "****";
  } else if (value.is_string()) {
    value = config::mask_passwords(value.get_ref<const std::string&>());
  } else if (value.is_structured()) {
    for (const auto& part : value.items()) mask_secrets(part.value(), part.key());
  }
}

/// A request is recorded before it is checked, and a value that will be refused may be any secret.
void mask_refused_values(Json& body, const Route& route, const KeyTest& can_change) {
  for (const auto& field : body.items()) {
    const bool settings = field.key() == "settings";
    if (std::ranges::count(route.body_fields, field.key()) == 0 ||
        settings != field.value().is_object()) {
      field.value() = "****";
    } else if (settings) {
      for (const auto& setting : field.value().items()) {
        if (!can_change(setting.key()) || setting.value().is_structured()) setting.value() = "****";
      }
    }
  }
}

std::string describe_size(const Bytes& body) {
  return body.empty() ? "" : fmt::format("({} bytes)", body.size());
}

/// Returns a JSON object with its secrets masked, after `mask_more` if that is set. Of any other
/// body, it gives only the size.
std::string describe_body(const Bytes& body, const std::function<void(Json&)>& mask_more = {}) {
  try {
    Json value = Request{.body = body}.object();
    if (mask_more) mask_more(value);
    mask_secrets(value);
    return value.empty() ? "" : value.dump(-1, ' ', false, Json::error_handler_t::replace);
  } catch (const ConfigError&) {
    return describe_size(body);
  }
}

AuditEntry describe_request(const Route& route, const KeyTest& can_change, const Request& request) {
  std::string path = route.path;
  if (const std::size_t star = path.find('*'); star != std::string::npos) {
    path.replace(star, 1, url::escape(config::excerpt(request.subject), ""));
  }
  std::vector<std::string> parts;
  for (const auto& [name, value] : request.query) {
    const std::string shown = config::names_a_secret(name) ? "****" : config::mask_passwords(value);
    parts.push_back(name + "=" + url::escape(shown, "*,:/@="));
  }
  const auto mask = [&](Json& body) { mask_refused_values(body, route, can_change); };
  std::string body =
      route.takes_file ? describe_size(request.body) : describe_body(request.body, mask);
  if (!body.empty()) parts.push_back(std::move(body));
  constexpr std::string_view prefix = "/api/v1/";
  return {.who = request.who,
          .action = path.substr(path.starts_with(prefix) ? prefix.size() : 0),
          .detail = cut_to(config::join(parts, " "), max_detail_bytes)};
}

/// A change that `failed` may have been made in part, and one that was `refused` has not.
const char* outcome_word(int status) {
  return status < 400 ? "done" : status < 500 ? "refused" : "failed";
}

std::string describe_outcome(const std::string& word, const std::string& text) {
  return text.empty() ? word : fmt::format("{}: {}", word, cut_to(text, max_outcome_bytes));
}

Response call_recorded(AuditTrail& trail, const Route& route, const KeyTest& can_change,
                       const Request& request) {
  AuditEntry entry = describe_request(route, can_change, request);
  route.audit == Audit::deferrable ? trail.begin_or_defer(entry) : trail.begin(entry);
  Response response;
  try {
    response = route.handler(request);
  } catch (const std::exception& error) {
    entry.outcome =
        describe_outcome(outcome_word(status_of(error)), config::mask_passwords(error.what()));
    status_of(error) < 500 ? trail.finish(std::move(entry)) : trail.finish_later(std::move(entry));
    throw;
  }
  if (response.outcome.empty()) response.outcome = outcome_word(response.status);
  entry.outcome = describe_outcome(response.outcome, describe_body(response.body));
  trail.finish(std::move(entry));
  return response;
}

Response list_audit(Node& node, AuditTrail& trail, const Request& request) {
  InstancePage page;
  page.after = request.integer("after", 0, INT64_MAX).value_or(0);
  page.limit = request.integer("limit", 1, max_audit_page).value_or(max_audit_page);
  page.newest_first = request.flag("newest_first");
  trail.flush();
  const std::vector<AuditEntry> found = node.audit(page);
  Json entries = Json::array();
  for (const AuditEntry& entry : found) {
    entries.push_back({{"id", entry.id},
                       {"time", milliseconds_of(entry.time)},
                       {"who", entry.who},
                       {"node", entry.node},
                       {"action", entry.action},
                       {"detail", entry.detail},
                       {"outcome", entry.outcome}});
  }
  return json_response({{"entries", std::move(entries)},
                        {"next", found.size() == page.limit ? Json(found.back().id) : Json()}});
}

}  // namespace

void add_audit_routes(Routes& routes, Node& node, AuditTrail& trail) {
  routes.push_back({"GET",
                    "/api/v1/audit",
                    std::bind_front(list_audit, std::ref(node), std::ref(trail)),
                    {"after", "limit", "newest_first"}});
}

void record_changes(Routes& routes, AuditTrail& trail, const KeyTest& can_change) {
  for (Route& route : routes) {
    if (route.method == "GET" || route.audit == Audit::by_handler) continue;
    route.handler = std::bind_front(call_recorded, std::ref(trail), Route(route), can_change);
  }
}

}  // namespace covey::http
