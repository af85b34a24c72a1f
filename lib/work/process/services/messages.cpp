// What instances that are not related share through the store: messages and locks.
#include <fmt/core.h>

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
  return fmt::format("message/{:016x}",
                     stable_hash(fmt::format("{:?}{:?}{:?}", receiver, message, sender)));
}

std::string storable(const Call& call, const std::string& name, const std::string& fallback) {
  std::string text = fallback.empty() ? call.required(name) : call.text(name, fallback);
  if (text.size() <= store::max_name_bytes) return text;
  throw Fault(fmt::format("{} is over {} bytes long", name, store::max_name_bytes));
}

void take_lock_answer(Call& call, const std::string& action) {
  const std::string& answer = call.waited.answer;
  const std::string name = config::excerpt(call.text("LOCK_KEY"));
  if (action == "check") {
    call.reply.root().add("LOCK_EXIST", answer == store::lock_free ? "false" : "true");
  } else if (answer == store::lock_free) {
    if (action == "touch")
      throw Fault("Lock does not exist", fmt::format("{} is not locked", name));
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
  if (call.signal) return unpack(*call.signal).deliver(call.data.instance, call.reply.root());
  call.require_one_store("messages between instances");
  const std::string& message = call.activity.input_message();
  call.wait_for({.stage = 1,
                 .key = message_key(call.process.name, message, call.activity.partner()),
                 .reason = "waits for the message " + message});
}

void lock(Call& call) {
  using enum store::LockRequest::Action;
  const std::string action = call.choice("ACTION", {"lock", "unlock", "touch", "check"});
  if (call.waited.stage > 0) return take_lock_answer(call, action);
  call.require_one_store("locks");
  call.effects.lock = {
      action == "lock"     ? take
      : action == "unlock" ? store::LockRequest::Action::release
      : action == "touch"  ? renew
                           : check,
      storable(call, "LOCK_KEY", ""), storable(call, "USER", "default"),
      std::llround(call.number("DURATION", 1, longest_lock_ms).value_or(default_lock_ms)),
      call.data.now()};
  call.wait_for({.stage = 1, .asks = true});
}

}  // namespace covey::process::services
