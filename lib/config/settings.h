#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/key_expander.h"
#include "config/key_report.h"
#include "config/properties.h"
#include "config/variables.h"
#include "covey/attributes.h"

namespace covey::config {

/// A node's keys, read by type. A key that is read is honoured and the others are ignored. A wrong
/// value is recorded and gives the fallback, so that one pass finds every fault; end it with
/// `check`. Keys are asked for without their Sterling file's prefix. Not thread-safe.
class Settings {
 public:
  /// Later paths win, and `defines` beat them all. Throws `ConfigError` for an unreadable file.
  static Settings load(const std::vector<std::string>& paths, const Variables& defines);
  /// Later properties win. The `remarks` become part of the report.
  explicit Settings(std::vector<Property> properties, std::vector<Remark> remarks = {});

  /// Whether it is written with a value. Does not count as reading it.
  bool has(const std::string& key) const;
  /// The written keys that begin with `prefix`, sorted. Does not count as reading them.
  std::vector<std::string> keys(const std::string& prefix) const;
  /// The files from which keys were read, and those that values have been filled from so far.
  std::set<std::string> files() const;
  /// Every key with its value as it is written.
  Variables written() const;
  /// Every key that can be filled, with its value, for the `${name}` variables of a stack.
  Variables variables() const;
  /// For a key that a stack takes as a variable: rejects it if it cannot be filled.
  void check_variable(const std::string& key);

  /// An empty value counts as not written. `${name}` and `${file:PATH}` are filled in. Any type but
  /// text may be followed by a `# remark`.
  std::string text(const std::string& key, const std::string& fallback = {});
  /// The same for a name, key or path, of which a `# remark` would silently become a part. It
  /// rejects one.
  std::string text_without_remark(const std::string& key, const std::string& fallback = {});
  /// Text with nothing filled in: a command, SQL, or a stack, whose parser fills it.
  std::string verbatim(const std::string& key, const std::string& fallback = {});
  /// One of `choices`, written in any case.
  std::string choice(const std::string& key, const std::string& fallback,
                     const std::vector<std::string>& choices);
  bool boolean(const std::string& key, bool fallback);
  /// This and `decimal` allow a `%` after the number, which changes nothing.
  std::int64_t integer(const std::string& key, std::int64_t fallback, std::int64_t min = 0,
                       std::int64_t max = INT32_MAX);
  double decimal(const std::string& key, double fallback, double min, double max);
  /// Bytes; K, M and G are powers of 1000.
  std::int64_t size(const std::string& key, std::int64_t fallback, std::int64_t min = 0,
                    std::int64_t max = INT64_MAX);
  /// A bare number is milliseconds; ms, s, m, h and d are understood.
  Duration duration(const std::string& key, Duration fallback, Duration min = {},
                    Duration max = std::chrono::hours(24 * 366));
  /// The same, but any number except 0 needs its unit. New keys are read with this.
  Duration time(const std::string& key, Duration fallback, Duration min = {},
                Duration max = std::chrono::hours(24 * 366));

  /// Masks all of a key that has been read, and counts it as a secret.
  void conceal(const std::string& key);
  /// Notes that `secret` was made from the variable or key `name`, if it holds that one's value.
  void note_secret(const std::string& name, const std::string& secret,
                   const std::string& shown = {});
  /// The environment's variables from which secrets were made.
  const std::set<std::string>& secret_variables() const { return secret_variables_; }

  /// Records a fault that only the caller can detect. The key need not be written.
  void reject(const std::string& key, const std::string& reason);
  /// Rejects the key if it is written without a value. Use it where falling back on the default
  /// after a script's mistake would do harm.
  void reject_if_blank(const std::string& key);
  /// Gives the reason why a written key has no effect. It then counts as not carried over.
  void ignore(const std::string& key, const std::string& reason);
  /// Throws a `ConfigError` that lists the wrong keys, each with its file and line.
  void check() const;

  /// Every written key in the order applied, then the remarks on files, then the wrong keys that
  /// nobody wrote.
  std::vector<KeyReport> report() const;
  /// Every key that was read, with the value that it gave. Times are milliseconds, and secrets
  /// are masked.
  const std::map<std::string, Attributes::Value>& effective() const { return effective_; }

 private:
  struct Verdict {
    KeyFate fate;
    std::string reason;
    KeyReason code = KeyReason::other;
    std::string advice;
  };
  class Reporter;

  const Property* find(const std::string& key) const;
  enum class Form { filled, verbatim, with_unit };

  Attributes::Value read(const Attribute& row, Attributes::Value fallback,
                         Form form = Form::filled);
  Attributes::Value parse(const Attribute& row, const Property& property, Form form);
  Duration read_duration(const std::string& key, Duration fallback, Duration min, Duration max,
                         Form form);
  void choose_dynamic_stacks();

  std::vector<Property> properties_;
  std::vector<Remark> remarks_;
  std::vector<std::string> waived_;             ///< The patterns of `node.ignoreKeys`.
  std::map<std::string, std::size_t> winners_;  ///< By key without prefix.
  std::map<std::string, Verdict> verdicts_;
  std::map<std::string, Attributes::Value> effective_;
  mutable KeyExpander expander_;
  std::set<std::string> secret_variables_;
};

}  // namespace covey::config
