#include "protocols/security/crypto.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

#include "base/byte_order.h"
#include "covey/error.h"

namespace covey::crypto {
namespace {

constexpr int password_rounds = 100'000;

void require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(fmt::format("OpenSSL failed: {}", reason != nullptr ? reason : "no reason given"));
}

const unsigned char* octets(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

int length(std::string_view bytes) {
  return static_cast<int>(bytes.size());
}

}  // namespace

Key derive_key(std::string_view secret, std::string_view purpose) {
  const std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)> context(
      EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr), EVP_PKEY_CTX_free);
  Key key;
  std::size_t size = key.size();
  require(context && EVP_PKEY_derive_init(context.get()) > 0 &&
          EVP_PKEY_CTX_set_hkdf_md(context.get(), EVP_sha256()) > 0 &&
          EVP_PKEY_CTX_set1_hkdf_key(context.get(), octets(secret), length(secret)) > 0 &&
          EVP_PKEY_CTX_add1_hkdf_info(context.get(), octets(purpose), length(purpose)) > 0 &&
          EVP_PKEY_derive(context.get(), key.data(), &size) > 0);
  return key;
}

Key stretch_password(const std::string& password, std::string_view salt) {
  Key key;
  require(PKCS5_PBKDF2_HMAC(password.c_str(), length(password), octets(salt), length(salt),
                            password_rounds, EVP_sha256(), static_cast<int>(key.size()),
                            key.data()) > 0);
  return key;
}

std::uint64_t secure_random() {
  std::uint64_t value = 0;
  require(RAND_bytes(reinterpret_cast<unsigned char*>(&value), sizeof value) > 0);
  return value;
}

Cipher::Cipher(const Key& key, Mode mode, Use use)
    : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  const EVP_CIPHER* cipher = mode == Mode::ocb ? EVP_aes_256_ocb() : EVP_aes_256_gcm();
  require(context_ && EVP_CipherInit_ex(context_.get(), cipher, nullptr, key.data(), nullptr,
                                        use == Use::seal ? 1 : 0) > 0);
}

void Cipher::begin(std::uint64_t nonce, char* out) {
  char vector[12] = {};
  store_integer(vector + 4, nonce);
  out_ = reinterpret_cast<unsigned char*>(out);
  require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr,
                            octets({vector, sizeof vector}), -1) > 0);
}

int Cipher::update(std::string_view bytes, unsigned char* out) {
  int written = 0;
  require(bytes.empty() ||
          EVP_CipherUpdate(context_.get(), out, &written, octets(bytes), length(bytes)) > 0);
  return written;
}

void Cipher::cover(std::string_view bytes) {
  update(bytes, nullptr);
}

void Cipher::transform(std::string_view bytes) {
  out_ += update(bytes, out_);
}

bool Cipher::finish() {
  unsigned char none = 0;
  int written = 0;
  return EVP_CipherFinal_ex(context_.get(), out_ != nullptr ? out_ : &none, &written) > 0;
}

void Cipher::write_tag(char* out) {
  require(finish() &&
          EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, tag_bytes, out) > 0);
}

bool Cipher::check_tag(const char* tag) {
  require(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, tag_bytes,
                              const_cast<char*>(tag)) > 0);
  if (finish()) return true;
  ERR_clear_error();  // TLS on this thread would take the error for its own.
  return false;
}

}  // namespace covey::crypto
