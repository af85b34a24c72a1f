#pragma once

#include <stdexcept>

#include "covey/export.h"

namespace covey {

/// Something failed at run time. The text names the cause.
class COVEY_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A stack, setting or argument is wrong, so trying again will not help. The text names it.
class COVEY_API ConfigError : public Error {
 public:
  using Error::Error;
};

}  // namespace covey
