#pragma once

#include <vector>

#include "config/settings.h"
#include "stack/note.h"

namespace covey::tool {

/// What `covey config check` prints.
class ConfigReport {
 public:
  /// `keys` have all been read. Both arguments must outlive the report.
  ConfigReport(const config::Settings& keys, const std::vector<Note>& notes);

  void print(bool all) const;
  void print_json() const;
  /// Throws `ConfigError` if a key that matters is not carried over.
  void refuse_what_is_not_carried_over() const;

 private:
  std::size_t count(config::KeyKind kind) const;
  std::size_t warnings() const;
  void print_summary() const;
  void print_settings(bool all) const;
  void print_keys(const char* heading, config::KeyKind kind) const;
  void print_irrelevant(bool all) const;

  const config::Settings& keys_;
  const std::vector<Note>& notes_;
  std::vector<config::KeyReport> report_;
};

}  // namespace covey::tool
