#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// This is plain data, since the HTTP library receives it from the node's library.
namespace covey::node {

/// Each role may do all that the ones before it may.
enum class Role { viewer, submitter, operator_, admin };

inline constexpr std::array<std::string_view, 4> role_names{"viewer", "submitter", "operator",
                                                            "admin"};

inline std::string_view name_of(Role role) {
  return role_names.at(static_cast<std::size_t>(role));
}

struct Token {
  std::string name;  ///< Who the audit log says that its holder is.
  Role role = Role::viewer;
  std::string secret;

  bool operator==(const Token&) const = default;
};

/// A node's tokens at one time. There are either none, or at least one of an admin.
using Tokens = std::shared_ptr<const std::vector<Token>>;

}  // namespace covey::node
