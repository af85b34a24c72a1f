#include "agents/workers/program_check.h"

#include "agents/workers/executor.h"
#include "runtime/command.h"

namespace covey::agents {

void ProgramCheck::advance() {
  const std::vector<std::string>& command = context_.settings.command;
  if (command.empty() || !due_ || !calls_.idle() || context_.now() < next_) return;
  next_ = context_.now() + std::chrono::seconds(1);
  calls_.execute([program = command.front()] { return runtime::program_fault(program); },
                 [this](const std::string& cause) {
                   due_ = !cause.empty();
                   context_.report(fault_, due_ ? cannot_run_jobs(context_.name(), cause) : "");
                 },
                 runtime::AtStop::abandon);
}

}  // namespace covey::agents
