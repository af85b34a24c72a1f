// Reads XML that anyone may have written.
#include <fmt/core.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>

#include "config/text.h"
#include "process/xml/strings.h"
#include "process/xml/tree.h"

namespace covey::process::xml {
namespace {

/// `HUGE` lifts libxml2's limit of 10 MB on a text. Its other limits guard against entities and
/// depth, which are refused here. Without a dictionary, nodes can move between trees. `NOENT` then
/// only decodes `&amp;` in a namespace.
constexpr int parser_options = XML_PARSE_NONET | XML_PARSE_NOENT | XML_PARSE_NOCDATA |
                               XML_PARSE_NODICT | XML_PARSE_BIG_LINES | XML_PARSE_HUGE;

void refuse(void* parser, const std::string& cause) {
  auto* const context = static_cast<xmlParserCtxt*>(parser);
  auto& first = *static_cast<std::optional<Malformed>*>(context->_private);
  if (!first) first.emplace(cause, xmlSAX2GetLineNumber(context));
  xmlStopParser(context);
}

void set_handlers(xmlSAXHandler& sax) {
  // The type of `error` differs between releases of libxml2.
  sax.serror = [](void* parser, auto* error) {
    auto& first =
        *static_cast<std::optional<Malformed>*>(static_cast<xmlParserCtxt*>(parser)->_private);
    const bool fatal = error->level == XML_ERR_FATAL || error->code == XML_WAR_UNDECLARED_ENTITY;
    if (!fatal || first) return;
    std::string_view message = error->message != nullptr ? error->message : "";
    first.emplace(printable(config::take_line(message)), error->line);
  };
  sax.entityDecl = [](void* parser, const xmlChar*, int, const xmlChar*, const xmlChar*, xmlChar*) {
    refuse(parser, "it declares an entity, and entities are turned off");
  };
  sax.attributeDecl = [](void* parser, const xmlChar*, const xmlChar*, int, int,
                         const xmlChar* standing, xmlEnumeration* values) {
    xmlFreeEnumeration(values);
    if (standing != nullptr)
      refuse(parser, "its DTD gives an attribute a default, and DTDs are turned off");
  };
  sax.startElementNs = [](void* parser, const xmlChar* name, const xmlChar* prefix,
                          const xmlChar* uri, int namespace_count, const xmlChar** namespaces,
                          int attribute_count, int defaulted, const xmlChar** attributes) {
    if (static_cast<xmlParserCtxt*>(parser)->nodeNr >= max_depth)
      return refuse(parser, fmt::format("it is over {} elements deep", max_depth));
    xmlSAX2StartElementNs(parser, name, prefix, uri, namespace_count, namespaces, attribute_count,
                          defaulted, attributes);
  };
}

Document read(std::string_view bytes, const char* url, const char* encoding, int options,
              bool with_comments = false) {
  if (config::trim(bytes).empty()) throw Malformed("it is empty", 1);
  xmlInitParser();
  const std::unique_ptr<xmlParserCtxt, void (*)(xmlParserCtxt*)> parser(
      allocated(xmlNewParserCtxt()), xmlFreeParserCtxt);
  std::optional<Malformed> first;
  parser->_private = &first;
  set_handlers(*parser->sax);
  if (!with_comments) {
    parser->sax->comment = nullptr;
    parser->sax->processingInstruction = nullptr;
  }
  Document document(xmlCtxtReadMemory(parser.get(), bytes.data(), static_cast<int>(bytes.size()),
                                      url, encoding, parser_options | options));
  if (first) throw Malformed(first->reason, first->line);
  if (!document) throw Malformed("it cannot be read", 1);
  return document;
}

void join_prefix(xmlNode* node) {
  const xmlNs* const space = std::exchange(node->ns, nullptr);
  if (space == nullptr || space->prefix == nullptr) return;
  xmlNodeSetName(node, chars(fmt::format("{}:{}", view(space->prefix), view(node->name)).c_str()));
}

/// Takes the namespaces out.
void simplify(xmlNode* node) {
  for (const Element child : Element(node).children()) simplify(child.node());
  join_prefix(node);
  for (xmlAttr* each = node->properties; each != nullptr; each = each->next)
    join_prefix(reinterpret_cast<xmlNode*>(each));
  for (const xmlNs* space = node->nsDef; space != nullptr; space = space->next) {
    const std::string name =
        space->prefix != nullptr ? fmt::format("xmlns:{}", view(space->prefix)) : "xmlns";
    xmlSetNsProp(node, nullptr, chars(name.c_str()), space->href);
  }
  xmlFreeNsList(std::exchange(node->nsDef, nullptr));
}

Document simplified(Document document) {
  simplify(xmlDocGetRootElement(document.get()));
  if (xmlDtd* const type = document->intSubset) {
    xmlUnlinkNode(reinterpret_cast<xmlNode*>(type));
    xmlFreeDtd(type);
  }
  return document;
}

}  // namespace

Document parse_document(std::string_view bytes, const char* url) {
  return read(bytes, url, nullptr, 0, true);
}

Tree Tree::parse(std::string_view bytes) {
  if (bytes.size() > max_bytes) {
    throw Fault(
        fmt::format("a document of over {} MiB cannot become process data", max_bytes >> 20));
  }
  return Tree(simplified(read(bytes, nullptr, nullptr, XML_PARSE_NOBLANKS)));
}

Tree Tree::parse_exactly(std::string_view text) {
  return Tree(simplified(read(text, nullptr, "UTF-8", XML_PARSE_IGNORE_ENC)));
}

}  // namespace covey::process::xml
