#pragma once

#include <string>
#include <string_view>

// These work on the bytes of a plug-in's shared library, and run none of its code. They throw an
// `Error` whose text starts with "it".
namespace covey::runtime {

/// Throws unless the library is whole, is for this kind of processor, and was built against the
/// same plug-in interface as this program.
void check_plugin_file(std::string_view library);

/// g++ marks inline variables, and the static variables of inline functions, as unique in the
/// process. A new build of a plug-in would therefore get the values of the build that it replaces.
/// This makes them weak symbols, as `-fno-gnu-unique` does. The library must have been checked.
void weaken_unique_symbols(std::string& library);

}  // namespace covey::runtime
