#include "process/task_result.h"

#include <algorithm>

#include "process/parcel.h"
#include "process/step_run.h"

namespace covey::process {
namespace {

/// An instance that waits no longer than this stays in its node's memory.
constexpr store::WallTime shortest_sleep_ms = 1000;
constexpr store::WallTime longest_retry_in_memory_ms = 15 * 60'000;
/// An instance that loops keeps no more inputs after this many changes.
constexpr std::int64_t last_epoch_with_input = 2000;

/// What the branches that have not ended are waiting for.
struct Waits {
  void add(const Position& position) {
    for (const Position& branch : position.branches) add(branch);
    if (position.ended || !position.branches.empty()) return;
    const Wait& wait = position.wait;
    all = all && wait.holds();
    if (wait.until != 0) until = std::min(until, wait.until);
    if (!wait.key.empty()) keys.push_back(wait.key);
  }

  bool all = true;
  store::WallTime until = store::never;
  std::vector<std::string> keys;
};

void set_waits(store::Instance& row, const Task& task, TaskResult& result,
               const InstanceData* data) {
  Position& position = result.position;
  // The row alone has the time of a retry, so that an operator's `resume` need not wait for it.
  if (position.branches.empty() && position.failures > 0 && position.wait.stage == 0) {
    row.not_before = std::exchange(position.wait.until, 0);
    if (row.not_before > result.now + longest_retry_in_memory_ms)
      row.state = store::State::sleeping;
    return;
  }
  if (data == nullptr && !position.wait.holds()) return;
  Waits waits;
  waits.add(position);
  const auto has_come = [&](const std::string& key) {
    return data != nullptr ? data->has_signal(key) : attached_signal(task, key).has_value();
  };
  if (std::erase_if(waits.keys, has_come) > 0) waits.all = false;
  result.effects.awaits = std::move(waits.keys);
  if (!waits.all) return;
  row.not_before = waits.until;
  if (!result.effects.awaits.empty() || waits.until > result.now + shortest_sleep_ms)
    row.state = store::State::sleeping;
}

/// Tells a parent that waits how this instance has ended.
void reply(store::Instance& row, const Interpreter& interpreter, InstanceData* data,
           TaskResult& result) {
  const store::Links links = store::links_of(row);
  if (links.reply_key.empty() || (interpreter.halt() && !links.reply_on_fault)) return;
  Parcel parcel;
  if (interpreter.halt()) {
    // The parent decides what follows, so nobody is to resume this one.
    row.state = store::State::terminated;
    parcel.fault = interpreter.halt()->code;
  } else {
    parcel = data != nullptr
                 ? reply_of(*data)
                 : parcel_of(first_document_id(row.id), {row.label, "", result.document});
  }
  result.effects.signals.push_back({links.reply_key, pack(parcel), links.parent});
}

void save_documents(store::Change& change, const Task& task, InstanceData* data,
                    TaskResult& result) {
  if (data != nullptr) {
    InstanceData::Saved saved = data->save();
    change.document = std::move(saved.document);
    result.effects.attachments = std::move(saved.attachments);
    return;
  }
  if (!same_bytes(result.document, task.document)) change.document = std::move(result.document);
  if (!result.took_signal) return;
  std::vector<store::NewAttachment>& left = result.effects.attachments.emplace();
  const std::vector<store::Attachment> had = store::links_of(*task.row).attachments;
  for (std::size_t i = 0; i < had.size(); ++i) {
    if (had[i].name == store::start_attachment)
      left.push_back({had[i].name, task.attachments[i], true});
  }
}

bool has_any(const store::Effects& effects) {
  return effects.attachments || !effects.awaits.empty() || !effects.signals.empty() ||
         effects.child || effects.lock || effects.attributes;
}

}  // namespace

store::Change change_for(Task& task, Interpreter& interpreter, InstanceData* data,
                         TaskResult&& result) {
  store::Change change{*task.row, std::nullopt, std::move(result.events)};
  store::Instance& row = change.instance;
  row.state = store::State::waiting;
  row.not_before = 0;
  row.error = interpreter.error();
  --row.attempts;
  // With `restart` recovery the earlier steps run again after a crash. Their success must not
  // reset the count, or a later step could crash nodes for ever.
  if (interpreter.halt() || (task.steps_done > 0 && row.recovery != store::Recovery::restart))
    row.attempts = 0;

  Position& position = result.position;
  if (interpreter.halt() || interpreter.ended()) {
    row.state = interpreter.halt() ? store::State::halted : store::State::completed;
    position = interpreter.halt() ? std::move(position) : Position{position.step};
    if (!row.links.empty()) reply(row, interpreter, data, result);
  } else {
    set_waits(row, task, result, data);
  }
  if (row.state == store::State::waiting && row.not_before == 0 && !result.yields) {
    const Position& leading = leading_branch(position);
    const ProcessDefinition& process =
        leading.within == 0 ? *task.process : *task.library->version(leading.within);
    if (process.stays(leading.step)) task.next = &process.steps[leading.step];
  }
  row.position = encode(position);
  save_documents(change, task, data, result);
  if (result.attributes != row.attributes) result.effects.attributes = std::move(result.attributes);
  change.keeps_input = row.document_bytes <= task.process->kept_input_bytes &&
                       task.process->kept_input_bytes > 0 && row.epoch <= last_epoch_with_input;
  if (has_any(result.effects))
    change.effects = std::make_shared<const store::Effects>(std::move(result.effects));
  return change;
}

store::Change halt_unchanged(const store::Instance& running, const std::string& node,
                             const std::string& cause) {
  store::Change change{running};
  change.instance.state = store::State::halted;
  change.instance.attempts = 0;
  change.instance.error = "the instance cannot go on: " + cause;
  change.events.push_back({.node = node, .outcome = "failed", .detail = change.instance.error});
  return change;
}

}  // namespace covey::process
