#include "http/options.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/endpoint.h"
#include "covey/error.h"

namespace covey::http {
namespace {

constexpr std::size_t max_token_bytes = 1024;
constexpr const char* token_rule =
    "a token is 16 to 1024 printable ASCII characters, with no blank";

bool is_token(std::string_view text) {
  return text.size() >= 16 && text.size() <= max_token_bytes &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7f; });
}

void check_options(const Options& options, config::Settings& settings) {
  if (!options.token.empty() && !is_token(options.token)) {
    settings.reject("admin.token", token_rule);
  }
  if (!options.token.empty() && !options.token_file.empty()) {
    settings.reject("admin.token", "set this or admin.tokenFile, not both");
  }
  if (options.token.empty() && options.token_file.empty() && !is_loopback_name(options.host)) {
    settings.reject("admin.host",
                    "other hosts can reach this address, so it needs admin.tokenFile "
                    "or admin.token");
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
  options.token = settings.text("admin.token");
  options.token_file = settings.text("admin.tokenFile");
  options.certificate_file = settings.text("admin.tls.certificateFile");
  options.key_file = settings.text("admin.tls.keyFile");
  options.allowed_hosts = config::split(settings.text("admin.allowedHosts"), ", ");
  const auto most = static_cast<std::int64_t>(options.max_document_bytes);
  options.max_document_bytes = settings.size("admin.maxDocumentSize", most, 1, most);
  check_options(options, settings);
  return options;
}

std::string load_token(const Options& options) {
  if (options.token_file.empty()) return options.token;
  try {
    std::string token(
        config::trim(config::read_text_file(options.token_file, 4 * max_token_bytes)));
    if (!is_token(token)) throw ConfigError(token_rule);
    return token;
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("admin.tokenFile: {}", error.what()));
  }
}

}  // namespace covey::http
