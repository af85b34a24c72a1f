#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "covey/protocol.h"
#include "group/state_transfer.pb.h"
#include "protocols/state/ranking.h"
#include "stack/signals.h"

namespace covey {

/// Advertised by a member that gives up its state if the chooser says so.
inline constexpr const char* yields_state_key = "STATE_TRANSFER";
/// The value that is advertised under that key if the application has a `choose_state`.
inline constexpr const char* chooses_state = "chooses";

/// The member of the view that decides between states: the oldest whose application wants to, or
/// else the oldest that keeps one. An observer decides only among observers. Zero if there is none.
MemberId chooser_of(const View& view);

/// Decides which state the group keeps after a merge. One such decision is called a contest: the
/// chooser asks every member what state it holds, picks one, and tells each member whether it keeps
/// its own. A new view ends the contest, and the chooser of that view starts another.
class StateChooser {
 public:
  using Header = wire::StateHeader;
  using Send = std::function<void(MemberId to, const Header&)>;

  /// `attempts` numbers the probes of this member, as a joiner too.
  StateChooser(Environment& environment, std::uint64_t& attempts, Send send)
      : environment_(environment), attempts_(attempts), send_(std::move(send)) {}

  void open(std::shared_ptr<const View> view, std::size_t quorum);
  void close() { view_.reset(); }
  bool is_open() const { return view_ != nullptr; }
  bool asked(std::uint64_t attempt) const { return is_open() && attempt == attempt_; }

  void on_answer(MemberId from, const Header& answer, const wire::StateClaim& claim);
  void on_choice(const StateChosen& choice);

 private:
  struct Answer {
    Header header;
    wire::StateClaim claim;
  };

  bool application_chooses() const;
  void ask(bool ask_application);
  void gather_states();
  void decide();
  void announce(const std::vector<Member>& winners);

  Environment& environment_;
  std::uint64_t& attempts_;
  Send send_;
  std::shared_ptr<const View> view_;
  bool one_leader_ = true;
  std::uint64_t attempt_ = 0;
  bool asked_application_ = false;
  std::map<MemberId, Answer> answers_;
  std::vector<RankedState> states_;
  std::uint64_t& contests_ = environment_.counter("contests_decided");
};

}  // namespace covey
