#include "protocols/security/seal.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/buffer.h"
#include "base/byte_order.h"

namespace covey {
namespace {

constexpr std::size_t seal_key_id_at = 1;
constexpr std::size_t seal_salt_at = 5;
constexpr std::size_t seal_number_at = 13;
constexpr std::size_t seal_header_bytes_at = 21;
constexpr std::size_t seal_tag_at = 23;

std::string sender_key_purpose(std::string_view cluster, MemberId sender, const Seal& seal,
                               Protection protection) {
  return fmt::format("covey {} {:016x} {:016x} {:016x} {}",
                     protection == Protection::encrypt ? "ENCRYPT" : "AUTH",
                     static_cast<std::uint64_t>(sender), seal.salt, seal.epoch(), cluster);
}

}  // namespace

std::array<char, Seal::bytes> Seal::encode() const {
  std::array<char, bytes> out{};
  store_integer(out.data(), format);
  store_integer(out.data() + seal_key_id_at, key_id);
  store_integer(out.data() + seal_salt_at, salt);
  store_integer(out.data() + seal_number_at, number);
  store_integer(out.data() + seal_header_bytes_at, header_bytes);
  std::ranges::copy(tag, out.begin() + seal_tag_at);
  return out;
}

std::optional<Seal> Seal::decode(std::string_view header) {
  const char* in = header.data();
  if (header.size() != bytes || load_integer<std::uint8_t>(in) != format) return {};
  Seal seal{load_integer<std::uint32_t>(in + seal_key_id_at),
            load_integer<std::uint64_t>(in + seal_salt_at),
            load_integer<std::uint64_t>(in + seal_number_at),
            load_integer<std::uint16_t>(in + seal_header_bytes_at)};
  header.copy(seal.tag.data(), seal.tag.size(), seal_tag_at);
  return seal;
}

SenderKey::SenderKey(const GroupKey& group, std::string_view cluster, MemberId sender,
                     const Seal& seal, Protection protection, crypto::Cipher::Use use)
    : group_(group),
      epoch_(seal.epoch()),
      protection_(protection),
      cipher_(
          crypto::derive_key(crypto::bytes_of(group.secret),
                             sender_key_purpose(cluster, sender, seal, protection)),
          protection == Protection::encrypt ? crypto::Cipher::Mode::ocb : crypto::Cipher::Mode::gcm,
          use) {}

/// The key is derived from the origin and the rest of the seal, so those need no further
/// authentication.
void SenderKey::begin(const Seal& seal, const Batch& batch, char* out) {
  char envelope[10];
  store_integer(envelope, static_cast<std::uint64_t>(batch.destination));
  store_integer(envelope + 8, seal.header_bytes);
  cipher_.begin(seal.number, out);
  cipher_.cover({envelope, sizeof envelope});
  if (protection_ == Protection::encrypt) return;
  cipher_.cover(batch.headers);
  cipher_.cover(batch.body.view());
}

void SenderKey::seal(Seal& seal, Batch& batch) {
  seal.header_bytes = static_cast<std::uint16_t>(batch.headers.size());
  if (protection_ == Protection::authenticate) {
    begin(seal, batch, nullptr);
    return cipher_.write_tag(seal.tag.data());
  }
  Buffer sealed(batch.body.size() + batch.headers.size());
  begin(seal, batch, sealed.data());
  cipher_.transform(batch.body.view());
  cipher_.transform(batch.headers);
  cipher_.write_tag(seal.tag.data());
  batch.body = sealed.freeze(sealed.size());
  batch.headers.clear();
}

bool SenderKey::open(const Seal& seal, Batch& batch) {
  if (protection_ == Protection::authenticate) {
    begin(seal, batch, nullptr);
    return cipher_.check_tag(seal.tag.data()) && batch.headers.size() == seal.header_bytes;
  }
  if (!batch.headers.empty() || seal.header_bytes > batch.body.size()) return false;
  Buffer plain(batch.body.size());
  begin(seal, batch, plain.data());
  cipher_.transform(batch.body.view());
  if (!cipher_.check_tag(seal.tag.data())) return false;
  const std::size_t body_bytes = plain.size() - seal.header_bytes;
  batch.headers.assign(plain.data() + body_bytes, seal.header_bytes);
  batch.body = plain.freeze(body_bytes);
  return true;
}

}  // namespace covey
