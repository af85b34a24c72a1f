#include "client/node_client.h"

#include <fmt/core.h>
#include <httplib.h>

#include <nlohmann/json.hpp>

#include "client/display.h"
#include "config/text.h"
#include "config/values.h"
#include "url/url.h"

namespace covey::tool {
namespace {

constexpr std::time_t connect_seconds = 5;
/// A change to many instances, or a large document, keeps the store busy for a while.
constexpr std::time_t change_seconds = 600;

std::string or_environment(const std::string& value, const char* variable) {
  const char* fallback = std::getenv(variable);
  return value.empty() && fallback ? fallback : value;
}

std::string explain(httplib::Error error) {
  switch (error) {
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout:
      return "nothing answers there; start a node, or name one with --node";
    case httplib::Error::Read:
    case httplib::Error::Write:
      return "the connection broke or fell silent (a node with TLS needs https://)";
    case httplib::Error::SSLConnection:
      return "the TLS handshake failed (a node without TLS needs http://)";
    case httplib::Error::SSLServerVerification:
      return "its certificate is not trusted, or is for another name; see --ca-file";
    case httplib::Error::SSLLoadingCerts:
      return "the certificates of --ca-file cannot be read";
    default:
      return httplib::to_string(error);
  }
}

}  // namespace

std::int64_t option_milliseconds(const std::string& option, const std::string& text) {
  // A bare number is refused. In settings it means milliseconds, which few would expect on a
  // command line.
  if (text != "0" && text.find_first_not_of("0123456789. ") == std::string::npos) {
    throw ConfigError(option + " needs a unit, as in 30s, 10m, 2h or 7d");
  }
  if (text.ends_with('M'))
    throw ConfigError(option + ": M could mean months; write m for minutes, or d for days");
  try {
    return std::get<std::int64_t>(
        config::parse_value({.type = AttributeType::duration, .max = 3e12}, text));
  } catch (const ConfigError& error) {
    throw ConfigError(option + ": " + error.what());
  }
}

/// Makes one HTTP request to a node, and turns a failure into the matching exception.
class NodeClient::Call {
 public:
  Call(const NodeClient& node, const std::string& path, const Query& query)
      : url_(node.url()), client_(url_) {
    std::signal(SIGPIPE, SIG_IGN);
    client_.set_tcp_nodelay(true);
    client_.set_connection_timeout(connect_seconds);
    client_.set_read_timeout(node.read_seconds_);
    client_.set_write_timeout(change_seconds);
    client_.set_url_encode(false);
    const std::string authority = or_environment(node.ca_file_, "COVEY_CA_FILE");
    if (!authority.empty()) client_.set_ca_cert_path(authority);
    const std::string file = or_environment(node.token_file_, "COVEY_TOKEN_FILE");
    const std::string token =
        file.empty() ? or_environment("", "COVEY_TOKEN") : config::read_text_file(file, 4096);
    if (!file.empty() && config::trim(token).empty()) throw ConfigError(file + " holds no token");
    if (!token.empty()) client_.set_bearer_token_auth(printable(config::trim(token)));

    target_ = "/api/v1";
    for (const std::string& segment : config::split(path, "/")) target_ += "/" + encode(segment);
    char separator = '?';
    for (const auto& [name, value] : query) {
      target_ += std::exchange(separator, '&') + name + "=" + encode(value);
    }
  }

  Json get() { return read(client_.Get(target_)); }

  Json post(std::string_view body, const char* type) {
    client_.set_read_timeout(change_seconds);
    if (body.empty()) return read(client_.Post(target_));
    const auto provide = [body](std::size_t offset, std::size_t, httplib::DataSink& sink) {
      const std::string_view piece = body.substr(offset, 1 << 20);
      return sink.write(piece.data(), piece.size());
    };
    return read(client_.Post(target_, body.size(), provide, type));
  }

