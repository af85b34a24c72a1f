#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;

// The few things that Covey asks of OpenSSL outside TLS. Each throws `Error` if OpenSSL fails.
namespace covey::crypto {

using Key = std::array<unsigned char, 32>;

inline std::string_view bytes_of(const Key& key) {
  return {reinterpret_cast<const char*>(key.data()), key.size()};
}

/// HKDF with SHA-256. Different purposes give unrelated keys.
Key derive_key(std::string_view secret, std::string_view purpose);
/// PBKDF2, which makes each guess at a typed secret costly.
Key stretch_password(const std::string& password, std::string_view salt);
std::uint64_t secure_random();

/// Authenticated AES-256 under one key. A message is `begin`, any `cover`, any `transform`, and
/// then its tag.
class Cipher {
 public:
  /// OCB is faster at encrypting, and GCM is faster at only authenticating.
  enum class Mode { ocb, gcm };
  enum class Use { seal, open };
  static constexpr std::size_t tag_bytes = 16;

  Cipher(const Key& key, Mode mode, Use use);

  /// When sealing, a nonce must never repeat under one key.
  /// `out` gets as many bytes as are transformed, the last of them only with the tag.
  void begin(std::uint64_t nonce, char* out);
  /// Authenticates bytes that travel in clear.
  void cover(std::string_view bytes);
  /// Encrypts or decrypts.
  void transform(std::string_view bytes);
  void write_tag(char* out);
  bool check_tag(const char* tag);

 private:
  int update(std::string_view bytes, unsigned char* out);
  bool finish();

  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
  unsigned char* out_ = nullptr;
};

}  // namespace covey::crypto
