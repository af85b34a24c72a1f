#pragma once

#include <set>
#include <string>
#include <string_view>

namespace covey::process::xml {

struct Rewritten {
  std::string text;
  // These are as in `Expression`.
  std::set<std::string> functions;
  std::set<std::string> names;
};

/// Turns Sterling's XPath into what libxml2 takes, with the functions of `functions.cpp`:
/// - `p:name` tests the whole name, since trees have no namespaces;
/// - `/ProcessData` finds the process data from inside a message too;
/// - a literal that may end up in a result is marked as the author's own text;
/// - a number that becomes a string is written out in full;
/// - the branch of an `if` that is not taken has no effects, and cannot fail.
///
/// Throws `ConfigError` for an unknown function, or a wrong number of arguments.
Rewritten rewrite(std::string_view expression);

}  // namespace covey::process::xml
