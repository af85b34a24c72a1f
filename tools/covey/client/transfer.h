#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace covey::tool {

/// One HTTP request to a node.
struct Transfer {
  std::string node;    ///< Its URL, without a path.
  std::string target;  ///< The path and query, percent-encoded.
  std::string token;
  std::string ca_file;                   ///< If empty, the system's authorities are trusted.
  std::optional<std::string_view> body;  ///< With a body, the request is a POST.
  std::string type;
  int silence_seconds = 0;
};

/// Makes the request with libcurl, and returns the answer's status. `receive` gets that status with
/// each piece of the answer, and may throw. Throws `NodeUnavailable` unless a whole answer arrives.
int perform(const Transfer& transfer, const std::function<void(int, std::string_view)>& receive);

}  // namespace covey::tool
