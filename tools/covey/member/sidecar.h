#pragma once

#include <memory>

#include "covey/channel.h"
#include "member/events.h"
#include "stop_signal.h"

namespace covey::tool {

/// Carries out the JSON commands of `covey member --commands`, in their order. It must outlive the
/// channel.
class Sidecar {
 public:
  Sidecar(EventLines& lines, StopSignal& stop, bool keeps_state);
  ~Sidecar();

  /// Sets the callbacks for the events that only a sidecar has.
  void configure(ChannelOptions& options);
  /// These two each need a thread, from `connect` on. Reading goes on while a send waits, because
  /// that send may be waiting for a state which a later line gives.
  void read();
  void carry_out(Channel& channel);
  /// Ends whatever waits here. Thread-safe.
  void close();

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace covey::tool
