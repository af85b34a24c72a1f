#include <nlohmann/json.hpp>

#include "http/routes.h"

namespace covey::http {
namespace {

Json source_time(const std::optional<WallTime>& time) {
  return time ? Json(milliseconds_of(*time)) : Json();
}

Json intake_json(const IntakeStatus& intake) {
  Json nodes = Json::array();
  for (const IntakeStatus::Watcher& each : intake.nodes) {
    nodes.push_back({{"node", each.node},
                     {"folder", each.folder},
                     {"pending", each.pending},
                     {"error", each.error}});
  }
  return {{"id", intake.id},
          {"folder", intake.folder},
          {"pattern", intake.pattern},
          {"process", intake.process},
          {"order_key", intake.order_key},
          {"taken", intake.taken},
          {"rejected", intake.rejected},
          {"pending", intake.pending},
          {"ignored", intake.ignored},
          {"last_taken", source_time(intake.last_taken)},
          {"last_rejection", intake.last_rejection},
          {"paused", intake.paused},
          {"error", intake.error},
          {"nodes", std::move(nodes)}};
}

Json schedule_json(const ScheduleStatus& schedule) {
  return {{"id", schedule.id},
          {"cron", schedule.cron},
          {"zone", schedule.zone},
          {"process", schedule.process},
          {"order_key", schedule.order_key},
          {"missed", schedule.missed},
          {"overlap", schedule.overlap},
          {"next", source_time(schedule.next)},
          {"last", source_time(schedule.last)},
          {"last_instance", schedule.last_instance != 0 ? Json(schedule.last_instance) : Json()},
          {"started", schedule.started},
          {"skipped", schedule.skipped},
          {"last_skip", schedule.last_skip},
          {"paused", schedule.paused},
          {"error", schedule.error}};
}

}  // namespace

void add_intake_routes(Routes& routes, Node& node) {
  const auto intakes = [&node](const Request&) {
    Json all = Json::array();
    for (const IntakeStatus& each : node.intakes().status()) all.push_back(intake_json(each));
    return json_response(Json::object({{"intakes", std::move(all)}}));
  };
  const auto schedules = [&node](const Request&) {
    Json all = Json::array();
    for (const ScheduleStatus& each : node.schedules().status()) all.push_back(schedule_json(each));
    return json_response(Json::object({{"schedules", std::move(all)}}));
  };
  const auto run = [&node](const Request& request) {
    const InstanceId instance = node.schedules().run(request.subject);
    return json_response({{"id", request.subject}, {"instance", instance}}, 201);
  };
  routes.push_back({"GET", "/api/v1/intakes", intakes});
  routes.push_back({"GET", "/api/v1/schedules", schedules});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/schedules/*/run",
                    .handler = run,
                    .role = Role::operator_});
}

}  // namespace covey::http
