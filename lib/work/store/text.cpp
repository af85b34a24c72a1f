#include "store/text.h"

#include <utf8.h>

namespace covey::store {

bool is_text(std::string_view bytes) {
  return bytes.find('\0') == std::string_view::npos && utf8::is_valid(bytes);
}

}  // namespace covey::store
