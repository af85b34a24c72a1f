#include "stack/inspection.h"

namespace covey {

const char* release_version() {
  return COVEY_VERSION;
}

}  // namespace covey
