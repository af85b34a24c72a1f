#include "process/xml/tree.h"

#include <fmt/core.h>
#include <libxml/parser.h>
#include <libxml/tree.h>
#include <libxml/xmlsave.h>
#include <utf8.h>

#include <algorithm>
#include <array>

#include "config/text.h"
#include "process/xml/strings.h"

namespace covey::process::xml {
namespace {

bool is_control(char byte) {
  return static_cast<unsigned char>(byte) < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
}

/// U+FFFE and U+FFFF, which XML excludes.
constexpr std::array<std::string_view, 2> noncharacters{"\xEF\xBF\xBE", "\xEF\xBF\xBF"};

void check_name(const std::string& name) {
  if (!is_name(name)) throw Fault(fmt::format("'{}' is no XML name", config::excerpt(name)));
}

void check_text(std::string_view text) {
  if (!is_text(text)) throw Fault("XML cannot hold binary data, or text that is not UTF-8");
  check_extent({text.size()});
}

void add_extent(const xmlNode* node, int depth, Extent& extent) {
  if (node->type == XML_TEXT_NODE) {
    extent.bytes += view(node->content).size();
    return;
  }
  extent.bytes += 2 * view(node->name).size() + 5;
  extent.depth = std::max(extent.depth, depth);
  for (const xmlAttr* each = node->properties; each != nullptr; each = each->next) {
    extent.bytes += view(each->name).size() + 4;
    if (each->children != nullptr) extent.bytes += view(each->children->content).size();
  }
  for (const xmlNode* child = node->children; child != nullptr; child = child->next)
    add_extent(child, depth + 1, extent);
}

/// Declares the prefixes that `element` had from its ancestors.
void inherit_namespaces(Element copy, Element element) {
  for (xmlNode* up = element.node()->parent; up->type == XML_ELEMENT_NODE; up = up->parent) {
    for (const auto& [name, value] : Element(up).attributes()) {
      const bool declares = name == "xmlns" || name.starts_with("xmlns:");
      if (declares && !copy.attribute(name.c_str())) copy.set_attribute(name, value);
    }
  }
}

}  // namespace

bool is_name(const std::string& name) {
  return name.size() <= 1000 && is_text(name) && xmlValidateQName(chars(name.c_str()), 0) == 0;
}

bool is_text(std::string_view text) {
  return std::ranges::none_of(text, is_control) && utf8::is_valid(text) &&
         text.find(noncharacters[0]) == text.npos && text.find(noncharacters[1]) == text.npos;
}

std::string printable(std::string_view text) {
  std::string result = utf8::replace_invalid(text, '?');
  std::ranges::replace_if(result, is_control, '?');
  for (const std::string_view each : noncharacters) {
    for (std::size_t at = 0; (at = result.find(each, at)) != result.npos;)
      result.replace(at, 3, "???");
  }
  return result;
}

void check_extent(const Extent& extent) {
  if (extent.bytes > max_bytes)
    throw Fault(fmt::format("the process data would be over its limit of {} MiB", max_bytes >> 20));
  if (extent.depth > max_depth)
    throw Fault(fmt::format("the process data would be over {} elements deep", max_depth));
}

std::string_view Element::name() const {
  return view(node_->name);
}

int Element::line() const {
  return static_cast<int>(xmlGetLineNo(node_));
}

std::string Element::text() const {
  return taken(xmlNodeGetContent(node_));
}

std::string Element::own_text() const {
  std::string text;
  for (const xmlNode* child = node_->children; child != nullptr; child = child->next) {
    if (child->type == XML_TEXT_NODE) text += view(child->content);
  }
  return text;
}

std::optional<std::string> Element::attribute(const char* name) const {
  xmlChar* const value = xmlGetNoNsProp(node_, chars(name));
  return value != nullptr ? std::optional(taken(value)) : std::nullopt;
}

std::vector<std::pair<std::string, std::string>> Element::attributes() const {
  std::vector<std::pair<std::string, std::string>> found;
  for (const xmlAttr* each = node_->properties; each != nullptr; each = each->next)
    found.emplace_back(view(each->name),
                       taken(xmlNodeListGetString(node_->doc, each->children, 1)));
  return found;
}

std::vector<Element> Element::children() const {
  std::vector<Element> found;
  for (xmlNode* each = xmlFirstElementChild(node_); each != nullptr;
       each = xmlNextElementSibling(each))
    found.emplace_back(each);
  return found;
}

bool Element::has_children() const {
  return xmlFirstElementChild(node_) != nullptr;
}

Element Element::child(std::string_view name) const {
  xmlNode* each = xmlLastElementChild(node_);
  while (each != nullptr && view(each->name) != name) each = xmlPreviousElementSibling(each);
  return Element(each);
}

Extent Element::extent() const {
  Extent extent;
  add_extent(node_, 1, extent);
  return extent;
}

int Element::ancestors() const {
  int count = 0;
  for (const xmlNode* up = node_->parent; up != nullptr && up->type == XML_ELEMENT_NODE;
       up = up->parent)
    ++count;
  return count;
}

std::string Element::written(bool indented) const {
  std::string text;
  const auto append = [](void* to, const char* data, int size) {
    try {
      static_cast<std::string*>(to)->append(data, static_cast<std::size_t>(size));
      return size;
    } catch (const std::bad_alloc&) {
      return -1;
    }
  };
  xmlSaveCtxt* const saver = allocated(xmlSaveToIO(
      append, nullptr, &text, "UTF-8", XML_SAVE_AS_XML | (indented ? XML_SAVE_FORMAT : 0)));
  xmlSaveTree(saver, node_);
  if (xmlSaveClose(saver) < 0) throw std::bad_alloc();
  return text;
}

Element Element::add(const std::string& name, std::string_view text) const {
  check_name(name);
  const Element added(xmlAddChild(
      node_, allocated(xmlNewDocNode(node_->doc, nullptr, chars(name.c_str()), nullptr))));
  added.add_text(text);
  return added;
}

Element Element::set(const std::string& name, std::string_view text) const {
  const Element old = child(name);
  if (!old) return add(name, text);
  old.clear();
  old.add_text(text);
  return old;
}

Element Element::add_copy(Element other) const {
  return Element(xmlAddChild(node_, allocated(xmlDocCopyNode(other.node_, node_->doc, 1))));
}

void Element::add_text(std::string_view text) const {
  if (text.empty()) return;
  check_text(text);
  xmlAddChild(node_,
              allocated(xmlNewDocTextLen(node_->doc, reinterpret_cast<const xmlChar*>(text.data()),
                                         static_cast<int>(text.size()))));
}

void Element::set_attribute(const std::string& name, const std::string& value) const {
  check_name(name);
  check_text(value);
  allocated(xmlSetNsProp(node_, nullptr, chars(name.c_str()), chars(value.c_str())));
}

void Element::remove_attribute(const std::string& name) const {
  xmlUnsetNsProp(node_, nullptr, chars(name.c_str()));
}

void Element::put_before(Element other) const {
  xmlAddPrevSibling(node_, other.node_);
}

void Element::take(Element other) const {
  xmlUnlinkNode(other.node_);
  xmlAddChild(node_, other.node_);
}

void Element::take_content(Element other) const {
  while (other.node_->children != nullptr) take(Element(other.node_->children));
}

void Element::clear() const {
  while (node_->children != nullptr) Element(node_->children).remove();
}

void Element::remove() const {
  xmlUnlinkNode(node_);
  xmlFreeNode(node_);
}

void Free::operator()(xmlDoc* document) const {
  xmlFreeDoc(document);
}

Tree::Tree(const std::string& root) {
  check_name(root);
  xmlInitParser();
  document_.reset(allocated(xmlNewDoc(chars("1.0"))));
  // Without an encoding, attributes are written with character references.
  document_->encoding = xmlStrdup(chars("UTF-8"));
  xmlDocSetRootElement(document_.get(), allocated(xmlNewDocNode(document_.get(), nullptr,
                                                                chars(root.c_str()), nullptr)));
}

Tree Tree::copy() const {
  return Tree(Document(allocated(xmlCopyDoc(document_.get(), 1))));
}

Element Tree::root() const {
  return Element(xmlDocGetRootElement(document_.get()));
}

std::string document_of(const std::vector<Element>& elements, const std::string& root,
                        bool standalone) {
  if (elements.empty() && root.empty())
    throw Fault("the path selects nothing to make a document of");
  const Tree holder(root.empty() ? "Document" : root);
  std::size_t bytes = 0;
  for (const Element each : elements) {
    const Element copy = holder.root().add_copy(each);
    inherit_namespaces(copy, each);
    check_extent({bytes += copy.extent().bytes});
  }
  const bool bare = elements.size() == 1 && (root.empty() || elements[0].name() == root);
  return fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"{}?>\n{}",
                     standalone ? R"( standalone="yes")" : "",
                     (bare ? holder.root().children().front() : holder.root()).written());
}

}  // namespace covey::process::xml
