#include "process/xml/functions.h"

#include <fmt/core.h>
#include <libxml/xpathInternals.h>

#include <algorithm>
#include <cmath>

#include "config/text.h"
#include "process/java_time.h"
#include "process/xml/strings.h"
#include "url/url.h"

namespace covey::process::xml {

struct Arguments {
  Scope& scope;
  xmlNode* node;  ///< The context node of the call.
  std::vector<Object> values;

  bool has(std::size_t index) const { return index < values.size(); }
  std::string text(std::size_t index) const { return has(index) ? text_of(values[index]) : ""; }
  /// Whether the call is in a branch of an `if` that is not taken.
  bool skipped() const { return std::ranges::count(scope.taken, false) > 0; }
  Element keep(Tree tree) const { return scope.trees.emplace_back(std::move(tree)).root(); }
};

namespace {

/// Goes in a field that libxml2 does not use for strings.
constexpr int literal_mark = 1;

Object of_text(const std::string& text) {
  check_extent({text.size()});
  return Object(allocated(xmlXPathNewCString(text.c_str())));
}

Object of_node(xmlNode* node) {
  return Object(allocated(xmlXPathNewNodeSet(node)));
}

/// libxml2 reads decimals a little inexactly, so only 15 digits are shown.
std::string text_of_number(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  if (number == 0) return "0";
  if (number == std::floor(number)) return fmt::format("{:.0f}", number);
  const int decimals = 14 - static_cast<int>(std::floor(std::log10(std::abs(number))));
  std::string text = fmt::format("{:.{}f}", number, std::max(decimals, 1));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

Object literal(Arguments& call) {
  call.values[0]->index = literal_mark;
  return std::move(call.values[0]);
}

Object string(Arguments& call) {
  if (call.has(0) && call.values[0]->type == XPATH_STRING) return std::move(call.values[0]);
  return of_text(call.has(0) ? call.text(0) : taken(xmlXPathCastNodeToString(call.node)));
}

Object concat(Arguments& call) {
  std::string text;
  std::vector<Piece> parts;
  for (const Object& each : call.values) {
    parts.push_back({text_of(each), is_literal(each)});
    check_extent({(text += parts.back().text).size()});
  }
  call.scope.context.joined(parts, text);
  return of_text(text);
}

/// The element or attribute that a function of a name is asked about, or null.
xmlNode* named_node(const Arguments& call) {
  const std::vector<xmlNode*> nodes =
      call.has(0) ? nodes_of(call.values[0]) : std::vector{call.node};
  return nodes.empty() || nodes[0]->type > XML_ATTRIBUTE_NODE ? nullptr : nodes[0];
}

Object local_name(Arguments& call) {
  const xmlNode* const node = named_node(call);
  const std::string_view name = node != nullptr ? view(node->name) : "";
  return of_text(std::string(name.substr(name.find(':') + 1)));
}

Object namespace_uri(Arguments& call) {
  xmlNode* node = named_node(call);
  if (node == nullptr) return of_text("");
  const std::string_view name = view(node->name);
  const std::size_t colon = name.find(':');
  if (node->type == XML_ATTRIBUTE_NODE) node = colon != name.npos ? node->parent : nullptr;
  const std::string declaring =
      colon == name.npos ? "xmlns" : fmt::format("xmlns:{}", name.substr(0, colon));
  for (; node != nullptr && node->type == XML_ELEMENT_NODE; node = node->parent) {
    if (const auto uri = Element(node).attribute(declaring.c_str())) return of_text(*uri);
  }
  return of_text("");
}

Object if_test(Arguments& call) {
  call.scope.taken.push_back(xmlXPathCastToBoolean(call.values[0].get()) != 0);
  return std::move(call.values[0]);
}

Object if_then(Arguments& call) {
  call.scope.taken.back().flip();
  return std::move(call.values[0]);
}

Object if_else(Arguments& call) {
  const bool otherwise = call.scope.taken.back();
  call.scope.taken.pop_back();
  return std::move(call.values[otherwise ? 2 : 1]);
}

Object process_data(Arguments& call) {
  const Element own(xmlDocGetRootElement(call.scope.at.node()->doc));
  return of_node((own.name() == "ProcessData" ? own : call.scope.context.process_data()).node());
}

/// The argument is an element that refers to a document, or the id itself.
std::string document_id(const Object& argument) {
  const std::vector<xmlNode*> nodes = nodes_of(argument);
  if (!nodes.empty() && nodes[0]->type == XML_ELEMENT_NODE) {
    if (auto id = Element(nodes[0]).attribute(document_attribute)) return *id;
  }
  std::string id = text_of(argument);
  if (id.empty()) throw Fault("DocToDOM was given no document");
  return id;
}

Element first_named(Element element, std::string_view name) {
  if (element.name() == name) return element;
  for (const Element child : element.children()) {
    if (const Element found = first_named(child, name)) return found;
  }
  return {};
}

/// The first argument is the name that follows the call. A path starts below the root, unless it
/// names the root.
Object doc_to_dom(Arguments& call) {
  if (call.skipped()) return of_node(nullptr);
  const std::string id = document_id(call.values[1]);
  Element& root = call.scope.loaded[id];
  if (!root) {
    root = call.keep(Tree::parse(call.scope.context.document(id).view()));
    call.scope.context.loaded(root);
  }
  if (const std::string only = call.text(4); !only.empty())
    return of_node(first_named(root, only.substr(only.rfind('/') + 1)).node());
  const bool names_root = root.name() == call.text(0) && !root.child(root.name());
  return of_node(names_root ? root.node()->parent : root.node());
}

Object reference_to(Arguments& call, std::string content, const std::string& name) {
  const Element reference = call.keep(Tree(name.empty() ? "Document" : name));
  reference.set_attribute(document_attribute,
                          call.scope.context.add_document(Bytes(std::move(content))));
  return of_node(reference.node());
}

Object dom_to_doc(Arguments& call) {
  if (call.skipped()) return of_node(nullptr);
  std::vector<Element> elements;
  for (xmlNode* node : nodes_of(call.values[0])) {
    if (node->type != XML_ELEMENT_NODE) throw Fault("DOMToDoc takes only elements");
    elements.emplace_back(node);
  }
  const bool standalone = config::lower(call.text(2)) == "yes";
  return reference_to(call, document_of(elements, call.text(3), standalone), call.text(1));
}

Object string_to_doc(Arguments& call) {
  return call.skipped() ? of_node(nullptr) : reference_to(call, call.text(0), call.text(1));
}

Object get_property(Arguments& call) {
  return of_text(call.skipped() ? "" : call.scope.context.property(call.text(0), call.text(1)));
}

Object set_property(Arguments& call) {
  if (!call.skipped()) call.scope.context.set_property(call.text(0), call.text(1));
  return of_text(call.text(1));
}

Object status_report(Arguments& call) {
  const Element report = call.keep(Tree(call.has(0) ? call.text(0) : "StatusReport"));
  report.add_text(call.scope.context.status_report());
  return of_node(report.node());
}

Object unique_id(Arguments& call) {
  return of_text(call.scope.context.unique_id());
}

Object now(Arguments& call) {
  const std::int64_t time = call.scope.context.now();
  return of_text(call.has(0) ? format_java_time(call.text(0), time, "") : std::to_string(time));
}

Object url_encode(Arguments& call) {
  return of_text(url::escape(call.text(0), ""));
}

Object reveal_obscured(Arguments& call) {
  if (call.skipped()) return of_text("");
  throw Fault("revealObscured needs Sterling's key; read the secret with sci-get-property");
}

constexpr std::size_t any_number = SIZE_MAX;

constexpr Function functions[] = {
    {"boolean", 1, 1},
    {"ceiling", 1, 1},
    {"concat", 1, any_number, concat},
    {"contains", 2, 2, nullptr, 2},
    {"count", 1, 1},
    {"false"},
    {"floor", 1, 1},
    {"id", 1, 1},
    {"lang", 1, 1},
    {"last"},
    {"local-name", 0, 1, local_name},
    {"name", 0, 1},
    {"namespace-uri", 0, 1, namespace_uri},
    {"normalize-space", 0, 1, nullptr, 1},
    {"not", 1, 1},
    {"number", 0, 1},
    {"position"},
    {"round", 1, 1},
    {"starts-with", 2, 2, nullptr, 2},
    {"string", 0, 1, string},
    {"string-length", 0, 1, nullptr, 1},
    {"substring", 2, 3, nullptr, 1},
    {"substring-after", 2, 2, nullptr, 2},
    {"substring-before", 2, 2, nullptr, 2},
    {"sum", 1, 1},
    {"translate", 3, 3, nullptr, 3},
    {"true"},
    // Sterling's
    {"DOMToDoc", 1, 4, dom_to_doc},
    {"DocToDOM", 1, 4, doc_to_dom},
    {"Status_Rpt", 0, 1, status_report},
    {"StringToDoc", 1, 2, string_to_doc},
    {"getUniqueID", 0, 0, unique_id},
    {"if", 3, 3, if_else},
    {"now", 0, 1, now},
    {"revealObscured", 1, 1, reveal_obscured},
    {"sci-get-property", 2, 2, get_property},
    {"sci-set-property", 2, 2, set_property},
    {"timestamp", 0, 1, now},
    {"urlEncode", 1, 2, url_encode},
};

/// Only `rewrite` writes calls of these.
constexpr Function helper_functions[] = {{"literal", 1, 1, literal},
                                         {"if-test", 1, 1, if_test},
                                         {"if-then", 1, 1, if_then},
                                         {"process-data", 0, 0, process_data}};

const Function& called_function(const xmlXPathContext& context) {
  const std::string_view name = view(context.function).substr(std::string_view("covey-").size());
  const Function* const function = find_function(name);
  return function != nullptr ? *function
                             : *std::ranges::find(helper_functions, name, &Function::name);
}

void dispatch(xmlXPathParserContext* parser, int count) {
  Scope& scope = *static_cast<Scope*>(parser->context->extra);
  try {
    Arguments call{scope, parser->context->node, std::vector<Object>(count)};
    for (int i = count - 1; i >= 0; --i) call.values[i].reset(allocated(valuePop(parser)));
    valuePush(parser, called_function(*parser->context).run(call).release());
  } catch (...) {
    scope.failure = std::current_exception();
    xmlXPathErr(parser, XPATH_EXPR_ERROR);
  }
}

}  // namespace

const Function* find_function(std::string_view name) {
  const Function* const found = std::ranges::find(functions, name, &Function::name);
  return found != std::end(functions) ? found : nullptr;
}

std::string unknown_function(const std::string& name) {
  std::vector<std::string> names;
  for (const Function& each : functions) names.emplace_back(each.name);
  const std::string meant = config::closest(name, names);
  return fmt::format("there is no function {}{}", config::excerpt(name),
                     meant.empty() ? "" : "; did you mean " + meant + "?");
}

void check_arguments(const Function& function, std::size_t count) {
  if (count >= function.least && count <= function.most) return;
  const bool few = count < function.least;
  throw ConfigError(fmt::format("{} takes {}{} arguments, not {}", function.name,
                                function.least == function.most ? ""
                                : few                           ? "at least "
                                                                : "at most ",
                                few ? function.least : function.most, count));
}

void register_functions(xmlXPathContext& context) {
  const auto add = [&](const Function& function) {
    if (function.run == nullptr) return;
    xmlXPathRegisterFunc(&context, chars(fmt::format("covey-{}", function.name).c_str()), dispatch);
  };
  std::ranges::for_each(functions, add);
  std::ranges::for_each(helper_functions, add);
}

bool is_literal(const Object& object) {
  return object->type == XPATH_STRING && object->index == literal_mark;
}

std::string text_of(const Object& object) {
  if (object->type == XPATH_NUMBER) return text_of_number(object->floatval);
  return taken(xmlXPathCastToString(object.get()));
}

std::vector<xmlNode*> nodes_of(const Object& object) {
  const xmlNodeSet* const set = object->type == XPATH_NODESET ? object->nodesetval : nullptr;
  if (set == nullptr || set->nodeNr == 0) return {};
  std::vector<xmlNode*> nodes(set->nodeTab, set->nodeTab + set->nodeNr);
  // These have another layout than other nodes.
  std::erase_if(nodes, [](const xmlNode* node) { return node->type == XML_NAMESPACE_DECL; });
  return nodes;
}

}  // namespace covey::process::xml
