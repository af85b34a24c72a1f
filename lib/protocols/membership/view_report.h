#pragma once

#include <string>

#include "covey/view.h"

namespace covey {

/// One line for the log: the view, who came, and who went and why.
std::string describe_view(const View& view);

}  // namespace covey
