// Sub-processes, `spawn` and `join`. A child is stored in the same commit as its parent's next
// position, and its reply in the same commit as its own end, so a crash repeats neither.
#include <fmt/format.h>

#include <algorithm>

#include "config/text.h"
#include "process/parcel.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

constexpr int max_waiting_parents = 100;
constexpr std::size_t max_unjoined = 10'000;
constexpr const char* child_ids = "INVOKE_ID_LIST";

void remove_children(xml::Element parent, std::string_view name) {
  while (const xml::Element each = parent.child(name)) each.remove();
}

/// `PARM_LIST` is `a=1&b=2`.
void set_listed(const Call& call, xml::Element data) {
  for (const std::string& pair : config::split(call.text("PARM_LIST"), "&")) {
    const std::size_t equals = pair.find('=');
    if (equals == pair.npos) throw Fault("PARM_LIST is to be written as a=1&b=2");
    data.set(std::string(config::trim(pair.substr(0, equals))), pair.substr(equals + 1));
  }
}

/// What the `output` assigns beside the service's own parameters.
void take_assigned(const Call& call, xml::Element data) {
  const xml::Tree assigned("assigned");
  for (const xml::Element each : call.request.root().children()) {
    const std::string name(each.name());
    const bool is_own = name == "WFD_NAME" || name == "INVOKE_MODE" || name == "PARM_LIST" ||
                        name == "NOTIFY_PARENT_ON_ERROR" || name == "PASS_STATUS_REPORT";
    if (!is_own && (call.assign_of(name) != nullptr || !data.child(name)))
      assigned.root().add_copy(each);
  }
  xml::replace_children(data, assigned.root());
}

xml::Tree data_for_child(const Call& call) {
  xml::Tree data = call.data.copy();
  take_assigned(call, data.root());
  if (const xml::Element chosen = data.root().child("message_to_child")) {
    xml::Tree only("ProcessData");
    only.root().take_content(chosen);
    data = std::move(only);
  }
  remove_children(data.root(), child_ids);
  remove_children(data.root(), "message_to_parent");
  set_listed(call, data.root());
  return data;
}

/// Returns the key of the child's reply, if one is wanted.
std::string start_child(Call& call, const ProcessDefinition& process, xml::Tree data,
                        bool wants_reply, bool reply_on_fault) {
  const InstanceData& parent = call.data.instance;
  const store::Instance& row = parent.row();
  Parcel start{.content = std::move(data), .notes = parent.notes()};
  std::erase_if(start.notes, [](const auto& note) { return note.first.starts_with("iterator "); });
  if (wants_reply) start.depth = 1 + (parent.start() ? unpack(*parent.start()).depth : 0);
  if (start.depth > max_waiting_parents)
    throw Fault(fmt::format("sub-processes may be {} deep at most", max_waiting_parents));
  start.complete(parent);
  // The epoch tells this child from those of the instance's run before a restart.
  const store::Links links{
      .parent = row.id,
      .reply_key =
          wants_reply ? fmt::format("reply/{}/{}/{}", row.id, row.submitted, row.epoch) : "",
      .reply_on_fault = reply_on_fault};
  store::Submission& child = call.effects.child.emplace();
  child.instance = {.process = process.name,
                    .label = row.label,
                    .queue = process.queue,
                    .weight = process.weight,
                    .recovery = process.recovery,
                    .version = process.version,
                    .links = encode(links)};
  child.attachments = {{store::start_attachment, pack_start(start, child.document)}};
  return links.reply_key;
}

/// A child waits for room in its queue, as a submission does.
bool has_room_for(Call& call, const ProcessDefinition& child) {
  if (!call.task.full_queues.test(child.queue)) return true;
  call.postpone(fmt::format("queue {0} is full (QueueDepth.{0})", child.queue));
  return false;
}

/// Whether some `join` that this instance may come to would wait for the child.
bool may_be_joined(const Call& call, const std::string& child) {
  const auto may_inline = [](const StepDefinition& step) {
    return step.built_in != nullptr &&
           (step.built_in->run == sub_process || step.built_in->run == inline_sub_process);
  };
  if (call.task.process->flow->joins(child)) return true;
  return std::ranges::any_of(call.task.process->steps, may_inline) &&
         call.task.library->any_joins(child);
}

