#include "http/dashboard_files.h"

namespace covey::http {

std::map<std::string, std::string_view> dashboard_files() {
  return {
#include "dashboard_files.inc"
  };
}

}  // namespace covey::http
