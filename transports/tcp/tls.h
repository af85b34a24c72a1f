#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "covey/attributes.h"
#include "covey/log.h"
#include "transports/loop_parts.h"

struct ssl_ctx_st;
struct ssl_st;

namespace covey {

struct TlsSettings {
  std::string keystore_path;
  std::string key_path;
  std::string keystore_password;
  std::string truststore_path;
  std::string truststore_password;
  std::string peer_name;

  /// None if the `tls.*` attributes leave TLS off.
  static std::optional<TlsSettings> from(const Attributes& attributes);
};

/// One end of a TLS 1.3 connection. It reads the socket itself, but leaves what it has to send in
/// `output`, so that many records go out in one call, and without SIGPIPE.
class TlsSession {
 public:
  TlsSession(ssl_ctx_st* context, int socket, bool server);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  /// Also drives the handshake. Gives 0 if nothing is waiting, and none at the end of the stream.
  std::optional<std::size_t> read(char* data, std::size_t size);
  /// Why the stream ended, if TLS ended it.
  const std::string& fault() const { return fault_; }
  /// Whether the peer is verified, so that `write` may be called.
  bool established() const;
  void write(std::string_view plain);
  std::string& output() { return output_; }

 private:
  ssl_st* ssl_;
  std::string output_;
  std::string fault_;
  std::uint64_t writes_ = 0;
};

/// A certificate, its key and the trusted authorities. New connections use the files as they were
/// at most a second ago; files that do not load leave the previous ones in use.
class TlsCredentials {
 public:
  /// Throws `ConfigError`, which names the file at fault.
  TlsCredentials(Host& host, TlsSettings settings, LogSink log);

  std::unique_ptr<TlsSession> open(int socket, bool server) const;

 private:
  struct Loaded {
    std::string contents;  ///< Of all the files, to notice a change.
    std::shared_ptr<ssl_ctx_st> context;
    std::string fault;
  };

  static Loaded load(const TlsSettings& settings, const std::string& unless_contents);
  void check_later();
  void adopt(Loaded loaded);

  Host& host_;
  TlsSettings settings_;
  LogSink log_;
  Loaded current_;
  Alarm check_;
  Lifetime lifetime_;
};

}  // namespace covey
