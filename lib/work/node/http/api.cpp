#include "covey/http.h"
#include "http/load_history.h"
#include "http/routes.h"
#include "http/server.h"

namespace covey {
namespace {

http::Routes all_routes(Node& node, const http::LoadHistory& history,
                        std::size_t max_document_bytes) {
  http::Routes routes;
  http::add_cluster_routes(routes, node, history);
  http::add_steering_routes(routes, node);
  http::add_instance_routes(routes, node);
  http::add_process_routes(routes, node);
  http::add_submission_routes(routes, node, max_document_bytes);
  http::add_agent_routes(routes, node);
  http::add_monitoring_routes(routes, node);
  http::add_dashboard_routes(routes);
  return routes;
}

}  // namespace

class HttpApi::Impl {
 public:
  Impl(Node& node, const node::AdminOptions& options, const LogSink& log)
      : url(http::url_of(options)),
        history_(node),
        server_(options, all_routes(node, history_, options.max_document_bytes), log) {}

  const std::string url;

 private:
  http::LoadHistory history_;
  http::Server server_;
};

HttpApi::HttpApi(Node& node, const LogSink& log)
    : impl_(std::make_unique<Impl>(node, node.admin_options(), log)) {
  if (log) log(LogLevel::info, "the dashboard and API are at " + url());
}

HttpApi::~HttpApi() = default;

const std::string& HttpApi::url() const {
  return impl_->url;
}

}  // namespace covey
