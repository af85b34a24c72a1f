#pragma once

#include "protocols/relay/push_receiver.h"
#include "protocols/relay/push_sender.h"
#include "protocols/state/state_control.h"

namespace covey::relay {

/// RELAY2's part in the application's state. Multicasts between sites are numbered by their
/// senders, so a state's `Positions` say which of them it contains. They go to a joiner with its
/// state.
///
/// A push runs between its sender and one member of the far site, the receiver:
/// 1. The receiver keeps a copy of each multicast from now on, and reports its positions.
/// 2. The sender delivers at least as much, and a marker from each member of its own site. It then
///    takes a snapshot, and sends that with its own positions, the cut.
/// 3. The receiver replaces its state, and delivers again the copies that lie after the cut.
/// 4. The other members of its site fetch that state through STATE_TRANSFER.
///
/// Until step 3 a failure changes nothing. From then on, the far site needs the sender no more.
class StatePushes {
 public:
  explicit StatePushes(PushContext context) : context_(std::move(context)) {}

  /// Takes all that RELAY2 delivers, with its label if it has one. Passes up what is no part of a
  /// push.
  void deliver(Batch&& batch, const Label& label = Label::default_instance());
  /// Each returns true if the event goes no further.
  bool notify_up(const Event& event);
  bool notify_down(const Event& event);

  void install(std::shared_ptr<const View> view);
  /// Takes ACK, RESEND or GONE.
  void on_answer(const Label& answer);
  void on_gap(const std::string& site) { receiver_.on_gap(site); }
  void on_site_down(const std::string& site);
  void settle() { sender_.settle(); }
  void leave();

 private:
  void receive(const Peer& from, const PushHeader& header, const Bytes& body);
  void answer_call(const Peer& from, const PushHeader& call);
  void begin_serving(std::uint64_t transfer);
  void take_positions(std::uint64_t transfer);

  PushContext context_;
  PushSender sender_{context_};
  PushReceiver receiver_{context_};
  std::uint64_t served_transfer_ = 0;
  StateAnnex annex_;
  bool leaving_ = false;
};

}  // namespace covey::relay
