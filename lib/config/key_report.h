#pragma once

#include <string>

#include "config/properties.h"

namespace covey::config {

/// The key that lists the keys and files whose being ignored the user accepts.
inline constexpr const char* waiver_key = "node.ignoreKeys";

enum class KeyFate { honoured, ignored, wrong };

/// Why a key has its fate. Code decides by this, and never by the text of `KeyReport::reason`.
enum class KeyReason {
  other,       ///< The code that read the key gave the reason, or there is none.
  overridden,  ///< A later line or a `-D` sets the same key.
  unknown,     ///< Covey knows it neither as its own nor as Sterling's or JPPF's.
};

/// The parts of the migration report, in their order.
enum class KeyKind { wrong, honoured, not_carried_over, irrelevant };

/// What became of one line of a file, or of one `-D`.
struct KeyReport {
  std::string key;    ///< As written, with any prefix.
  std::string where;  ///< `file:line` or `-D`; `default` for a wrong key that nobody wrote.
  KeyFate fate = KeyFate::ignored;
  std::string reason;  ///< Empty for most honoured keys.
  KeyReason code = KeyReason::other;
  std::string advice;  ///< What to do instead. An ignored key has this only if it matters.
  std::string file;

  KeyKind kind() const;
  /// `where: key is ignored: reason`.
  std::string to_string() const;
};

/// Says why a directive, a key or a whole file has no effect. It is wrong if `about` has a fault.
struct Remark {
  Property about;
  std::string reason;
  std::string advice;  ///< As in `KeyReport`.
  /// Whether `about` is a key of a template that is not read. It is reported only if it would
  /// change a setting.
  bool unread_key = false;
};

}  // namespace covey::config
