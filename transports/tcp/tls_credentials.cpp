#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/ssl.h>

#include <vector>

#include "base/small_file.h"
#include "covey/error.h"
#include "transports/tcp/tls.h"

namespace covey {
namespace {

/// What one PEM or PKCS#12 file holds.
struct KeyStore {
  std::shared_ptr<EVP_PKEY> key;
  std::vector<std::shared_ptr<X509>> certificates;  ///< In a key store, the key's own comes first.
};

struct StoreFile {
  StoreFile(const char* named_by, const std::string& file)
      : label(fmt::format("{}={}", named_by, file)), bytes(read_small_file(file, named_by)) {}

  std::shared_ptr<BIO> open() const {
    return {BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())), BIO_free};
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    throw ConfigError(fmt::format("{} {}{}", label, cause,
                                  reason != nullptr ? fmt::format(" ({})", reason) : ""));
  }

  std::string label;
  std::string bytes;
};

KeyStore read_pem(const StoreFile& file, std::string password) {
  KeyStore store;
  const auto certificates = file.open();
  while (X509* read = PEM_read_bio_X509(certificates.get(), nullptr, nullptr, password.data())) {
    store.certificates.emplace_back(read, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) file.refuse("is damaged");
  ERR_clear_error();
  if (file.bytes.find("PRIVATE KEY-----") != std::string::npos) {
    // Given a password, even an empty one, OpenSSL does not ask at the terminal.
    store.key = {PEM_read_bio_PrivateKey(file.open().get(), nullptr, nullptr, password.data()),
                 EVP_PKEY_free};
    if (!store.key) file.refuse("holds a key that cannot be read; is its password right?");
  }
  return store;
}

/// The file's checksum proves the password, even where its contents cannot be decrypted.
bool password_fits(PKCS12* archive, const std::string& password) {
  return PKCS12_verify_mac(archive, password.c_str(), -1) == 1 ||
         (password.empty() && PKCS12_verify_mac(archive, nullptr, 0) == 1);
}

KeyStore read_pkcs12(const StoreFile& file, const std::string& password) {
  const std::shared_ptr<PKCS12> archive(d2i_PKCS12_bio(file.open().get(), nullptr), PKCS12_free);
  if (!archive) {
    ERR_clear_error();
    file.refuse(
        "is neither PEM nor PKCS#12; convert a Java key store with keytool -importkeystore "
        "-srckeystore OLD -destkeystore NEW.p12 -deststoretype PKCS12");
  }
  EVP_PKEY* key = nullptr;
  X509* own = nullptr;
  STACK_OF(X509)* others = nullptr;
  if (PKCS12_parse(archive.get(), password.c_str(), &key, &own, &others) != 1) {
    file.refuse(password_fits(archive.get(), password)
                    ? "has the right password, but uses an old cipher such as RC2, which OpenSSL 3 "
                      "does not offer; convert it with openssl pkcs12 -legacy -in OLD -out NEW.pem"
                    : "cannot be opened; is its password right?");
  }
  KeyStore store{{key, EVP_PKEY_free}};
  if (own != nullptr) store.certificates.emplace_back(own, X509_free);
  while (X509* other = sk_X509_shift(others)) store.certificates.emplace_back(other, X509_free);
  sk_X509_free(others);
  return store;
}

KeyStore read_store(const StoreFile& file, const std::string& password) {
  ERR_clear_error();
  const bool pem = file.bytes.find("-----BEGIN ") != std::string::npos;
  return pem ? read_pem(file, password) : read_pkcs12(file, password);
}

void use_identity(SSL_CTX* context, const StoreFile& certificates, const StoreFile& key_file,
                  const std::string& password) {
  const auto chain = read_store(certificates, password).certificates;
  if (chain.empty()) certificates.refuse("holds no certificate");
  const auto key = read_store(key_file, password).key;
  if (!key) key_file.refuse("holds no private key; tls.key_path names one kept in another file");
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0) {
    certificates.refuse("holds a certificate that has expired");
  }
  if (SSL_CTX_use_cert_and_key(context, chain.front().get(), key.get(), nullptr, 1) != 1) {
    key_file.refuse("does not go with the certificate");
  }
  for (std::size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context, chain[i].get());
}

