#include <map>

#include "http/dashboard_files.h"
#include "http/routes.h"

namespace covey::http {

void add_dashboard_routes(Routes& routes) {
  const std::map<std::string, std::string> types = {{".html", "text/html"},
                                                    {".css", "text/css"},
                                                    {".js", "text/javascript"},
                                                    {".svg", "image/svg+xml"}};
  for (const auto& [name, text] : dashboard_files()) {
    const Response response{200, types.at(name.substr(name.rfind('.'))) + "; charset=utf-8",
                            Bytes(nullptr, text)};
    routes.push_back({.method = "GET",
                      .path = name == "index.html" ? "/" : "/" + name,
                      .handler = [response](const Request&) { return Response(response); },
                      .is_public = true});
  }
}

}  // namespace covey::http
