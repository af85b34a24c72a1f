#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "process/fault.h"

struct _xmlDoc;   // NOLINT(bugprone-reserved-identifier): libxml2's name
struct _xmlNode;  // NOLINT(bugprone-reserved-identifier): libxml2's name

// XML trees, on libxml2. They have no namespaces: a prefix is part of its name, and `xmlns` is an
// attribute like any other. Sterling's processes use prefixes that they never declare.
namespace covey::process::xml {

/// These limit process data, a message, and a document that is loaded into either.
inline constexpr std::size_t max_bytes = std::size_t{16} << 20;
inline constexpr int max_depth = 200;

class Malformed : public Fault {
 public:
  Malformed(const std::string& cause, int at)
      : Fault("the XML is malformed at line " + std::to_string(at) + ": " + cause),
        reason(cause),
        line(at) {}

  std::string reason;
  int line;
};

bool is_name(const std::string& name);
/// Whether XML can hold it: UTF-8 without control characters, other than tabs and line ends.
bool is_text(std::string_view text);
/// Replaces what XML cannot hold with `?`. Use it for messages to people, never for data.
std::string printable(std::string_view text);

struct Extent {
  std::size_t bytes = 0;  ///< About what it takes when written out.
  int depth = 0;
};
/// Throws `Fault` unless it is within the limits.
void check_extent(const Extent& extent);

/// Refers to an element of a `Tree`, or to none. Methods that write throw `Fault` for a name or a
/// text that XML cannot hold.
class Element {
 public:
  Element() = default;
  explicit Element(_xmlNode* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  _xmlNode* node() const { return node_; }
  std::string_view name() const;
  int line() const;
  std::string text() const;      ///< All the text inside it.
  std::string own_text() const;  ///< Without that of its children.
  std::optional<std::string> attribute(const char* name) const;
  std::vector<std::pair<std::string, std::string>> attributes() const;
  std::vector<Element> children() const;
  bool has_children() const;
  /// The last child with this name.
  Element child(std::string_view name) const;
  Extent extent() const;
  int ancestors() const;
  std::string written(bool indented = false) const;

  Element add(const std::string& name, std::string_view text = {}) const;
  /// Like `add`, in place of the last child with this name.
  Element set(const std::string& name, std::string_view text = {}) const;
  Element add_copy(Element other) const;
  void add_text(std::string_view text) const;
  void set_attribute(const std::string& name, const std::string& value) const;
  void remove_attribute(const std::string& name) const;
  /// Moves `other`, from any tree, to just before this.
  void put_before(Element other) const;
  /// Moves `other`, from any tree, to the end of this.
  void take(Element other) const;
  /// Moves all of `other`'s text and children to the end of this.
  void take_content(Element other) const;
  void clear() const;  ///< Keeps its attributes.
  void remove() const;

 private:
  _xmlNode* node_ = nullptr;
};

struct Free {
  void operator()(_xmlDoc* document) const;
};
using Document = std::unique_ptr<_xmlDoc, Free>;

/// Parses with namespaces and comments, as XSLT needs. It loads nothing, and refuses entities other
/// than XML's own. Throws `Malformed`.
Document parse_document(std::string_view bytes, const char* url = nullptr);

class Tree {
 public:
  explicit Tree(const std::string& root);
  /// The two that parse throw `Malformed`. This one drops comments and the blanks between elements.
  static Tree parse(std::string_view bytes);
  /// For UTF-8 text in which every blank counts.
  static Tree parse_exactly(std::string_view text);
  Tree copy() const;

  Element root() const;

 private:
  explicit Tree(Document document) : document_(std::move(document)) {}

  Document document_;
};

/// Writes the elements as a document. They are wrapped in `root`, unless there is one element and
/// `root` is empty or its name. Throws `Fault` if there is nothing to write.
std::string document_of(const std::vector<Element>& elements, const std::string& root,
                        bool standalone);

}  // namespace covey::process::xml