void use_authorities(SSL_CTX* context, const StoreFile& file, const TlsSettings& settings) {
  const auto trusted = read_store(file, settings.truststore_password).certificates;
  if (trusted.empty()) file.refuse("holds no certificate");
  for (const auto& certificate : trusted) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate.get());
  }
  X509_VERIFY_PARAM* rules = SSL_CTX_get0_param(context);
  X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);  // Trust need not start at a root.
  if (!settings.peer_name.empty() && X509_VERIFY_PARAM_set1_host(rules, settings.peer_name.data(),
                                                                 settings.peer_name.size()) != 1) {
    throw ConfigError("tls.peer_name is not a DNS name");
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
}

std::shared_ptr<SSL_CTX> new_context() {
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1) {
    throw ConfigError("OpenSSL offers no TLS 1.3 on this host");
  }
  SSL_CTX_set_ciphersuites(
      context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  // Sessions are never resumed, so that every connection is checked against the present certificate
  // files.
  SSL_CTX_set_num_tickets(context, 0);
  // Frames carry their length, so a cut connection cannot pass for a whole one.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, 100'000);
  return owner;
}

}  // namespace

std::optional<TlsSettings> TlsSettings::from(const Attributes& attributes) {
  const bool on = attributes.written("tls.enabled") ? attributes.boolean("tls.enabled")
                                                    : !attributes.text("tls.keystore_path").empty();
  if (!on) return std::nullopt;
  return TlsSettings{
      attributes.text("tls.keystore_path"),       attributes.text("tls.key_path"),
      attributes.text("tls.keystore_password"),   attributes.text("tls.truststore_path"),
      attributes.text("tls.truststore_password"), attributes.text("tls.peer_name")};
}

TlsCredentials::TlsCredentials(Host& host, TlsSettings settings, LogSink log)
    : host_(host),
      settings_(std::move(settings)),
      log_(std::move(log)),
      current_(load(settings_, {})),
      check_(host) {
  if (!current_.context) throw ConfigError(current_.fault);
  check_later();
}

std::unique_ptr<TlsSession> TlsCredentials::open(int socket, bool server) const {
  return std::make_unique<TlsSession>(current_.context.get(), socket, server);
}

TlsCredentials::Loaded TlsCredentials::load(const TlsSettings& settings,
                                            const std::string& unless_contents) {
  try {
    const StoreFile certificates("tls.keystore_path", settings.keystore_path);
    const StoreFile key =
        settings.key_path.empty() ? certificates : StoreFile("tls.key_path", settings.key_path);
    const StoreFile authorities("tls.truststore_path", settings.truststore_path);
    std::string contents = certificates.bytes + key.bytes + authorities.bytes + '.';
    if (contents == unless_contents) return {};
    auto context = new_context();
    use_identity(context.get(), certificates, key, settings.keystore_password);
    use_authorities(context.get(), authorities, settings);
    return {std::move(contents), std::move(context)};
  } catch (const ConfigError& error) {
    return {.fault = error.what()};
  }
}

void TlsCredentials::check_later() {
  check_.start(std::chrono::seconds(1), [this] {
    auto loaded = std::make_shared<Loaded>();
    host_.run_off_loop([loaded, settings = settings_,
                        known = current_.contents] { *loaded = load(settings, known); },
                       [this, loaded, alive = lifetime_.watch()] {
                         if (!alive.expired()) adopt(std::move(*loaded));
                       });
  });
}

void TlsCredentials::adopt(Loaded loaded) {
  if (loaded.context) {
    current_ = std::move(loaded);
    log_(LogLevel::info, "reloaded the TLS certificates");
  } else if (std::exchange(current_.fault, loaded.fault) != loaded.fault && !loaded.fault.empty()) {
    log_(LogLevel::warning, "keeping the previous TLS certificates: " + loaded.fault);
  }
  check_later();
}

}  // namespace covey
