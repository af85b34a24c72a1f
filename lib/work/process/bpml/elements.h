#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "process/bpml/reader.h"
#include "process/flow.h"

namespace covey::process::bpml {

/// The name without a prefix.
std::string_view tag_of(xml::Element element);
/// Without the blanks around it, and empty if it is missing.
std::string attribute_of(xml::Element element, const char* name);

/// Reads the parts of a file that hold no activities, and collects what is found on the way.
class Elements {
 public:
  void wrong(xml::Element at, std::string text);
  void doubtful(xml::Element at, std::string text);
  bool any_wrong() const { return any_wrong_; }

  /// Notes other attributes than these and `name`, and any text.
  void expect(xml::Element element, std::initializer_list<std::string_view> attributes);
  /// A name that the store can keep. Notes an empty one as wrong if it is required.
  std::string name(xml::Element element, const char* attribute, bool is_required);
  bool flag(xml::Element element, const char* attribute);
  /// Notes a child that does not belong in its parent.
  void misplaced(xml::Element child, xml::Element parent, const std::vector<std::string>& allowed);

  Assign assign(xml::Element element);
  stored::Flow::Rule rule(xml::Element element);
  /// Reads an operation, a produce or a consume, and returns its participant.
  std::string exchange(xml::Element element, Activity& activity);

  std::vector<Finding> findings;

 private:
  void add(Finding::Kind kind, xml::Element at, std::string text);
  void check_expression(xml::Element at, const std::string& text);
  void check_target(xml::Element at, const std::string& path);
  void message(xml::Element element, google::protobuf::RepeatedPtrField<Assign>& assigns);

  bool any_wrong_ = false;
};

}  // namespace covey::process::bpml
