#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "covey/batch.h"
#include "covey/bytes.h"
#include "covey/channel.h"

// What the channel and the upper layers signal to each other.
namespace covey {

/// Up: this member cannot join the group, or cannot stay in it. The channel then leaves and fails.
struct Fatal {
  enum class Kind {
    other,
    misconfigured,  ///< The stack does not fit the group's, so trying again will not help.
    state_lost,     ///< Every member that had the group's state went before handing it over.
    no_observers,   ///< This member is an observer, and another's release has none.
  };

  std::string reason;
  Kind kind = Kind::other;

  bool misconfigured() const { return kind == Kind::misconfigured || kind == Kind::no_observers; }
};

/// Up: this member has given up batches that `addressees` had not confirmed, because it is leaving
/// or they have gone.
struct Undelivered {
  std::size_t bytes = 0;
  std::string addressees;
};

/// Up: who leads. It is sent before each `ViewChange`, and whenever one of its fields changes.
struct LeaderChange {
  ViewId view;
  MemberId leader{};       ///< Zero if there is none.
  std::uint64_t term = 0;  ///< Zero unless this member leads.
  TimePoint until;         ///< When this member's lead ends, unless it is renewed.
  bool quorate = false;    ///< The view has enough members for a leader.
  /// The candidate is known to have enough votes, rather than expected to. That also holds where it
  /// does not lead, because no member is eligible.
  bool led = false;
  bool confirmed = false;  ///< Enough members have voted for it in this very view.

  bool operator==(const LeaderChange&) const = default;
};

/// Down: what the views are to say of this member from now on.
struct Profile {
  Metadata metadata;
  bool observer = false;  ///< It must not change after `Connect`.
  bool eligible = true;
  std::uint64_t resignations = 0;  ///< Each rise passes the lead on.

  bool operator==(const Profile&) const = default;
};

/// Down: the voters that the view lacks are dead.
struct DeclareMissingDead {};

/// Down, before `Connect`: the application gives and takes state.
struct KeepState {
  bool chooses = false;  ///< It has a `choose_state`.
};

/// Up: the application is to answer with one `StateGiven`. A new `transfer` starts a new state.
struct StateWanted {
  std::uint64_t transfer = 0;
};

/// Down: the next part of the state, or a report that the application could not give it.
struct StateGiven {
  std::uint64_t transfer = 0;
  Bytes part;
  bool last = false;
  bool failed = false;
};

/// Up: the transfer under way ended early.
struct StateUnwanted {};

/// Up: the next part of the state that this member takes over. The application answers each
/// transfer with one `StateTaken`: after the last part, or as soon as it fails.
struct StateReceived {
  std::uint64_t transfer = 0;
  Bytes part;
  bool first = false;
  bool last = false;
};

struct StateTaken {
  std::uint64_t transfer = 0;
  bool failed = false;
};

/// Up, and down to GMS: this member's state is the group's from here on, or has ceased to be.
struct StateCurrent {
  bool current = true;
  ViewId view = {};  ///< To GMS, if set: the state is known to be the group's only in this view.
};

/// Up: this multicast is not delivered, because the state that this member received contains it.
struct CoveredByState {
  Batch batch;
};

/// Up: the application is to answer with one `StateSummary`.
struct SummaryWanted {
  std::uint64_t request = 0;
};

struct StateSummary {
  std::uint64_t request = 0;
  bool empty = false;  ///< Its source gives no piece at all.
  std::string text;
};

/// Up: the application is to answer with one `StateChosen`.
struct ChoiceWanted {
  std::uint64_t contest = 0;
  std::vector<StateCandidate> candidates;
};

struct StateChosen {
  std::uint64_t contest = 0;
  std::size_t index = 0;
};

}  // namespace covey
