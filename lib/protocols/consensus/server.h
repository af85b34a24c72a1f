#pragma once

#include <set>

#include "consensus/applier.h"
#include "consensus/founding.h"

namespace covey::raft {

/// All that a member which keeps a log does: it joins the parts of a replica together, sends each
/// message to its part, and takes the clients' requests while it leads.
class Server {
 public:
  Server(Context context, std::shared_ptr<State> state);

  const Node& node() const { return node_; }
  void receive(MemberId from, wire::Message& message);
  void view_changed();

 private:
  Context with_wake_up(Context context);
  void tick();
  void advance();
  void receive_from_replica(const Replica& from, wire::Message& message);
  void start_once_founded();

  void take_requests(MemberId client, wire::Message& message);
  std::optional<wire::Outcome> take_request(MemberId client, wire::Request& request,
                                            Replicator& leader);
  std::string fault_in_machines() const;

  /// Why this replica takes no requests. Empty if it does.
  std::string reason_not_to_serve() const;
  wire::Message standing(ClusterId founding = 0) const;
  void announce();
  void hear_standing(const Replica& from, const wire::Message& message);
  void check_absent_voters();
  void check_own_place(const wire::Voters& voters);
  /// Each text is reported once.
  void report(const std::string& text);

  const Context context_;
  const std::string machine_;
  Storage& storage_ = context_.storage;
  Node node_{context_};
  Applier applier_;
  Founding founding_{context_};
  bool has_voters_ = !storage_.log().voters().list().empty();
  Term announced_term_ = 0;
  TimePoint next_announcement_;
  /// The leader of another cluster in this view, and until when it counts.
  std::string rival_;
  TimePoint rival_until_;
  std::set<std::string> reported_;
  Timer tick_timer_{context_.environment, [this] { tick(); }};
  Timer advance_timer_{context_.environment, [this] { advance(); }};
};

}  // namespace covey::raft
