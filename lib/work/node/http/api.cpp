#include <algorithm>

#include "covey/http.h"
#include "http/audit_trail.h"
#include "http/load_history.h"
#include "http/routes.h"
#include "http/server/server.h"

namespace covey {
namespace {

http::Routes all_routes(Node& node, const http::LoadHistory& history, http::AuditTrail& trail,
                        const node::AdminOptions& options) {
  http::Routes routes;
  http::add_cluster_routes(routes, node, history);
  http::add_steering_routes(routes, node);
  http::add_instance_routes(routes, node);
  http::add_repair_routes(routes, node, options.max_document_bytes);
  http::add_control_routes(routes, node.controls(), options.max_document_bytes);
  http::add_process_routes(routes, node);
  http::add_submission_routes(routes, node, trail, options.max_document_bytes);
  http::add_agent_routes(routes, node);
  http::add_intake_routes(routes, node);
  http::add_plugin_routes(routes, node);
  http::add_monitoring_routes(routes, node);
  http::add_dashboard_routes(routes);
  http::add_audit_routes(routes, node, trail);
  http::assign_roles(routes);
  http::add_caller_route(routes);
  http::assign_store_use(routes);
  http::refuse_unread_bodies(routes);
  http::record_changes(routes, trail, options.can_change);
  http::reserve_for_documents(routes, node);
  return routes;
}

/// Warnings are written on threads that an exception would end.
LogSink never_throwing_sink(LogSink sink) {
  return [sink = std::move(sink)](LogLevel level, std::string_view text) {
    try {
      sink(level, text);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere to report it
    }
  };
}

}  // namespace

class HttpApi::Impl {
 public:
  Impl(Node& node, const node::AdminOptions& options, const LogSink& log)
      : url(http::url_of(options)),
        history_(node),
        trail_(node, log),
        routes_(all_routes(node, history_, trail_, options)),
        server_(options, routes_, log) {}

  void reload(const std::string& who) const {
    std::ranges::find(routes_, http::reload_path, &http::Route::path)->handler({.who = who});
  }

  const std::string url;

 private:
  http::LoadHistory history_;
  http::AuditTrail trail_;
  const http::Routes routes_;
  http::Server server_;
};

HttpApi::HttpApi(Node& node, const LogSink& log) {
  const node::AdminOptions options = node.admin_options();
  impl_ = std::make_unique<Impl>(node, options, log ? never_throwing_sink(log) : options.node_log);
  if (log) log(LogLevel::info, "the dashboard and API are at " + url());
}

HttpApi::~HttpApi() = default;

void HttpApi::reload(const std::string& who) const {
  impl_->reload(who);
}

const std::string& HttpApi::url() const {
  return impl_->url;
}

}  // namespace covey