  void download(const std::function<void(std::string_view)>& receive) {
    int status = 0;
    std::string refusal;
    const auto result = client_.Get(
        target_, [&](const httplib::Response& response) { return (status = response.status) != 0; },
        [&](const char* data, std::size_t size) {
          if (status == 200) receive({data, size});
          if (status != 200) refusal.append(data, size);
          return true;
        });
    check_reached(result);
    if (status != 200) refuse(status, refusal);
  }

 private:
  static std::string encode(const std::string& text) {
    return httplib::detail::encode_query_param(text);
  }

  void check_reached(const httplib::Result& result) const {
    if (result) return;
    const std::string text = fmt::format("no answer from {}: {}", url_, explain(result.error()));
    if (result.error() == httplib::Error::Connection) throw NodeAbsent(text);
    throw NodeUnavailable(text);
  }

  Json read(const httplib::Result& result) const {
    check_reached(result);
    Json value = Json::parse(result->body, nullptr, false);
    if (result->status >= 300 || !value.is_object()) refuse(result->status, result->body);
    return value;
  }

  [[noreturn]] void refuse(int status, const std::string& body) const {
    if (status == 414) throw ConfigError("the ids and filters are too long for one request");
    const Json value = Json::parse(body, nullptr, false);
    if (!value.is_object() || !value.contains("error") || !value["error"].is_string()) {
      throw Error(fmt::format("{} does not answer like a Covey node (HTTP {})", url_, status));
    }
    const std::string text = printable(value["error"].get<std::string>());
    if (status == 400 || status == 413) throw ConfigError(text);
    if (status == 401) throw ConfigError(text + "; give it with --token-file or COVEY_TOKEN");
    if (status == 404 || status == 409) throw NodeRefused(text, body);
    if (status == 503) throw NodeUnavailable(text);
    throw Error(text);
  }

  std::string url_;
  httplib::Client client_;
  std::string target_;
};

std::vector<Option> NodeClient::with_options(std::vector<Option> own) {
  own.push_back({"--node", &url_, "The node's URL (else COVEY_URL, else http://127.0.0.1:7700)"});
  own.push_back({"--token-file", &token_file_,
                 "A file with the node's token (else COVEY_TOKEN_FILE, else COVEY_TOKEN)"});
  own.push_back({"--ca-file", &ca_file_, "Certificates to trust for https (else COVEY_CA_FILE)"});
  return own;
}

std::string NodeClient::url() const {
  std::string text = config::lower(config::trim(or_environment(url_, "COVEY_URL")));
  if (text.empty()) text = "127.0.0.1";
  const bool has_scheme = text.find("://") != std::string::npos;
  std::optional<url::Url> parts = url::parse(has_scheme ? text : "http://" + text);
  if (!parts || (parts->scheme != "http" && parts->scheme != "https") || parts->login ||
      parts->path.find_first_not_of('/') != std::string::npos || parts->has_query_or_fragment) {
    throw ConfigError("--node is a URL such as http://127.0.0.1:7700, with no path or password");
  }
  // A bare host means a node's default port, while a full URL means its scheme's default port.
  if (!has_scheme && !parts->port) parts->port = 7700;
  const bool v6 = parts->host.find(':') != std::string::npos;
  return fmt::format("{}://{}{}", parts->scheme, v6 ? "[" + parts->host + "]" : parts->host,
                     parts->port ? fmt::format(":{}", *parts->port) : "");
}

Json NodeClient::get(const std::string& path, const Query& query) const {
  return Call(*this, path, query).get();
}

Json NodeClient::post(const std::string& path, const Query& query) const {
  return upload(path, query, {});
}

Json NodeClient::post_json(const std::string& path, const Json& body, const Query& query) const {
  return Call(*this, path, query)
      .post(body.dump(-1, ' ', false, Json::error_handler_t::replace), "application/json");
}

Json NodeClient::upload(const std::string& path, const Query& query,
                        std::string_view document) const {
  return Call(*this, path, query).post(document, "application/octet-stream");
}

void NodeClient::download(const std::string& path, const Query& query,
                          const std::function<void(std::string_view)>& receive) const {
  Call(*this, path, query).download(receive);
}

}  // namespace covey::tool
