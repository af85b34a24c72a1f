#include "http/server/tls.h"

#include "http/server/server.h"

namespace covey::http {

std::optional<asio::ssl::context> make_tls_context(const node::AdminOptions& options) {
  if (!options.tls()) return std::nullopt;
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX* const native = context.native_handle();
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  SSL_CTX_set_options(native, SSL_OP_NO_RENEGOTIATION);
  // Sessions are resumed by ticket, which takes no memory here.
  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);
  // Without this, an encrypted key would make OpenSSL ask at the terminal.
  SSL_CTX_set_default_passwd_cb(native, [](char*, int, int, void*) { return -1; });
  if (!SSL_CTX_use_certificate_chain_file(native, options.certificate_file.c_str())) {
    throw ConfigError("admin.tls.certificateFile: cannot read a PEM certificate from " +
                      options.certificate_file);
  }
  if (!SSL_CTX_use_PrivateKey_file(native, options.key_file.c_str(), SSL_FILETYPE_PEM) ||
      !SSL_CTX_check_private_key(native)) {
    throw ConfigError("admin.tls.keyFile: cannot read the certificate's unencrypted PEM key from " +
                      options.key_file);
  }
  return context;
}

void check_tls_files(const node::AdminOptions& options) {
  make_tls_context(options);
}

}  // namespace covey::http
