#pragma once

#include <string>
#include <utility>

#include "covey/error.h"

namespace covey::process {

/// An activity has failed. `what()` is the code that `onFault` matches: Sterling's advanced status.
class Fault : public Error {
 public:
  explicit Fault(const std::string& code, std::string more = {})
      : Error(code), report(std::move(more)) {}

  std::string report;  ///< For the history, and for `Status_Rpt`.
};

/// A fault that another attempt may not meet, so that the step's `retries` apply.
class PassingFault : public Fault {
 public:
  using Fault::Fault;
};

}  // namespace covey::process
