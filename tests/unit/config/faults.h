#pragma once

#include <doctest/doctest.h>

#include <string>

#include "covey/error.h"

/// Checks that the expression throws a `ConfigError` whose text holds `part`.
#define CHECK_REFUSED(expression, part) \
  CHECK_THROWS_WITH_AS(expression, doctest::Contains(part), covey::ConfigError)
