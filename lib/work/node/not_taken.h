#pragma once

#include "covey/node.h"

namespace covey::node {

/// A submission's patience ended before any of it was sent to the store, so it is safe to repeat.
class NotTaken : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

}  // namespace covey::node
