#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/routes.h"

namespace covey::http {
namespace {

Response list_pauses(Controls& controls, const Request& /*request*/) {
  Json pauses = Json::array();
  for (const PauseStatus& each : controls.pauses()) {
    pauses.push_back({{"kind", to_string(each.kind)},
                      {"name", each.name},
                      {"node", each.node},
                      {"except", each.except},
                      {"until", each.until ? Json(milliseconds_of(*each.until)) : Json()}});
  }
  return json_response(Json::object({{"pauses", std::move(pauses)}}));
}

Response pause_named(Controls& controls, PauseKind kind, const Request& request) {
  controls.pause(kind, request.required("name"), request.span("for"));
  return json_response({{"name", request.required("name")}, {"paused", true}});
}

Response resume_named(Controls& controls, PauseKind kind, const Request& request) {
  const bool was_paused = controls.resume(kind, request.required("name"));
  return json_response(
      {{"name", request.required("name")}, {"paused", false}, {"was_paused", was_paused}});
}

Response list_limits(Controls& controls, const Request& /*request*/) {
  Json limits = Json::array();
  for (const LimitStatus& each : controls.limits()) {
    limits.push_back({{"name", each.name},
                      {"concurrency", each.concurrency},
                      {"rate", each.rate},
                      {"steps", each.steps},
                      {"running", each.running},
                      {"waiting", each.waiting},
                      {"overridden", each.overridden},
                      {"paused", each.paused}});
  }
  return json_response(Json::object({{"limits", std::move(limits)}}));
}

Response set_limit(Controls& controls, const Request& request) {
  controls.set_limit(request.required("name"), request.integer("concurrency", 0, INT64_MAX),
                     request.text("rate"));
  return list_limits(controls, request);
}

Response reset_limit(Controls& controls, const Request& request) {
  controls.reset_limit(request.required("name"));
  return list_limits(controls, request);
}

Response list_held_keys(Controls& controls, const Request& /*request*/) {
  Json held = Json::array();
  for (const HeldKey& each : controls.held_keys()) {
    held.push_back({{"order_key", each.order_key},
                    {"instance", each.instance},
                    {"process", each.process},
                    {"state", to_string(each.state)},
                    {"behind", each.behind}});
  }
  return json_response(Json::object({{"held", std::move(held)}}));
}

Response count_unfinished(Controls& controls, const Request& /*request*/) {
  Json groups = Json::array();
  for (const UnfinishedCount& each : controls.unfinished()) {
    groups.push_back({{"process", each.process},
                      {"state", to_string(each.state)},
                      {"waits_for", each.waits_for},
                      {"count", each.count},
                      {"failed", each.failed},
                      {"unchanged_since", milliseconds_of(each.unchanged_since)}});
  }
  return json_response(Json::object({{"groups", std::move(groups)}}));
}

Response send_signal(Controls& controls, const Request& request) {
  const InstanceId id = controls.signal(request.required("key"), request.body);
  return json_response({{"instance", id != 0 ? Json(id) : Json()}, {"kept", id == 0}});
}

Response discard_signal(Controls& controls, const Request& request) {
  const std::string key = request.required("key");
  if (!controls.discard_signal(key))
    throw Refusal(404, "no signal is kept with the key " + config::excerpt(key));
  return json_response(Json::object({{"discarded", 1}}));
}

Response list_signals(Controls& controls, const Request& request) {
  InstancePage page;
  page.after = request.integer("after", 0, INT64_MAX).value_or(0);
  page.limit = request.integer("limit", 1, 10'000).value_or(page.limit);
  const std::vector<SignalStatus> found = controls.signals(page);
  Json signals = Json::array();
  for (const SignalStatus& each : found) {
    signals.push_back({{"id", each.id},
                       {"key", each.key},
                       {"bytes", each.bytes},
                       {"sent", milliseconds_of(each.sent)}});
  }
  return json_response({{"signals", std::move(signals)},
                        {"next", found.size() == page.limit ? Json(found.back().id) : Json()}});
}

void add_pause_routes(Routes& routes, Controls& controls) {
  for (const auto& [path, kind] :
       {std::pair("processes", PauseKind::process), std::pair("limits", PauseKind::limit),
        std::pair("intakes", PauseKind::intake), std::pair("schedules", PauseKind::schedule)}) {
    routes.push_back({.method = "POST",
                      .path = std::string("/api/v1/") + path + "/pause",
                      .handler = std::bind_front(pause_named, std::ref(controls), kind),
                      .parameters = {"name", "for"},
                      .role = Role::operator_});
    routes.push_back({.method = "POST",
                      .path = std::string("/api/v1/") + path + "/resume",
                      .handler = std::bind_front(resume_named, std::ref(controls), kind),
                      .parameters = {"name"},
                      .role = Role::operator_});
  }
}

}  // namespace

void add_control_routes(Routes& routes, Controls& controls, std::size_t max_document_bytes) {
  const auto with = [&controls](auto handler) {
    return std::bind_front(handler, std::ref(controls));
  };
  add_pause_routes(routes, controls);
  routes.push_back({"GET", "/api/v1/pauses", with(list_pauses)});
  routes.push_back({"GET", "/api/v1/limits", with(list_limits)});
  routes.push_back(
      {"POST", "/api/v1/limits/set", with(set_limit), {"name", "concurrency", "rate"}});
  routes.push_back({"POST", "/api/v1/limits/reset", with(reset_limit), {"name"}});
  routes.push_back({"GET", "/api/v1/unfinished", with(count_unfinished)});
  routes.push_back({"GET", "/api/v1/order-keys", with(list_held_keys)});
  routes.push_back({"GET", "/api/v1/signals", with(list_signals), {"after", "limit"}});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/signals",
                    .handler = with(send_signal),
                    .parameters = {"key"},
                    .max_body_bytes = max_document_bytes,
                    .role = Role::submitter,
                    .takes_file = true});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/signals/discard",
                    .handler = with(discard_signal),
                    .parameters = {"key"},
                    .role = Role::operator_});
}

}  // namespace covey::http
