#pragma once

#include <span>
#include <string>
#include <vector>

#include "stack/registry.h"

// What becomes of each name that JGroups 2.2 to 5.5 knows. Lists of names are separated by spaces,
// `*` stands for any text, and the first row that matches decides.
namespace covey::jgroups {

enum class Fate {
  /// Covey has it, under the name `target`.
  implemented,
  provided,  ///< `target` does its job.
  ignored,
  refused,
};

struct ProtocolRow {
  const char* names;  ///< Without a package. The first is the one that attribute rows use.
  Fate fate;
  const char* target;
  const char* remark;  ///< Why it is ignored, or what to use instead.
};

/// For an attribute that the layer's own table lacks.
struct AttributeRow {
  const char* protocols;
  const char* names;
  Fate fate;
  /// `implemented`: the attribute's name here. `provided`: `LAYER.attribute`.
  /// Otherwise the reason.
  const char* detail;
};

/// A variable that fills an attribute which the stack leaves out.
struct VariableRow {
  const char* layers;
  const char* attribute;
  const char* variable;
};

std::span<const ProtocolRow> protocol_rows();
std::span<const AttributeRow> attribute_rows();
std::span<const VariableRow> variable_rows();

/// The entry of `list` that `name` matches, or nothing. The name itself beats a pattern.
std::string find_in(const char* list, const std::string& name);
const ProtocolRow* find_protocol(const std::string& name);
/// `name` without a package that JGroups keeps protocols in.
std::string without_package(std::string name);

/// Every registered layer and every JGroups protocol, for suggestions.
std::vector<std::string> known_names(const Registry& registry);

}  // namespace covey::jgroups