/// Notes the child's id, which the store has answered with.
void note_child(Call& call) {
  static const xml::Target list(child_ids);
  const xml::Element last = call.data.process_data().child(child_ids);
  if (!last || last.text() != call.waited.answer)
    call.data.assign(list, {call.waited.answer}, true);
  call.remark = "instance " + call.waited.answer;
}

Parcel childs_reply(const Call& call) {
  if (call.signal.value().empty()) throw Fault("the child process was terminated");
  Parcel reply = unpack(*call.signal);
  if (!reply.fault.empty()) throw Fault(reply.fault, "a fault of the child process");
  remove_children(reply.content.root(), child_ids);
  return reply;
}

/// The parent has gone on meanwhile, so the child's changes are merged as a branch's are.
void merge_childs_reply(Call& call) {
  Parcel reply = childs_reply(call);
  const xml::Tree changed("ProcessData");
  reply.deliver(call.data.instance, changed.root());
  const xml::Names conflicts = call.data.merge(reply.base.root(), changed.root(), reply.appended);
  if (!conflicts.empty())
    call.remark =
        fmt::format("a child's {} has replaced another change", fmt::join(conflicts, ", "));
  call.data.check_limits();
}

}  // namespace

void inline_sub_process(Call& call) {
  const ProcessDefinition& process = call.task.library->named(call.guarded("WFD_NAME"));
  if (!process.flow)
    throw Fault(fmt::format("{} is a list of steps, and cannot run inline", process.name));
  call.data.change_whole([&] {
    take_assigned(call, call.data.process_data());
    set_listed(call, call.data.process_data());
    call.data.check_limits();
  });
  call.inline_process = &process;
  call.remark = fmt::format("{}, version {}", process.name, process.number);
}

void sub_process(Call& call) {
  if (call.waited.stage > 0) {
    note_child(call);
    if (call.signal) childs_reply(call).deliver(call.data.instance, call.reply.root());
    return;
  }
  const std::string mode = call.choice("INVOKE_MODE", {"async", "sync", "inline", "embedded"});
  if (mode == "inline" || mode == "embedded") return inline_sub_process(call);
  const ProcessDefinition& process = call.task.library->named(call.guarded("WFD_NAME"));
  if (!has_room_for(call, process)) return;
  const std::string notify = config::lower(call.text("NOTIFY_PARENT_ON_ERROR"));
  // Where nothing would handle the fault, it is better mended in the child, which can be resumed.
  const bool on_fault = notify.empty() ? call.is_handled : notify != "none";
  const bool waits = mode == "sync";
  call.wait_for({.stage = 1,
                 .key = start_child(call, process, data_for_child(call), waits, waits && on_fault),
                 .asks = true,
                 .reason = "waits for its child " + process.name});
}

void spawn(Call& call) {
  if (call.waited.stage > 0) return note_child(call);
  const std::string& name = call.activity.partner();
  const ProcessDefinition& process = call.task.library->named(name);
  if (!has_room_for(call, process)) return;
  const bool is_joined = may_be_joined(call, name);
  std::vector<InstanceData::Child>& unjoined = call.data.instance.unjoined;
  if (is_joined && unjoined.size() >= max_unjoined)
    throw Fault(fmt::format("over {} children would wait for a join", max_unjoined));
  xml::Tree data = call.data.copy();
  remove_children(data.root(), child_ids);
  remove_children(data.root(), "message_to_parent");
  const std::string key = start_child(call, process, std::move(data), is_joined, false);
  if (is_joined) unjoined.push_back({name, key, call.data.path()});
  call.wait_for({.stage = 1, .asks = true});
}

// Children are taken in the order in which they were spawned, whichever ends first.
void join(Call& call) {
  if (call.signal) merge_childs_reply(call);
  const std::string& name = call.activity.partner();
  std::vector<InstanceData::Child>& unjoined = call.data.instance.unjoined;
  const auto next = std::ranges::find_if(unjoined, [&](const InstanceData::Child& each) {
    return each.branch == call.data.path() && (name.empty() || each.process == name);
  });
  if (next == unjoined.end()) return;
  call.wait = {
      .stage = 1, .key = next->reply_key, .reason = "waits for its child " + next->process};
  unjoined.erase(next);
}

}  // namespace covey::process::services
