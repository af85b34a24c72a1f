#pragma once

#include "covey/node.h"
#include "http/route.h"

// Each of these adds one part of the API, which docs/http-api.md describes. The routes keep
// references to the arguments, which must therefore outlive them.
namespace covey::http {

class AuditTrail;
class LoadHistory;

using KeyTest = std::function<bool(const std::string& key)>;

inline constexpr const char* reload_path = "/api/v1/processes/reload";

void add_cluster_routes(Routes& routes, Node& node, const LoadHistory& history);
void add_steering_routes(Routes& routes, Node& node);
void add_instance_routes(Routes& routes, Node& node);
void add_repair_routes(Routes& routes, Node& node, std::size_t max_document_bytes);
void add_control_routes(Routes& routes, Controls& controls, std::size_t max_document_bytes);
void add_process_routes(Routes& routes, Node& node);
void add_submission_routes(Routes& routes, Node& node, AuditTrail& trail,
                           std::size_t max_document_bytes);
void add_agent_routes(Routes& routes, Node& node);
void add_intake_routes(Routes& routes, Node& node);
void add_plugin_routes(Routes& routes, Node& node);
void add_monitoring_routes(Routes& routes, Node& node);
void add_dashboard_routes(Routes& routes);
void add_audit_routes(Routes& routes, Node& node, AuditTrail& trail);

// These apply to the routes that have been added.
/// Gives their roles to the POST routes that are not for admins alone.
void assign_roles(Routes& routes);
/// Adds the route that tells a caller what it may do. Call it after `assign_roles`.
void add_caller_route(Routes& routes);
/// Marks the GET routes that can answer without the store.
void assign_store_use(Routes& routes);
/// Makes the POST routes that read no body refuse one, since it may hold a filter that they would
/// not apply. Call it after `assign_roles`.
void refuse_unread_bodies(Routes& routes);
/// Makes every POST route record its calls. Of settings, it records the values of those that
/// `can_change`.
void record_changes(Routes& routes, AuditTrail& trail, const KeyTest& can_change);
/// Makes the routes that send an instance's document reserve its memory before they load it.
void reserve_for_documents(Routes& routes, Node& node);

inline WallTime wall_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

inline std::int64_t milliseconds_of(WallTime time) {
  return time.time_since_epoch().count();
}

}  // namespace covey::http
