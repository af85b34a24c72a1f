#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "covey/batch.h"
#include "simulated/lead_promises.h"

namespace covey::sim {

/// The promises of FLUSH. Each call returns the one that is broken, or an empty text.
///
/// - Members that pass from the same view into the same view have delivered the same multicasts in
///   the first, and with SEQUENCER in the same order.
/// - Among the members that install a view, its transitional set names exactly those that come from
///   the same view as its holder.
/// - A multicast is delivered in the view that it names, at every member the same, which is no
///   earlier than the view in which it was handed over.
/// - With SEQUENCER, a multicast follows all that its sender had delivered in that view.
/// - A unicast names its sender's view, and is not delivered in an earlier one.
/// - A member that has left without giving anything up has had all its multicasts delivered by
///   those who stayed with it.
///
/// A member that lacks its state at some time in a view is owed that view's multicasts only in or
/// after the state, which the comparison of states checks.
class SynchronyPromises {
 public:
  void expect_total_order() { ordered_ = true; }

  void on_send(MemberId sender, MemberId destination, std::uint64_t number);
  void on_state(MemberId member, bool current);
  /// The member has left, and says that all its messages were confirmed.
  void on_clean_leave(MemberId member);
  std::string on_delivery(const Member& receiver, const Batch& batch, std::uint64_t number);
  std::string on_view(const Member& member, const View& view);

 private:
  struct Process {
    std::string name;
    ViewId view;
    std::vector<Write> delivered;  ///< In `view`.
    bool lacks_state = false;
    bool lacked_state = false;  ///< At some time in `view`.
    std::uint64_t multicasts = 0;
    bool left_cleanly = false;
  };
  struct Arrival {
    MemberId member{};
    ViewId from;
    std::set<MemberId> transitional;
  };
  /// What a sender had seen when it handed a message over.
  struct Handover {
    ViewId view;
    std::optional<Write> last_delivered;
  };
  struct Passage {
    std::string name;
    std::vector<Write> delivered;
  };

  std::string check_transitional(const Process& process, const Arrival& arrival, const View& view);
  std::string check_passage(Process& process, const View& view);
  std::string check_leavers(const Process& process, const View& view);

  std::map<MemberId, Process> processes_;
  std::map<ViewId, std::vector<Arrival>> arrivals_;
  /// What the first member to pass from one view to another had delivered.
  std::map<std::pair<ViewId, ViewId>, Passage> passages_;
  /// By sender and destination, and then by the number of the message.
  std::map<std::pair<MemberId, MemberId>, std::map<std::uint64_t, Handover>> handed_over_;
  std::map<Write, ViewId> sent_in_;
  bool ordered_ = false;
};

}  // namespace covey::sim
