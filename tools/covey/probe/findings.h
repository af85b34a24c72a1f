#pragma once

#include "probe/prober.h"

namespace covey::tool::probe {

struct Finding {
  bool problem = false;  ///< Otherwise it is a difference that a group can live with.
  std::string text;
};

/// Who disagrees, who is silent, and who holds the others up.
std::vector<Finding> judge(const Census& census);
/// Its name, or its id if that is all that is known.
std::string name_of(const Census& census, MemberId member);

}  // namespace covey::tool::probe
