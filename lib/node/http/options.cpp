#include "http/options.h"

#include <fmt/core.h>

#include "config/text.h"
#include "covey/endpoint.h"

namespace covey::http {
namespace {

void check_options(const Options& options, config::Settings& settings) {
  const bool behind_proxy = settings.boolean("admin.behindTlsProxy", false);
  if (!is_loopback_name(options.host) && options.token.empty()) {
    settings.reject("admin.host",
                    "other hosts can reach this address, so it needs admin.tokenFile "
                    "or admin.token");
  } else if (!is_loopback_name(options.host) && !options.tls() && !behind_proxy) {
    settings.reject("admin.host",
                    "the token and the documents would cross the network in clear; set "
                    "admin.tls.certificateFile and admin.tls.keyFile, or admin.behindTlsProxy=true "
                    "if a proxy in front holds the TLS");
  }
  if (options.certificate_file.empty() != options.key_file.empty()) {
    settings.reject(options.tls() ? "admin.tls.certificateFile" : "admin.tls.keyFile",
                    "TLS needs both admin.tls.certificateFile and admin.tls.keyFile");
  }
}

}  // namespace

std::string Options::url() const {
  const bool v6 = host.find(':') != std::string::npos;
  return fmt::format("{}://{}:{}", tls() ? "https" : "http", v6 ? "[" + host + "]" : host, port);
}

bool is_loopback_name(const std::string& host) {
  const auto address = Endpoint::parse(host, 0);
  return address ? address->is_loopback() : config::lower(host) == "localhost";
}

Options read_options(config::Settings& settings, int port) {
  Options options;
  options.port = port;
  options.host = settings.text("admin.host", options.host);
  if (options.host.starts_with('[') && options.host.ends_with(']')) {
    options.host = options.host.substr(1, options.host.size() - 2);
  }
  options.token = node::read_token(settings);
  options.certificate_file = settings.text("admin.tls.certificateFile");
  options.key_file = settings.text("admin.tls.keyFile");
  options.allowed_hosts = config::split(settings.text("admin.allowedHosts"), ", ");
  const auto most = static_cast<std::int64_t>(options.max_document_bytes);
  options.max_document_bytes = settings.size("admin.maxDocumentSize", most, 1, most);
  check_options(options, settings);
  return options;
}

}  // namespace covey::http
