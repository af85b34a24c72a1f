#include "arguments.h"

#include <algorithm>
#include <array>

#include "config/values.h"

namespace covey::tool {
namespace {

/// Only these keys stay visible in the list of processes. Any other `-D` may be a variable from
/// which a secret is filled, whatever its name.
constexpr std::array<std::string_view, 4> public_keys{"cluster.name", "node.basePort", "node.host",
                                                      "node.name"};

std::string masked_argument(const std::string& argument, bool follows_define) {
  if (!follows_define && !argument.starts_with("-D")) return config::mask_passwords(argument);
  const std::size_t start = follows_define ? 0 : 2;
  const std::size_t sign = argument.find('=');
  if (sign == std::string::npos ||
      std::ranges::count(public_keys, argument.substr(start, sign - start)) > 0) {
    return argument;
  }
  return argument.substr(0, sign + 1).append(config::mask);
}

}  // namespace

std::vector<std::string> take_arguments(int count, char** originals) {
  std::vector<std::string> arguments(originals, originals + count);
  for (int i = 1; i < count; ++i) {
    std::string shown = masked_argument(arguments[i], arguments[i - 1] == "-D");
    shown.resize(arguments[i].size());
    std::ranges::copy(shown, originals[i]);
  }
  arguments.erase(arguments.begin());
  return arguments;
}

}  // namespace covey::tool
