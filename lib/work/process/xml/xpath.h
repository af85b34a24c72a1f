#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "covey/bytes.h"
#include "process/origins.h"
#include "process/xml/tree.h"

struct _xmlXPathCompExpr;  // NOLINT(bugprone-reserved-identifier): libxml2's name

// XPath 1.0 with Sterling's functions.
namespace covey::process::xml {

/// The attribute by which an element refers to a document.
inline constexpr const char* document_attribute = "SCIObjectID";
inline constexpr const char* primary_document = "PrimaryDocument";

using Piece = Origins::Piece;

/// What Sterling's functions need of the instance. Each may throw `Fault`.
class Context {
 public:
  virtual ~Context() = default;

  virtual Element process_data() = 0;
  virtual Bytes document(const std::string& id) = 0;
  /// Returns its id.
  virtual std::string add_document(Bytes xml) = 0;
  virtual std::string property(const std::string& file, const std::string& key) = 0;
  virtual void set_property(const std::string& key, const std::string& value) = 0;
  virtual std::string status_report() = 0;
  virtual std::string unique_id() = 0;
  virtual std::int64_t now() = 0;
  /// These are told of each result of `concat`, and of `DocToDOM`.
  virtual void joined(const std::vector<Piece>& parts, const std::string& whole) = 0;
  virtual void loaded(Element tree) = 0;
};

/// A result that no longer refers to the tree from which it was taken.
struct Value {
  std::string text;
  /// For a node set, in place of `text`: its root holds copies of the nodes.
  std::optional<Tree> nodes;
  bool is_literal = false;  ///< The text stands in the expression.
};

/// A compiled expression. Several threads may evaluate it at once, which throws `Fault`. libxml2
/// then writes the addresses of its functions into it, the same from each thread.
class Expression {
 public:
  /// Throws `ConfigError` for a syntax error, an unknown function or a wrong number of arguments.
  explicit Expression(const std::string& text);

  bool holds(Element at, Context& context) const;
  std::string text(Element at, Context& context) const;
  Value value(Element at, Context& context) const;
  /// The selected elements that are in the tree of `at`.
  std::vector<Element> elements(Element at, Context& context) const;
  /// Removes the selected nodes from the tree of `at`. Of its root, it removes the content.
  void remove(Element at, Context& context) const;

  const std::set<std::string>& functions() const { return functions_; }
  /// The names of the elements and attributes that it tests for.
  const std::set<std::string>& names() const { return names_; }

 private:
  class Evaluation;

  std::string text_;
  std::shared_ptr<_xmlXPathCompExpr> compiled_;
  std::set<std::string> functions_;
  std::set<std::string> names_;
};

}  // namespace covey::process::xml
