#pragma once

#include <map>
#include <string>
#include <string_view>

namespace covey::http {

/// The contents of the folder `dashboard`, by path.
std::map<std::string, std::string_view> dashboard_files();

}  // namespace covey::http
