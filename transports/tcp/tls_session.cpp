#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "transports/tcp/tls.h"

namespace covey {
namespace {

/// A BIO that appends to the `std::string` that is its data.
const BIO_METHOD* string_sink() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "string");
    BIO_meth_set_write(made, [](BIO* bio, const char* data, int size) {
      static_cast<std::string*>(BIO_get_data(bio))->append(data, size);
      return size;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

std::string describe_tls_fault(const SSL* ssl) {
  const int code = ERR_GET_REASON(ERR_peek_error());
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  if (const long verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
    return fmt::format("its TLS certificate is refused: {}",
                       X509_verify_cert_error_string(verdict));
  }
  if (code == SSL_R_WRONG_VERSION_NUMBER) return "it does not use TLS";
  return fmt::format("{}: {}",
                     code > SSL_AD_REASON_OFFSET ? "it refused this end's TLS" : "TLS failed",
                     reason != nullptr ? reason : "no reason given");
}

}  // namespace

TlsSession::TlsSession(SSL_CTX* context, int socket, bool server) : ssl_(SSL_new(context)) {
  BIO* sink = BIO_new(string_sink());
  BIO* source = BIO_new_socket(socket, BIO_NOCLOSE);
  if (ssl_ == nullptr || sink == nullptr || source == nullptr) throw std::bad_alloc();
  BIO_set_data(sink, &output_);
  BIO_set_init(sink, 1);
  SSL_set_bio(ssl_, source, sink);
  if (server) {
    SSL_set_accept_state(ssl_);
  } else {
    SSL_set_connect_state(ssl_);
  }
}

TlsSession::~TlsSession() {
  SSL_free(ssl_);
}

std::optional<std::size_t> TlsSession::read(char* data, std::size_t size) {
  if (ERR_peek_error() != 0) ERR_clear_error();
  std::size_t count = 0;
  if (SSL_read_ex(ssl_, data, size, &count) == 1) return count;
  const int error = SSL_get_error(ssl_, 0);
  if (error == SSL_ERROR_WANT_READ) return 0;
  if (error == SSL_ERROR_SSL) {
    fault_ = describe_tls_fault(ssl_);
  } else if (SSL_is_server(ssl_) == 0 && !established()) {
    fault_ = "it hung up during the TLS handshake; does it use TLS?";
  }
  return std::nullopt;
}

bool TlsSession::established() const {
  // A key update puts OpenSSL back into its handshake state, but the peer stays verified.
  return fault_.empty() && (writes_ > 0 || SSL_is_init_finished(ssl_) == 1);
}

void TlsSession::write(std::string_view plain) {
  // TLS 1.3 allows about 2^24 AES-GCM records under one key, and OpenSSL does not count them.
  constexpr std::uint64_t writes_per_key = 1 << 20;
  if (++writes_ % writes_per_key == 0) SSL_key_update(ssl_, SSL_KEY_UPDATE_NOT_REQUESTED);
  std::size_t written = 0;
  SSL_write_ex(ssl_, plain.data(), plain.size(), &written);  // A fault shows at the next read.
}

}  // namespace covey
