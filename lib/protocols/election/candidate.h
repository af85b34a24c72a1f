#pragma once

#include "covey/view.h"

namespace covey {

/// Chooses the member for which the others will vote in the view `next`. `previous` is the last
/// view's candidate as that view showed it, or null if it has gone.
///
/// A candidate stays for as long as it is eligible and does not resign, so nobody who joins or
/// becomes eligible deposes it. Its successor is the next eligible member after it, so that
/// resignations give each a turn; the successor of one that has gone is the oldest eligible member.
/// Where none is eligible, a voter still collects the votes, so that the electorate follows the
/// views.
MemberId choose_candidate(const View& next, const Member* previous);

}  // namespace covey
