#include "client/node_client.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/transfer.h"
#include "config/text.h"
#include "config/values.h"
#include "url/url.h"

namespace covey::tool {
namespace {

/// A change to many instances, or a large document, keeps the store busy for a while.
constexpr int change_seconds = 600;
/// The largest page of instances is far smaller. Only a download may be larger.
constexpr std::size_t max_answer_bytes = std::size_t{256} << 20;

std::string or_environment(const std::string& value, const char* variable) {
  const char* fallback = std::getenv(variable);
  return value.empty() && fallback ? fallback : value;
}

std::string load_token(const std::string& file) {
  std::string token(config::trim(file.empty() ? or_environment("", "COVEY_TOKEN")
                                              : config::read_text_file(file, 1 << 20)));
  if (!file.empty() && token.empty()) throw ConfigError(file + " holds no token");
  // This keeps a node's whole list of tokens from being sent by mistake.
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c >= 0x7f; })) {
    throw ConfigError((file.empty() ? "COVEY_TOKEN" : file) +
                      " must hold one token alone, without a name or a role");
  }
  return token;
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
      : transfer_{.node = node.url(),
                  .target = "/api/v1",
                  .token = load_token(or_environment(node.token_file_, "COVEY_TOKEN_FILE")),
                  .ca_file = or_environment(node.ca_file_, "COVEY_CA_FILE"),
                  .silence_seconds = node.read_seconds_} {
    std::signal(SIGPIPE, SIG_IGN);
    std::string& target = transfer_.target;
    for (const std::string& segment : config::split(path, "/"))
      target += "/" + url::escape(segment, "");
    char separator = '?';
    for (const auto& [name, value] : query) {
      target += std::exchange(separator, '&') + name + "=" + url::escape(value, ",");
    }
  }

  Json get() { return read(); }

  Json post(std::string_view body, const char* type) {
    transfer_.body = body;
    transfer_.type = type;
    transfer_.silence_seconds = change_seconds;
    return read();
  }

  void download(const std::function<void(std::string_view)>& receive) {
    transfer_.silence_seconds = change_seconds;
    const int status = perform(transfer_, [&](int so_far, std::string_view piece) {
      so_far == 200 ? receive(piece) : keep(piece);
    });
    if (status != 200) refuse(status, answer_);
  }

 private:
  void keep(std::string_view piece) {
    if (answer_.size() + piece.size() > max_answer_bytes) {
      throw Error(
          fmt::format("the answer of {} is over {} bytes", transfer_.node, max_answer_bytes));
    }
    answer_ += piece;
  }

  Json read() {
    const int status = perform(transfer_, [&](int, std::string_view piece) { keep(piece); });
    Json value = Json::parse(answer_, nullptr, false);
    if (status >= 300 || !value.is_object()) refuse(status, answer_);
    return value;
  }

  [[noreturn]] void refuse(int status, const std::string& body) const {
    if (status == 414) throw ConfigError("the ids and filters are too long for one request");
    const Json value = Json::parse(body, nullptr, false);
    if (!value.is_object() || !value.contains("error") || !value["error"].is_string()) {
      throw Error(
          fmt::format("{} does not answer like a Covey node (HTTP {})", transfer_.node, status));
    }
    const std::string text = printable(value["error"].get<std::string>());
    if (status == 400 || status == 413) throw ConfigError(text);
    if (status == 401) throw ConfigError(text + "; give it with --token-file or COVEY_TOKEN");
    if (status == 404 || status == 409) throw NodeRefused(text, body);
    if (status == 503 && value.value("repeatable", Json()) == true) throw NodeBusy(text);
    if (status == 408 || status == 503) throw NodeUnavailable(text);
    throw Error(text);
  }

  Transfer transfer_;
  std::string answer_;
};

std::vector<Option> NodeClient::with_options(std::vector<Option> own) {
  own.push_back({"--node", &url_, "The node's URL (else COVEY_URL, else http://127.0.0.1:7700)"});
  own.push_back({"--token-file", &token_file_,
                 "A file with your token (else COVEY_TOKEN_FILE, else COVEY_TOKEN)"});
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
