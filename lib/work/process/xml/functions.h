#pragma once

#include <libxml/xpath.h>

#include <exception>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "process/xml/xpath.h"

// The functions that an expression may call.
namespace covey::process::xml {

struct FreeObject {
  void operator()(xmlXPathObject* object) const { xmlXPathFreeObject(object); }
};
using Object = std::unique_ptr<xmlXPathObject, FreeObject>;

/// What the functions of one evaluation share. The XPath context's `extra` points to it.
struct Scope {
  Context& context;
  Element at;
  std::vector<Tree> trees;  ///< Those that functions have made. The result may refer to them.
  std::map<std::string, Element> loaded;  ///< By id, since a predicate asks for each node again.
  std::vector<bool> taken;  ///< For each open `if`, whether the branch being evaluated counts.
  std::exception_ptr failure;
};

struct Arguments;

struct Function {
  std::string_view name;
  std::size_t least = 0;
  std::size_t most = 0;
  /// Null for one of libxml2's own. The others are registered as `covey-NAME`.
  Object (*run)(Arguments&) = nullptr;
  std::size_t texts = 0;  ///< For one of libxml2's: so many of its first arguments are strings.
};

const Function* find_function(std::string_view name);
std::string unknown_function(const std::string& name);
/// Throws `ConfigError` unless the function takes so many.
void check_arguments(const Function& function, std::size_t count);
void register_functions(xmlXPathContext& context);

/// Whether the value is a literal of the expression, passed on unchanged.
bool is_literal(const Object& object);
/// As XPath's `string`, which libxml2 does not follow for large numbers.
std::string text_of(const Object& object);
std::vector<xmlNode*> nodes_of(const Object& object);

}  // namespace covey::process::xml
