#include "http/api.h"

#include "http/load_history.h"
#include "http/routes.h"
#include "http/server.h"

namespace covey::http {

struct Api::Parts {
  explicit Parts(Node& node) : history(node) {}

  LoadHistory history;
  std::optional<Server> server;
};

Api::Api(Node& node, const Options& options, const LogSink& log)
    : parts_(std::make_unique<Parts>(node)) {
  Routes routes;
  add_cluster_routes(routes, node, parts_->history);
  add_steering_routes(routes, node);
  add_instance_routes(routes, node);
  add_submission_routes(routes, node, options.max_document_bytes);
  add_agent_routes(routes, node);
  add_monitoring_routes(routes, node);
  add_dashboard_routes(routes);
  parts_->server.emplace(options, std::move(routes), log);

  if (log) log(LogLevel::info, "the dashboard and API are at " + options.url());
}

Api::~Api() = default;

}  // namespace covey::http
