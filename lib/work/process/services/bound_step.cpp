// A participant that the settings bind to a command, a handler or a C++ service.
#include <fmt/core.h>

#include "process/services/call.h"

namespace covey::process {
namespace {

// A command gets its parameters as variables, which the system limits.
constexpr std::size_t longest_for_command = std::size_t{100} << 10;
constexpr std::size_t most_carried_to_command = std::size_t{256} << 10;

StepValues parameters_of(const Call& call) {
  StepValues values(call.step.parameters.begin(), call.step.parameters.end());
  const bool is_command = !call.step.program.empty();
  std::size_t carried = 0;
  for (const xml::Element each : call.request.root().children()) {
    const std::string name(each.name());
    if (call.step.parameters.contains(name) && !call.is_assigned(name)) continue;
    const bool is_named = call.assign_of(name) != nullptr;
    if ((each.has_children() && !is_named) || name == xml::primary_document) continue;
    std::string value = each.has_children() ? each.written() : parameter_in(each);
    if (is_command && is_named && value.size() > longest_for_command)
      throw Fault(fmt::format("the parameter {} is over {} KiB", name, longest_for_command >> 10));
    if (!is_named) carried += name.size() + value.size() + 32;
    if (is_command && !is_named &&
        (value.size() > longest_for_command || carried > most_carried_to_command)) {
      carried -= name.size() + value.size() + 32;
      continue;
    }
    values[name] = std::move(value);
  }
  return values;
}

}  // namespace

void call_bound_step(Call& call) {
  if (!call.step.service) throw Fault(fmt::format("{} is bound to nothing", call.step.name));
  const std::string id = call.primary_id();
  Document document = id.empty() ? Document() : call.primary();
  const StepValues parameters = parameters_of(call);
  StepValues results;
  StepContext context = call.context;
  context.document = document.content;
  context.parameters = &parameters;
  context.results = &results;

  const bool gives_signal = call.signal && !call.signal->empty() && !call.step.keeps_document;
  const Bytes output = gives_signal ? *call.signal : call.step.service(context);
  call.status_report = "";
  for (const auto& [name, value] : results) call.reply.root().add(name, value);
  const bool unchanged = same_bytes(output, document.content);
  if (unchanged && id.empty()) return;
  document.content = output;
  if (!unchanged) call.next_primary = call.data.add(std::move(document));
  call.reply.root()
      .add(xml::primary_document)
      .set_attribute(xml::document_attribute, unchanged ? id : call.next_primary);
}

}  // namespace covey::process
