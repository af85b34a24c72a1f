#pragma once

#include "covey/error.h"

namespace covey::store {

/// The database is down, locked, full or too slow. A write may or may not have happened; the same
/// call may be repeated, and reconnects by itself.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// The store has lost commits that it had acknowledged, as when a backup is restored. What the
/// caller remembers of it no longer holds, so the caller must stop.
class Restored : public Unreachable {
 public:
  using Unreachable::Unreachable;
};

/// The database refuses something in this transaction's data, as a constraint may, and would do so
/// again. Nothing was written, and other transactions may succeed.
class Rejected : public Error {
 public:
  using Error::Error;
};

/// The lease that a write depended on has changed hands. Nothing was written.
class Fenced : public Error {
 public:
  using Error::Error;
};

}  // namespace covey::store
