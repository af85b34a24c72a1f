#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "config/settings.h"
#include "covey/log.h"
#include "node/role.h"

namespace covey::node {

/// The keys that give a node its tokens. At most one of `text` and `file` is set.
struct TokenSource {
  std::string text;       ///< `admin.token`
  std::string file;       ///< `admin.tokenFile`
  std::string list_file;  ///< `admin.tokenListFile`

  bool empty() const { return text.empty() && file.empty() && list_file.empty(); }
  /// Returns the token of `text` or `file`, or an empty text. Throws `ConfigError` for a bad file.
  std::string load_single() const;
  /// Returns the listed tokens, and `single` as an admin's. Throws `ConfigError` for a bad list.
  /// Its text never quotes the file, since any word there may be a secret.
  std::vector<Token> load_with(const std::string& single) const;
};

/// Reads no file. Faults are recorded in `keys`.
TokenSource read_token(config::Settings& keys);

/// A running node's tokens, which follow their files. Thread-safe.
class LiveTokens {
 public:
  /// Throws `ConfigError` for a bad file.
  LiveTokens(TokenSource source, LogSink log);

  Tokens current() const;
  /// Reads the files again. If one is bad, its previous tokens stay in use, so a mistake neither
  /// opens the node nor locks its admins out. The other file is still followed. Call it from one
  /// thread only.
  void refresh();
  /// Says why the last `refresh` failed, or is empty.
  std::string fault() const;

 private:
  TokenSource source_;
  std::string single_;  ///< The single token in use, if any. It is the first of `tokens_`.
  const LogSink log_;
  mutable std::mutex mutex_;
  Tokens tokens_;
  std::string fault_;
};

}  // namespace covey::node
