#pragma once

#include <functional>
#include <map>
#include <memory>

#include "covey/protocol.h"
#include "stack/stack_environment.h"

namespace covey::raft {

/// Carries RAFT's messages between members, through a UNICAST and a FRAG of its own. The stack's
/// own would make consensus wait whenever an application is slow to take its messages.
class Link {
 public:
  using Receiver = std::function<void(MemberId from, const Bytes& message)>;

  /// Call it from `Protocol::start`. `receiver` runs as the layer, and never inside another call.
  Link(StackEnvironment& layer, Receiver receiver);
  ~Link();

  /// In order and without loss, unless a view parts the two or the addressee is far behind.
  void send(MemberId to, Bytes message);
  /// It overtakes the others, and is not repeated if it is lost.
  void send_once(MemberId to, Bytes message);
  /// False while more has been sent to the member than its window takes.
  bool has_room(MemberId to) const { return !backlogs_.contains(to); }
  /// Returns false, and leaves the batch alone, unless it is RAFT's.
  bool take(Batch& batch);
  void install(const ViewChange& change);

 private:
  class Inner;

  StackEnvironment& layer_;
  const Receiver receiver_;
  std::unique_ptr<Inner> unicast_;
  std::unique_ptr<Inner> frag_;
  /// For each member whose window is full, how much has been sent to it since.
  std::map<MemberId, std::size_t> backlogs_;
};

}  // namespace covey::raft
