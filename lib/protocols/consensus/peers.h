#pragma once

#include <vector>

#include "consensus/link.h"
#include "consensus/types.h"
#include "raft/messages.pb.h"
#include "stack/indexed_view.h"

namespace covey::raft {

/// A member that keeps a log. It is a voter if the list of voters has that log.
struct Replica {
  MemberId member{};
  std::string name;
  LogId log = 0;
  std::string machine;  ///< The name of its application's state machine, if it has one.
};

/// The replicas in this member's view, and the way to send to any member. Views only say where to
/// send: no decision of the voters depends on them.
class Peers {
 public:
  using Receiver = std::function<void(MemberId from, wire::Message& message)>;

  /// `receiver` runs as the layer, and never inside another call.
  Peers(StackEnvironment& layer, Receiver receiver);

  /// Tells the others, through the view, that this member is such a replica.
  void advertise(const Replica& self);
  void install(const ViewChange& change);
  bool take(Batch& batch) { return link_.take(batch); }

  bool contains(MemberId member) const { return view_ && view_->contains(member); }
  /// Whether a member has that name, and keeps no log.
  bool has_client_named(const std::string& name) const;
  /// A restarted member may be in the view beside its earlier self. Both are listed.
  const std::vector<Replica>& replicas() const { return replicas_; }
  /// These two return null if there is none, and the youngest if there are several.
  const Replica* find(MemberId member) const;
  const Replica* find_log(LogId log) const;

  /// As in `Link`. The addressee may be this member.
  void send(MemberId to, wire::Message message);
  void send_once(MemberId to, wire::Message message);
  bool has_room(MemberId to) const { return link_.has_room(to); }
  /// Nothing is sent from now on.
  void silence() { silent_ = true; }
  /// Nothing is sent while this is set, as if the network lost it.
  void set_muted(bool muted) { muted_ = muted; }

 private:
  void loop_back(wire::Message&& message);
  void receive(MemberId from, const Bytes& bytes);

  StackEnvironment& layer_;
  const Receiver receiver_;
  Link link_;
  bool silent_ = false;
  bool muted_ = false;
  std::shared_ptr<const IndexedView> view_;
  std::vector<Replica> replicas_;  ///< The youngest first.
};

}  // namespace covey::raft
