#include "covey/view.h"

#include <algorithm>

#include "base/roles.h"

namespace covey {

std::string_view to_string(LeaveReason reason) {
  switch (reason) {
    case LeaveReason::left:
      return "left";
    case LeaveReason::crashed:
      return "crashed";
    case LeaveReason::unreachable:
      return "unreachable";
    case LeaveReason::separated:
      break;
  }
  return "separated";
}

bool Member::observer() const {
  const auto role = advertised.find(role_key);
  return role != advertised.end() && role->second == observer_role;
}

bool Member::eligible() const {
  return !advertised.contains(role_key);
}

const Member* View::find(MemberId member) const {
  const auto found = std::ranges::find(members, member, &Member::id);
  return found == members.end() ? nullptr : &*found;
}

}  // namespace covey
