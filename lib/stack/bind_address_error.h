#pragma once

#include "covey/error.h"

namespace covey {

/// A stack cannot start with its `bind_addr` or `bind_interface`: this host has no such address, or
/// the other members could not reach it.
class BindAddressError : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

}  // namespace covey
