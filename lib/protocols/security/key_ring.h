#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "covey/protocol.h"
#include "protocols/security/crypto.h"
#include "stack/timer.h"

namespace covey {

inline constexpr std::size_t min_secret_bytes = 32;

/// A secret that the members share, from which each sender's keys are derived.
struct GroupKey {
  crypto::Key secret{};
  std::uint32_t id = 0;  ///< Names it in frames and logs.

  bool operator==(const GroupKey&) const = default;
};

/// Holds the key that a layer seals frames with, and a second key that it also accepts. It reloads
/// both when their files change.
class KeyRing {
 public:
  /// `secret` stands in for `key_file` if it is not empty. One that is a password may be short, and
  /// is stretched. Throws `ConfigError`.
  KeyRing(Environment& environment, const Attributes& attributes, const std::string& secret,
          bool is_password);

  const GroupKey& current() const { return keys_.current; }
  /// Null if no valid key has that id.
  const GroupKey* find(std::uint32_t id) const;

 private:
  struct Keys {
    GroupKey current;
    std::optional<GroupKey> extra;
    /// The previous key, which is accepted in place of `extra` while that file holds the same key
    /// as `current`.
    std::optional<GroupKey> retired;
    std::string fault;  ///< Why the files could not be read, if so.

    bool operator==(const Keys&) const = default;
  };
  struct Files {
    std::string key;
    std::string extra;

    /// Reads the key files, and so may block. If there is no key file, `keys.current` is kept.
    void read_into(Keys& keys) const;
  };

  void check_files();
  void adopt(Keys keys);

  Environment& environment_;
  Files files_;
  Keys keys_;
  Timer timer_{environment_, [this] { check_files(); }};
};

}  // namespace covey
