#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "covey/protocol.h"
#include "stack/stack_environment.h"

namespace covey {

/// A built-in layer that exchanges control messages with itself at other members.
class ControlProtocol : public Protocol {
 public:
  using Protocol::Protocol;

 protected:
  StackEnvironment& stack() const { return StackEnvironment::of(env()); }
  MemberId self_id() const { return env().self().id; }

  /// A batch that is only this layer's header: sent once, outside the send windows.
  /// `endpoint` is needed for an addressee that is not in the view.
  Batch control(MemberId to, std::string_view header, const Endpoint& endpoint = {}) const {
    Batch batch{.destination = to, .unreliable = true, .no_loopback = true, .endpoint = endpoint};
    push_header(batch, header);
    return batch;
  }

  template <typename Message>
  void send_control(MemberId to, const Message& message, const Endpoint& endpoint = {}) const {
    env().pass_down(control(to, message.SerializeAsString(), endpoint));
  }

  /// Returns false, and counts a malformed frame, if the bytes do not parse.
  template <typename Message>
  bool parse(std::string_view bytes, Message& message) const {
    if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return true;
    count_malformed();
    return false;
  }

  void count_malformed() const { ++env().counter("malformed_frames"); }
};

/// How long a layer waits for a leaver's messages to arrive: until the application's deadline, or
/// for the layer's `leave_timeout` if there is none or if the stack wrote a longer one.
inline Duration time_to_drain(const Leave& leave, const Attributes& attributes, TimePoint now) {
  const Duration own = attributes.duration("leave_timeout");
  if (!leave.deadline) return own;
  return std::max(*leave.deadline - now, attributes.written("leave_timeout") ? own : Duration{});
}

/// Member ids travel as plain integers.
constexpr std::uint64_t on_wire(MemberId member) {
  return static_cast<std::uint64_t>(member);
}

}  // namespace covey
