#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "config/properties.h"

// What Covey makes of Sterling's and JPPF's keys.
namespace covey::config {

inline constexpr const char* dynamic_prefix = "dynamic.cluster.";

/// One row of the table. It has a `setting` if its keys are honoured, `advice` if they matter but
/// are not carried over, and neither if they are irrelevant. Lists are separated by blanks, and
/// hold patterns as a shell has them.
struct ForeignKey {
  const char* keys = "";   ///< Without the prefix that `without_file_prefix` removes.
  const char* files = "";  ///< As `file_stem` names them. The row covers all their keys.
  /// Covey's name. If it ends with a dot, the key's last character, a queue, is added.
  const char* setting = "";
  const char* reason = "";
  const char* advice = "";
  const char* harmless = "";    ///< The values, in lower case, with which nothing is lost.
  const char* settled_by = "";  ///< Nothing is lost either once this key of Covey's is set.

  bool is_harmless(const std::string& value) const;
};

/// The first row that matches a key decides.
std::span<const ForeignKey> foreign_keys();

/// Removes `noapp.` and its like, with which an override names the file that it overrides.
std::string without_file_prefix(const std::string& key);
/// `noapp` for `noapp.properties`, for its template and for its `_ext` files.
std::string file_stem(const std::filesystem::path& file);

/// Whether this is the stem of a file in which Sterling or JPPF keeps what Covey takes over.
bool is_replaced_file(const std::string& stem);
/// `noapp` for `noapp_old.properties` and for other such names of a backup, or an empty string.
std::string stem_of_original(const std::filesystem::path& file);

/// Gives a property that has another product's name its `setting`, and empties a value by which
/// that product asks for the default.
void translate(Property& property);
/// Covey's name for a key that another product calls `key`, or an empty string.
std::string setting_named(const std::string& key);
/// The row for a key that is not honoured, or null.
const ForeignKey* find_foreign_key(const std::string& key);
/// The row for the file that a key stands in or overrides, or null.
const ForeignKey* find_foreign_file(const Property& property);

}  // namespace covey::config
