#include "agents/programs.h"

#include <utility>

#include "runtime/command.h"

namespace covey::agents {

void Programs::advance() {
  if (unchecked_.empty() || !calls_.idle() || host_.now() < next_check_) return;
  next_check_ = host_.now() + std::chrono::seconds(1);
  calls_.execute(
      [programs = std::exchange(unchecked_, {})] {
        std::map<std::string, std::string> faults;
        for (const std::string& program : programs) {
          if (std::string fault = runtime::program_fault(program); !fault.empty())
            faults[program] = std::move(fault);
        }
        return faults;
      },
      [this](std::map<std::string, std::string> faults) {
        faults_ = std::move(faults);
        for (const auto& [program, fault] : faults_) check(program);
      },
      runtime::AtStop::abandon);
}

std::string Programs::fault(const std::string& program) const {
  const auto found = faults_.find(program);
  return found == faults_.end() ? "" : found->second;
}

}  // namespace covey::agents
