#include "scheduler/policy_faults.h"

#include <exception>

namespace covey::scheduler {
namespace {

constexpr Duration policy_fault_memory = std::chrono::minutes(1);
constexpr std::size_t policy_fault_bytes = 1024;

}  // namespace

void PolicyFaults::report(const std::string& what) {
  ++count_;
  latest_ = "the scheduling policy " + what.substr(0, policy_fault_bytes);
  shown_until_ = host_.now() + policy_fault_memory;
  if (host_.now() < next_log_) return;
  next_log_ = shown_until_;
  host_.log(LogLevel::error, latest_);
}

void PolicyFaults::report_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    report(std::string("threw: ") + error.what());
  } catch (...) {
    report("threw something other than a std::exception");
  }
}

}  // namespace covey::scheduler
