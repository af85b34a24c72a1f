#include "process/xml/xpath.h"

#include <fmt/core.h>
#include <libxml/parser.h>

#include <ranges>

#include "config/text.h"
#include "process/xml/functions.h"
#include "process/xml/rewrite.h"
#include "process/xml/strings.h"

namespace covey::process::xml {
namespace {

/// An expression that visits more nodes than this is given up. That takes a few seconds.
constexpr unsigned long most_operations = 200'000'000;

/// Each thread keeps one, since making it takes longer than most evaluations.
xmlXPathContext& thread_context() {
  thread_local const auto context = [] {
    xmlInitParser();
    std::unique_ptr<xmlXPathContext, void (*)(xmlXPathContext*)> made(
        allocated(xmlXPathNewContext(nullptr)), xmlXPathFreeContext);
    // With no handler, libxml2 would write to standard error. `lastError` has the cause.
    made->error = [](void*, auto*) {};
    made->opLimit = most_operations;
    register_functions(*made);
    return made;
  }();
  xmlResetError(&context->lastError);
  context->opCount = 0;
  context->depth = 0;
  return *context;
}

std::string cause_in(const xmlXPathContext& context) {
  const int code = context.lastError.code - XML_XPATH_EXPRESSION_OK;
  if (code == XPATH_OP_LIMIT_EXCEEDED)
    return fmt::format("it takes over {} operations", most_operations);
  if (code == XPATH_RECURSION_LIMIT_EXCEEDED) return "it is too deep or too long";
  return code == XPATH_INVALID_TYPE ? "it has a value where nodes are needed" : "it is not valid";
}

void copy_into(Element holder, xmlNode* node, Extent& extent) {
  if (node->type == XML_DOCUMENT_NODE) node = xmlFirstElementChild(node);
  if (node->type == XML_ELEMENT_NODE) {
    check_extent({extent.bytes += Element(node).extent().bytes});
    holder.add_copy(Element(node));
  } else if (node->type == XML_ATTRIBUTE_NODE) {
    holder.set_attribute(std::string(view(node->name)), taken(xmlNodeGetContent(node)));
  } else {
    holder.add_text(view(node->content));
  }
}

}  // namespace

class Expression::Evaluation {
 public:
  Evaluation(const Expression& expression, Element at, Context& context) : scope_{context, at} {
    xmlXPathContext& own = thread_context();
    own.doc = at.node()->doc;
    own.node = at.node();
    own.contextSize = own.proximityPosition = 1;
    own.extra = &scope_;
    result.reset(xmlXPathCompiledEval(expression.compiled_.get(), &own));
    if (scope_.failure) std::rethrow_exception(scope_.failure);
    if (result && own.lastError.code == 0) return;
    throw Fault(
        fmt::format("the XPath '{}' fails: {}", config::excerpt(expression.text_), cause_in(own)));
  }

  /// The selected nodes that are in the tree in which the evaluation began.
  std::vector<xmlNode*> own_nodes() const {
    std::vector<xmlNode*> nodes = nodes_of(result);
    std::erase_if(nodes, [&](const xmlNode* node) {
      return node->type == XML_DOCUMENT_NODE || node->doc != scope_.at.node()->doc;
    });
    return nodes;
  }

 private:
  Scope scope_;

 public:
  Object result;  ///< Declared last, since it refers to the scope's trees until it is freed.
};

Expression::Expression(const std::string& text) : text_(text) {
  Rewritten rewritten = rewrite(text);
  xmlXPathContext& context = thread_context();
  compiled_.reset(xmlXPathCtxtCompile(&context, chars(rewritten.text.c_str())),
                  xmlXPathFreeCompExpr);
  if (!compiled_) throw ConfigError(cause_in(context));
  functions_ = std::move(rewritten.functions);
  names_ = std::move(rewritten.names);
}

bool Expression::holds(Element at, Context& context) const {
  return xmlXPathCastToBoolean(Evaluation(*this, at, context).result.get()) != 0;
}

std::string Expression::text(Element at, Context& context) const {
  return text_of(Evaluation(*this, at, context).result);
}

Value Expression::value(Element at, Context& context) const {
  const Evaluation evaluation(*this, at, context);
  if (evaluation.result->type != XPATH_NODESET)
    return {text_of(evaluation.result), {}, is_literal(evaluation.result)};
  Tree holder("nodes");
  Extent extent;
  for (xmlNode* node : nodes_of(evaluation.result)) copy_into(holder.root(), node, extent);
  return {{}, std::move(holder)};
}

std::vector<Element> Expression::elements(Element at, Context& context) const {
  std::vector<Element> found;
  for (xmlNode* node : Evaluation(*this, at, context).own_nodes()) {
    if (node->type == XML_ELEMENT_NODE) found.emplace_back(node);
  }
  return found;
}

void Expression::remove(Element at, Context& context) const {
  // The evaluation must end before its nodes do. They are in document order, so going backwards
  // removes each before its ancestors.
  const std::vector<xmlNode*> nodes = Evaluation(*this, at, context).own_nodes();
  for (xmlNode* node : nodes | std::views::reverse) {
    if (node->parent->type == XML_DOCUMENT_NODE) {
      Element(node).clear();
    } else {
      Element(node).remove();
    }
  }
}

}  // namespace covey::process::xml
