#pragma once

#include <functional>
#include <optional>

#include "covey/batch.h"
#include "simulated/lead_promises.h"

namespace covey::sim {

/// An application's part in STATE_TRANSFER.
class StateKeeper {
 public:
  /// Is called when a whole state has replaced another.
  using Replaced = std::function<void(const WriteLog& before, const WriteLog& after)>;

  StateKeeper(MemberId self, Replaced replaced) : log_{self}, replaced_(std::move(replaced)) {}

  void apply(const Write& write) { log_.writes.push_back(write); }
  /// Gives the signal to send down in answer, if the event is one of STATE_TRANSFER's and needs
  /// any. With `fail`, it acts as if the application had thrown while taking a part of a state.
  std::optional<Signal> handle(const Event& event, bool fail);

  const WriteLog& log() const { return log_; }
  bool current() const { return current_; }

 private:
  Signal give_part(std::uint64_t transfer);

  WriteLog log_;
  Replaced replaced_;
  std::optional<WriteLog> lost_;  ///< What it held before the transfer under way.
  bool current_ = false;
  std::uint64_t transfer_ = 0;
  std::uint64_t failed_transfer_ = 0;
  std::size_t given_ = 0;
};

}  // namespace covey::sim
