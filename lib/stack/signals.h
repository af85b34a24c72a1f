#pragma once

#include <memory>
#include <utility>
#include <variant>

#include "covey/batch.h"
#include "stack/signals/application.h"
#include "stack/signals/forks.h"
#include "stack/signals/membership.h"
#include "stack/signals/order.h"
#include "stack/signals/sites.h"
#include "stack/signals/transport.h"

namespace covey {

/// Everything that the built-in layers and the channel signal to each other. The public headers
/// only declare this type, so a new signal changes nothing for an application's own layers.
struct BuiltinSignal {
  std::variant<Introduce, Drain, Drained, DrainExpired, Searching, Mismatch, Find, Found, MergeInto,
               OtherView, Failed, PortClosed, Blocking, Alive, Witnesses, OrderDiverged, Fatal,
               Undelivered, LeaderChange, DeclareMissingDead, KeepState, StateWanted, StateGiven,
               StateUnwanted, StateReceived, StateTaken, StateCurrent, CoveredByState,
               SummaryWanted, StateSummary, ChoiceWanted, StateChosen, SitesChanged, SiteLoss,
               CheckRemoteMember, RemoteMemberGone, Profile, ForkBatch, ForkFlow, ForkPause,
               ForkClosed>
      value;
};

/// Wraps one of the types that `BuiltinSignal` lists, so that it can be passed up or down a stack.
template <typename T>
Signal builtin_signal(T value) {
  return {.builtin = std::make_shared<const BuiltinSignal>(BuiltinSignal{std::move(value)})};
}

/// Returns the built-in signal of type `T` that the event carries, or null if it carries none.
template <typename T>
const T* builtin_if(const Event& event) {
  const auto* signal = std::get_if<Signal>(&event);
  return signal != nullptr && signal->builtin ? std::get_if<T>(&signal->builtin->value) : nullptr;
}

}  // namespace covey
