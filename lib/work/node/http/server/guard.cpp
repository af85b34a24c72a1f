#include "http/server/guard.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "config/text.h"
#include "covey/endpoint.h"
#include "node/local_user.h"
#include "url/url.h"

namespace covey::http {
namespace {

/// Returns the name or address in `host`, `host:port` or `[address]:port`. Text of any other form
/// is returned whole, so that it matches no name of this node.
std::string host_name(const std::string& text) {
  const auto parts = url::parse("http://" + text);
  const bool plain = parts && !parts->login && parts->path.empty() && !parts->has_query_or_fragment;
  std::string name = config::lower(plain ? parts->host : text);
  if (name.ends_with('.')) name.pop_back();
  return name;
}

bool is_same_origin(const Caller& caller) {
  const std::string origin = config::lower(*caller.origin);
  const std::string host = config::lower(caller.host);
  // Either scheme, since a proxy in front may end TLS.
  return origin == "http://" + host || origin == "https://" + host;
}

const node::Token& find_token(const std::vector<node::Token>& tokens, const std::string& header) {
  constexpr std::string_view scheme = "bearer ";
  if (!config::lower(header).starts_with(scheme)) throw Refusal(401, "this node needs a token");
  const std::string_view given = config::trim(std::string_view(header).substr(scheme.size()));
  for (const node::Token& token : tokens) {
    if (given.size() != token.secret.size()) continue;
    if (CRYPTO_memcmp(given.data(), token.secret.data(), given.size()) == 0) return token;
  }
  throw Refusal(401, "the token is wrong");
}

}  // namespace

Guard::Guard(const node::AdminOptions& options)
    : tokens_(options.tokens),
      own_user_(node::local_user()),
      names_{"localhost", config::lower(options.host)} {
  char own[256] = {};
  if (gethostname(own, sizeof own - 1) == 0) names_.insert(host_name(own));
  for (const std::string& name : options.allowed_hosts) names_.insert(host_name(name));
}

Identity Guard::admit(const Caller& caller, const Route& route) {
  // Load balancers send their checks without a `Host`, which a browser never does.
  if (!route.is_public || !caller.host.empty()) check_host(caller.host);
  const bool foreign = caller.fetch_site == "cross-site" || caller.fetch_site == "same-site";
  if ((caller.origin && !is_same_origin(caller)) || (foreign && !route.is_public)) {
    throw Refusal(403, "the request comes from a page of another origin");
  }
  if (route.is_public) return {};
  const node::Tokens tokens = tokens_();
  if (tokens->empty()) return {check_user(caller), Role::admin};
  const node::Token& token = find_token(*tokens, caller.authorization);
  if (token.role >= route.least_role()) return {token.name, token.role};
  throw Refusal(403, fmt::format("this needs the role {}, and the token of {} has the role {}",
                                 name_of(route.least_role()), token.name, name_of(token.role)));
}

// This prevents DNS rebinding, in which another site points a name of its own at this node's
// address. An IP address cannot be rebound, so any is accepted.
void Guard::check_host(const std::string& header) const {
  const std::string name = host_name(header);
  if (names_.contains(name) || Endpoint::parse(name, 0)) return;
  throw Refusal(403, fmt::format("this node is not known as '{}'; add the name to "
                                 "admin.allowedHosts if it is the node's",
                                 config::excerpt(name)));
}

std::string Guard::check_user(const Caller& caller) {
  const std::optional<uid_t> user = sockets_.owner(caller.from, caller.to);
  if (user == uid_t{0}) return "user:root";
  if (user == geteuid()) return own_user_;
  throw Refusal(403, fmt::format("without a token, a node serves only its own user and root{}; to "
                                 "let others in, set admin.tokenFile on the node",
                                 user ? "" : ", and this host cannot tell who is calling"));
}

}  // namespace covey::http
