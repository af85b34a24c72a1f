#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "config/key_report.h"
#include "config/properties.h"
#include "config/variables.h"

// Sterling's `.in` templates, from which its setupfiles script makes the properties files.
namespace covey::config {

struct TemplateVariables {
  Variables values;
  bool has_sandbox = false;  ///< Without it, a name that is not set may only have been left behind.
  std::set<std::string> tested;  ///< Collects the names that have decided a condition.
};

/// Whether a line that begins with `#:` is meant as a directive, and is not a mere comment.
bool is_template_directive(std::string_view line);

/// Takes the branches that `#:ifdef`, `#:ifndef`, `#:if NAME VALUE` and `#:else` choose, and fills
/// each `&NAME;`. A key with an unfilled name gets a fault. If a directive is unknown or lacks its
/// partner, then no branch is left out, and every key gets a fault.
ParsedFile parse_template(std::string_view text, const std::string& file,
                          TemplateVariables& variables, std::vector<Remark>& remarks);

/// For a template that is left out: a remark on each key that would be made from it, since users
/// are used to editing the template. There is none if its conditions cannot be decided.
std::vector<Remark> unread_keys(std::string_view text, const std::string& file,
                                TemplateVariables variables);

}  // namespace covey::config
