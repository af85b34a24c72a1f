#pragma once

#include <optional>
#include <string>
#include <vector>

#include "process/xml/xpath.h"

namespace covey::process::xml {

/// The `to` of an assign: a path whose missing steps are created. Where several elements have a
/// step's name, it means the last.
class Target {
 public:
  /// Throws `ConfigError` for a predicate that is no valid XPath.
  explicit Target(const std::string& path);

  /// Why every assignment to it fails, or empty.
  const std::string& flaw() const { return flaw_; }
  bool is_root() const { return steps_.empty() && attribute_.empty(); }
  /// The names of its first and last elements, or empty.
  std::string first_name() const { return steps_.empty() ? "" : steps_.front().name; }
  std::string last_name() const { return steps_.empty() ? "" : steps_.back().name; }

  /// Returns about how many bytes it has added. Throws `Fault`.
  std::size_t assign(Element root, Value value, bool append, Context& context) const;

 private:
  struct Step {
    std::string name;
    /// Set for a step with a predicate, or after `//`.
    std::optional<Expression> selector;
    std::string predicate;
  };

  void add_step(std::string_view text, bool anywhere);
  static Element reach(Element parent, const Step& step, Context& context);

  std::vector<Step> steps_;
  std::string attribute_;
  std::string flaw_;
};

/// Moves the children of `from` to `to`. They take the place of all that have their name there.
void replace_children(Element to, Element from);

}  // namespace covey::process::xml
