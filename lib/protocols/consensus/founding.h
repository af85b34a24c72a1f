#pragma once

#include <map>

#include "consensus/context.h"

namespace covey::raft {

/// The first start. An empty log may be new or may have been lost, and only the other replicas can
/// tell which. So a cluster is founded only when every voter has said that its log is empty; a
/// majority could be one that has lost its disks.
class Founding {
 public:
  explicit Founding(const Context& context) : context_(context) {}

  /// Asks the other replicas, and founds the cluster if their answers allow it.
  void proceed();
  void hear(MemberId from, const wire::Message& message);
  /// What stands in the way. Empty if nothing does.
  std::string obstacle() const;

 private:
  struct Answer {
    ClusterId cluster = 0;
    ClusterId founding = 0;
    std::string members;
  };

  /// The named replicas in the view. The log is zero for a name that has none, or several.
  wire::Voters proposal() const;
  std::string obstacle_from(const Replica& replica, ClusterId proposed) const;
  void found_if_agreed();

  const Context& context_;
  std::map<MemberId, Answer> answers_;
};

}  // namespace covey::raft
