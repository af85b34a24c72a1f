#include "coordination/group.h"

#include <fmt/core.h>

#include "channel/coordination/gateway.h"
#include "channel/layers.h"
#include "config/values.h"
#include "log.h"
#include "stack/resolve.h"

namespace covey::tool {
namespace {

ChannelOptions as_visitor(ChannelOptions options) {
  const ResolvedStack stack = resolve_stack(options.stack, builtin_registry(), options.variables);
  options.observer = options.join_only = !coordination::is_voter(stack, options.name);
  options.log = stderr_log(LogLevel::warning);
  return options;
}

}  // namespace

std::vector<Option> GroupOptions::before(std::vector<Option> own) {
  own.insert(own.begin(),
             {{"--stack", &channel.stack, "A property string, XML or a file, with RAFT", true},
              {"--cluster", &channel.cluster, "The group to join"},
              {"--name", &channel.name, "This member's name; by default the host's and a number"},
              {"--timeout", &timeout, "How long to wait for the group, and for each answer"},
              {"-D", &channel.variables, "Set a ${name} of the stack"}});
  return own;
}

Duration parse_time_option(const std::string& option, const std::string& text) {
  try {
    config::require_unit(text);
    const Attribute row{.type = AttributeType::duration};
    return std::chrono::milliseconds(std::get<std::int64_t>(config::parse_value(row, text)));
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("{}: {}", option, error.what()));
  }
}

Visit::Visit(const GroupOptions& options)
    : timeout_(parse_time_option("--timeout", options.timeout)),
      channel_(reporting_here(as_visitor(options.channel))),
      coordination_(channel_, timeout_),
      closer_(std::async(std::launch::async, [this] {
        stop_.wait();
        if (closes_on_stop_) channel_.close();
      })) {}

Visit::~Visit() {
  stop_.request();
}

ChannelOptions Visit::reporting_here(ChannelOptions options) {
  options.on_error = [this](const ErrorReport& /*logged*/) { troubled_ = true; };
  return options;
}

void Visit::await_end() {
  while (!stop_.wait_for(std::chrono::milliseconds(100))) {
    if (troubled_) throw Error("stopped by the error above");
  }
}

int Visit::run(const std::function<int()>& work) {
  channel_.connect(timeout_);
  try {
    return work();
  } catch (const CoordinationError& error) {
    const bool closed = error.kind() == CoordinationError::Kind::closed;
    if (const auto failure = channel_.failure(); failure && closed) std::rethrow_exception(failure);
    throw;
  }
}

}  // namespace covey::tool
