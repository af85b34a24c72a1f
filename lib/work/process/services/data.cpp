// The services that work on process data alone.
#include <algorithm>

#include "config/text.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

/// Builds the reply as the `output` says. Each assign is made in a copy of the process data too,
/// for the later ones to see.
void assign_into_reply(Call& call) {
  const Flow& flow = *call.process.flow;
  const xml::Element reply = call.reply.root();
  const xml::Tree scratch = call.data.copy();
  if (std::ranges::any_of(call.activity.output(), copies_everything)) {
    for (const xml::Element each : scratch.root().children()) reply.add_copy(each);
  }
  std::size_t added = 0;
  for (const Assign& each : call.activity.output()) {
    if (copies_everything(each)) continue;
    xml::Value value = value_of(flow, each, scratch.root(), call.data);
    xml::Value twin{value.text, value.nodes ? std::optional(value.nodes->copy()) : std::nullopt};
    const xml::Target& to = flow.target(each.to());
    to.assign(scratch.root(), std::move(twin), each.append(), call.data);
    added += to.assign(reply, std::move(value), each.append(), call.data);
    xml::check_extent({added / 2});
  }
}

}  // namespace

void assign(Call& call) {
  if (!takes_everything(call.activity)) return assign_into_reply(call);
  // The reply would be copied back whole, so the assigns can act on the process data itself.
  call.data.change_whole([&] {
    for (const Assign& each : call.activity.output()) {
      if (!copies_everything(each)) apply(*call.process.flow, each, call.data);
    }
  });
}

void release(Call& call) {
  // Appended targets all count, as one union.
  if (const Assign* const last = call.assign_of("TARGET"); last != nullptr && last->append()) {
    std::vector<std::string> paths;
    for (const xml::Element each : call.request.root().children()) {
      if (each.name() == "TARGET") paths.push_back(each.text());
    }
    const auto own = std::ranges::count(call.activity.output(), "TARGET", &Assign::to);
    paths.erase(paths.begin(), paths.end() - std::min(own, std::ssize(paths)));
    call.request.root().set("TARGET", config::join(paths, " | "));
  }
  call.path("TARGET").remove(call.data.process_data(), call.data);
}

void raise_fault(Call& call) {
  throw Fault(call.text("exceptionCode", "si:general"), call.text("statusReport"));
}

void process_info(Call& call) {
  const store::Instance& row = *call.task.row;
  const std::string id = std::to_string(row.id);
  if (call.assign_of("WORKFLOW_ID") != nullptr && call.text("WORKFLOW_ID", id) != id)
    throw Fault("only the running instance can be described, and WORKFLOW_ID names another");
  const ProcessDefinition& own = *call.task.process;
  const xml::Element info = call.reply.root().add("BPDATA");
  info.add("WORKFLOW_ID", id);
  info.add("WFD_ID", std::to_string(own.version));
  info.add("WFD_VERSION", std::to_string(own.number));
  info.add("WFD_NAME", own.name);
  info.add("WFD_STATE", "ACTIVE");
  info.add("WFD_PRIORITY", std::to_string(row.queue));
  if (const store::InstanceId parent = call.data.instance.links().parent)
    info.add("PARENT_WORKFLOW_ID", std::to_string(parent));
  if (call.process.version == own.version) return;
  info.add("INLINE_WFD_NAME", call.process.name);
  info.add("INLINE_WFD_VERSION", std::to_string(call.process.number));
}

void set_attribute(Call& call) {
  std::string name = call.required("NAME");
  // Sterling's names often have blanks, which an attribute's cannot.
  std::ranges::replace(name, ' ', '_');
  (*call.context.attributes)[name] = call.text("VALUE");
}

void refresh_cache(Call& call) {
  call.remark = "properties and stylesheets are read again whenever their files change";
}

}  // namespace covey::process::services
