// What instances that are not related share through the store: messages and locks.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "config/text.h"
#include "process/parcel.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

constexpr double default_lock_ms = 24 * 3600 * 1000.0;
constexpr double longest_lock_ms = 366 * default_lock_ms;

/// `sender` is empty unless the receiver asks for that one.
std::string message_key(const std::string& receiver, const std::string& message,
                        const std::string& sender) {
  // The hash keeps the key short and unambiguous, whatever the names are.
  return fmt::format("{}{:016x}", store::message_prefix,
                     stable_hash(fmt::format("{:?}{:?}{:?}", receiver, message, sender)));
}

std::string storable(const Call& call, const std::string& name, const std::string& fallback) {
  std::string text = fallback.empty() ? call.required(name) : call.text(name, fallback);
  if (text.size() <= store::max_name_bytes) return text;
  throw Fault(fmt::format("{} is over {} bytes long", name, store::max_name_bytes));
}

/// The wait's stage is the action's number from 1, and its reason the lock's name.
void take_lock_answer(Call& call) {
  using Action = store::LockRequest::Action;
  const auto action = static_cast<Action>(call.waited.stage - 1);
  const std::string& answer = call.waited.answer;
  const std::string& name = call.waited.reason;
  if (action == Action::check) {
    call.reply.root().add("LOCK_EXIST", answer == store::lock_free ? "false" : "true");
  } else if (answer == store::lock_free) {
    if (action == Action::renew) throw Fault("Lock does not exist", name + " is not locked");
  } else if (answer != store::lock_done) {
    throw PassingFault("Lock exists", fmt::format("{} is locked by {}", name, answer));
  }
}

}  // namespace

void produce(Call& call) {
  call.require_one_store("messages between instances");
  const ProcessDefinition& receiver = call.task.library->named(call.activity.partner());
  const std::string& message = call.activity.output_message();
  if (!receiver.flow) throw Fault(receiver.name + " is a list of steps, and takes no messages");
  std::string sender;
  for (const std::string& own_name : {call.process.name, call.process.flow->title()}) {
    if (receiver.flow->consumes_from(message, own_name)) sender = own_name;
  }
  Parcel parcel{.content = std::move(call.request)};
  parcel.complete(call.data.instance);
  call.effects.signals.push_back({message_key(receiver.name, message, sender), pack(parcel)});
  call.remark = fmt::format("{} to {}", message, receiver.name);
}

void consume(Call& call) {
  call.takes_only_copy = call.signal.has_value();
  if (call.signal) return unpack(*call.signal).deliver(call.data.instance, call.reply.root());
  call.require_one_store("messages between instances");
  const std::string& message = call.activity.input_message();
  call.wait_for({.stage = 1,
                 .key = message_key(call.process.name, message, call.activity.partner()),
                 .reason = "waits for the message " + message});
}

void lock(Call& call) {
  if (call.waited.stage > 0) return take_lock_answer(call);
  call.require_one_store("locks");
  // These are in the order of `LockRequest::Action`.
  const std::vector<std::string> actions{"lock", "unlock", "touch", "check"};
  const auto action = static_cast<int>(std::ranges::find(actions, call.choice("ACTION", actions)) -
                                       actions.begin());
  call.effects.lock = {
      static_cast<store::LockRequest::Action>(action), storable(call, "LOCK_KEY", ""),
      storable(call, "USER", "default"),
      std::llround(call.number("DURATION", 1, longest_lock_ms).value_or(default_lock_ms)),
      call.data.now()};
  call.wait_for(
      {.stage = action + 1, .asks = true, .reason = config::excerpt(call.effects.lock->name)});
}

}  // namespace covey::process::services
