#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "covey/batch.h"
#include "protocols/security/crypto.h"
#include "protocols/security/key_ring.h"

namespace covey {

/// The header of ENCRYPT and AUTH. On the wire, with integers high byte first:
///   format (1) | key id (4) | salt (8) | number (8) | size of the inner headers (2) | tag (16)
struct Seal {
  static constexpr std::uint8_t format = 1;
  static constexpr std::size_t bytes = 23 + crypto::Cipher::tag_bytes;

  std::uint32_t key_id = 0;
  /// A random number that a member draws once, when it starts.
  std::uint64_t salt = 0;
  std::uint64_t number = 0;  ///< Counts the incarnation's frames, and is the nonce.
  std::uint16_t header_bytes = 0;
  std::array<char, crypto::Cipher::tag_bytes> tag{};

  std::array<char, bytes> encode() const;
  static std::optional<Seal> decode(std::string_view header);
  /// A sender's key changes long before it has sealed as much as AES safely can.
  std::uint64_t epoch() const { return number >> 22; }
};

enum class Protection {
  authenticate,  ///< Headers and body stay as they are.
  encrypt,       ///< Both become one sealed body.
};

/// The key of one incarnation, for one group key and epoch.
class SenderKey {
 public:
  SenderKey(const GroupKey& group, std::string_view cluster, MemberId sender, const Seal& seal,
            Protection protection, crypto::Cipher::Use use);

  bool fits(const GroupKey& group, const Seal& seal) const {
    return group == group_ && seal.epoch() == epoch_;
  }
  /// Completes the seal, which also binds the batch's origin and destination.
  void seal(Seal& seal, Batch& batch);
  /// False if anything was changed on the way. The batch is then of no use.
  bool open(const Seal& seal, Batch& batch);

 private:
  void begin(const Seal& seal, const Batch& batch, char* out);

  GroupKey group_;
  std::uint64_t epoch_;
  Protection protection_;
  crypto::Cipher cipher_;
};

}  // namespace covey
