#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "stack/stack_environment.h"

// A run is one frame that is cut into datagrams of equal size. The kernel takes and hands over a
// run in one piece, and the layers see it once, so their work is not repeated for each datagram.
// If one datagram is lost, so is the frame.
//
// Each datagram is a frame to `run_addressee`, which a release without runs ignores. Its body is:
//   number of the run (4) | size of the frame (2) | size of a full piece (2) | index (1) | piece
namespace covey {

inline constexpr MemberId run_addressee{UINT64_MAX};

/// Whether this stack may send runs. It needs datagrams, and no layer of the application's below
/// FRAG, because such a layer is promised frames that fit one datagram.
bool sends_runs(const StackEnvironment& stack);

/// The largest frame that a run of such datagrams carries. It is never less than one datagram.
std::size_t max_run_bytes(std::size_t datagram_bytes);

/// Returns the run's datagrams, laid end to end. `prefix` is what each of them starts with.
Frame cut_into_run(const Frame& frame, std::string_view prefix, std::uint32_t number,
                   std::size_t datagram_bytes);

/// Puts frames together from the datagrams of runs, which may arrive in any order.
class RunCollector {
 public:
  /// Returns the frame, if this datagram completes one. An invalid `body` completes nothing.
  std::optional<Bytes> add(MemberId origin, std::string_view body);

 private:
  struct Run {
    MemberId origin{};
    std::uint32_t number = 0;
    std::size_t piece_bytes = 0;
    std::uint64_t missing = 0;  ///< A bit for each piece.
    Buffer frame;
  };

  std::vector<Run> unfinished_;  ///< The oldest first.
};

}  // namespace covey
