#pragma once

#include <libxml/xmlmemory.h>
#include <libxml/xmlstring.h>

#include <new>
#include <string>
#include <string_view>

// Conversions to and from libxml2's strings, for the files of this folder.
namespace covey::process::xml {

inline const xmlChar* chars(const char* text) {
  return reinterpret_cast<const xmlChar*>(text);
}

inline std::string_view view(const xmlChar* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

/// Copies a string that libxml2 has allocated, and frees it.
inline std::string taken(xmlChar* text) {
  std::string copy(view(text));
  xmlFree(text);
  return copy;
}

template <typename T>
T* allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

}  // namespace covey::process::xml
