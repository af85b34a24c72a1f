#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "command.h"
#include "covey/error.h"

namespace covey::tool {

using Json = nlohmann::json;
using Query = std::multimap<std::string, std::string>;

/// The node did not answer, or cannot at present. The same request may succeed later.
class NodeUnavailable : public Error {
 public:
  using Error::Error;
};

/// Nothing listens at the node's address.
class NodeAbsent : public NodeUnavailable {
 public:
  using NodeUnavailable::NodeUnavailable;
};

/// The node says that the request has changed nothing, and may succeed if it is sent again.
class NodeBusy : public NodeUnavailable {
 public:
  using NodeUnavailable::NodeUnavailable;
};

/// What was asked for does not exist, or its state does not allow the request.
class NodeRefused : public Error {
 public:
  NodeRefused(const std::string& text, std::string whole) : Error(text), answer(std::move(whole)) {}

  std::string answer;  ///< The node's JSON.
};

/// Reads the time that `option` gives, such as `30s` or `2h`, as milliseconds.
std::int64_t option_milliseconds(const std::string& option, const std::string& text);

/// Calls a node's HTTP API. A request that the node finds wrong throws `ConfigError`, and any other
/// refusal `Error`, both with the node's own words.
class NodeClient {
 public:
  NodeClient() = default;
  explicit NodeClient(std::string url) : url_(std::move(url)) {}

  /// Returns a command's `own` options, followed by `--node`, `--token-file` and `--ca-file`.
  std::vector<Option> with_options(std::vector<Option> own);

  /// Paths are relative to `/api/v1/`, and are not yet percent-encoded.
  Json get(const std::string& path, const Query& query = {}) const;
  Json post(const std::string& path, const Query& query = {}) const;
  Json post_json(const std::string& path, const Json& body, const Query& query = {}) const;
  Json upload(const std::string& path, const Query& query, std::string_view document) const;
  void download(const std::string& path, const Query& query,
                const std::function<void(std::string_view)>& receive) const;

  std::string url() const;
  /// How long the node may stay silent in answer to a GET.
  void set_read_seconds(int seconds) { read_seconds_ = seconds; }

 private:
  class Call;

  std::string url_;
  std::string token_file_;
  std::string ca_file_;
  int read_seconds_ = 30;
};

}  // namespace covey::tool
