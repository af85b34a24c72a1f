#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "covey/endpoint.h"
#include "covey/export.h"

// Plain values: any number of threads may read one that nobody changes.
namespace covey {

/// Identifies a member for as long as one channel lives. It is random, and new at every connect. No
/// member has the id zero.
enum class MemberId : std::uint64_t {};

/// The whole group, as an addressee. It has a type of its own, so that a `MemberId` that happens to
/// be zero, such as that of a missing leader, is never taken for it. In a `Batch` it is zero.
struct Everyone {
  constexpr operator MemberId() const { return {}; }
};
inline constexpr Everyone everyone;

using Metadata = std::map<std::string, std::string, std::less<>>;

struct COVEY_API Member {
  MemberId id{};
  std::string name;     ///< Chosen by the application; need not be unique.
  std::string site;     ///< Set only on a member of another site.
  Endpoint endpoint;    ///< Where its transport is reached; empty behind a tunnel.
  Metadata metadata;    ///< Set by its application.
  Metadata advertised;  ///< Set by its layers.

  /// It counts in no quorum, election or group request.
  bool observer() const;
  /// It may lead. An observer never may.
  bool eligible() const;
};

/// Identifies a view: the same id always means the same member list, at every member. The view
/// numbers that a member sees only rise.
struct ViewId {
  std::uint64_t number = 0;
  MemberId creator{};

  auto operator<=>(const ViewId&) const = default;
};

enum class LeaveReason {
  left,         ///< It closed its channel.
  crashed,      ///< Its process is proven dead.
  unreachable,  ///< No member heard from it in time.
  separated,    ///< It carried on in another view.
};

COVEY_API std::string_view to_string(LeaveReason reason);

struct Departure {
  Member member;
  LeaveReason reason{};
};

/// One of the groups that a merge united.
struct Subgroup {
  ViewId id;
  std::vector<MemberId> members;
};

struct COVEY_API View {
  ViewId id;
  std::vector<Member> members;      ///< Oldest first. The first is the coordinator and the creator.
  std::vector<MemberId> joined;     ///< New since the previous view of the member that holds this.
  std::vector<Departure> departed;  ///< Gone since that view.
  std::vector<Subgroup> subgroups;  ///< Empty unless its members come from several views.
  /// With FLUSH: the members that come from the same previous view as the one that holds this,
  /// itself included. Those of them that install this view have delivered the same multicasts in
  /// that one. Empty in a member's first view, and without FLUSH.
  std::vector<MemberId> transitional = {};
  /// Those that have changed their metadata or eligibility since that view, or have resigned.
  std::vector<MemberId> changed = {};
  /// The member for which the others vote. It leads while it is eligible and has enough votes.
  MemberId candidate = {};

  /// Requires a view with members.
  const Member& coordinator() const { return members.front(); }
  /// Null if it is no member. The pointer lives as long as the view.
  const Member* find(MemberId member) const;
  bool contains(MemberId member) const { return find(member) != nullptr; }
};

}  // namespace covey
