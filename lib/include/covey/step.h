#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "covey/bytes.h"
#include "covey/clock.h"
#include "covey/error.h"

namespace covey {

/// Names a process instance throughout its cluster. Positive, and below 2^53.
using InstanceId = std::int64_t;

/// Shown to people and used for purging, never for ownership.
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

/// An instance's attributes, or a BPML operation's parameters or results, by name.
using StepValues = std::map<std::string, std::string, std::less<>>;

/// A step throws this for a failure that another attempt would only repeat, so that none is made.
/// In BPML, the text of any exception is the code that `onFault` matches.
class COVEY_API PermanentFailure : public Error {
 public:
  using Error::Error;
};

/// What one run of a step works on. Valid only during the call, though `document` may be copied.
struct StepContext {
  InstanceId instance = 0;
  std::string_view node;
  std::string_view process;
  std::string_view step;
  int attempt = 1;         ///< Rises with each retry, and after a node died during the step.
  std::string_view error;  ///< For an on-fault step, what went wrong.
  Bytes document;
  TimePoint deadline = TimePoint::max();
  const std::atomic<bool>* stop = nullptr;
  WallTime submitted{};
  int position = 0;  ///< The step's place in its process, from 0. One name may have several.
  /// In BPML, this differs for each turn of a loop, and is the same for a retry. Otherwise zero.
  std::uint64_t visit = 0;
  /// In BPML, the operation's message, and the reply that the step may fill. Otherwise null.
  const StepValues* parameters = nullptr;
  StepValues* results = nullptr;
  std::string_view label;
  std::string_view order_key;
  /// The instance's attributes, by which it can be found. The step may change them, and the changes
  /// are saved if it succeeds. An empty value removes one.
  StepValues* attributes = nullptr;

  /// The step has timed out, its instance was terminated, or its node is stopping at once. Its
  /// result will be thrown away, so a long step should ask now and then, and return.
  bool cancelled() const { return (stop != nullptr && stop->load()) || Clock::now() >= deadline; }
};

/// A step written in C++. Returns the next document, or throws to fail the step. It is called
/// from several worker threads at once.
using Service = std::function<Bytes(const StepContext&)>;

}  // namespace covey
