#include "node/admin_options.h"

#include "config/settings.h"
#include "config/text.h"
#include "covey/endpoint.h"

namespace covey::node {
namespace {

/// Tells whether this name or address can only mean the local host.
bool is_loopback_name(const std::string& host) {
  const auto address = Endpoint::parse(host, 0);
  return address ? address->is_loopback() : config::lower(host) == "localhost";
}

void check_exposure(const AdminOptions& options, bool has_token, config::Settings& keys) {
  const bool behind_proxy = keys.boolean("admin.behindTlsProxy", false);
  if (!is_loopback_name(options.host) && !has_token) {
    keys.reject("admin.host",
                "other hosts can reach this address, so it needs admin.tokenFile, "
                "admin.token or admin.tokenListFile");
  } else if (!is_loopback_name(options.host) && !options.tls() && !behind_proxy) {
    keys.reject("admin.host",
                "the token and the documents would cross the network in clear; set "
                "admin.tls.certificateFile and admin.tls.keyFile, or admin.behindTlsProxy=true "
                "if a proxy in front holds the TLS");
  }
  if (options.certificate_file.empty() != options.key_file.empty()) {
    keys.reject(options.tls() ? "admin.tls.certificateFile" : "admin.tls.keyFile",
                "TLS needs both admin.tls.certificateFile and admin.tls.keyFile");
  }
}

}  // namespace

AdminOptions read_admin_options(config::Settings& keys, int port, bool has_token) {
  AdminOptions options;
  options.port = port;
  options.host = keys.text("admin.host", options.host);
  if (options.host.starts_with('[') && options.host.ends_with(']')) {
    options.host = options.host.substr(1, options.host.size() - 2);
  }
  options.certificate_file = keys.text("admin.tls.certificateFile");
  options.key_file = keys.text("admin.tls.keyFile");
  options.allowed_hosts = config::split(keys.text("admin.allowedHosts"), ", ");
  const auto most = static_cast<std::int64_t>(options.max_document_bytes);
  options.max_document_bytes = keys.size("admin.maxDocumentSize", most, 1, most);
  check_exposure(options, has_token, keys);
  return options;
}

}  // namespace covey::node
