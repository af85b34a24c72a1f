#include "simulated/state_keeper.h"

#include <algorithm>

#include "base/byte_order.h"
#include "stack/signals.h"

namespace covey::sim {
namespace {

constexpr std::size_t writes_per_part = 8;
constexpr std::size_t id_bytes = sizeof(std::uint64_t);

/// A part is the founder's id, and then each write's sender and number.
void read_part(std::string_view part, WriteLog& log) {
  const auto at = [&](std::size_t offset) { return load_integer<std::uint64_t>(&part[offset]); };
  log.founder = MemberId{at(0)};
  for (std::size_t offset = id_bytes; offset < part.size(); offset += 2 * id_bytes) {
    log.writes.push_back({MemberId{at(offset)}, at(offset + id_bytes)});
  }
}

}  // namespace

std::optional<Signal> StateKeeper::handle(const Event& event, bool fail) {
  if (const auto* wanted = builtin_if<StateWanted>(event)) return give_part(wanted->transfer);
  if (const auto* wanted = builtin_if<SummaryWanted>(event)) {
    return builtin_signal(StateSummary{wanted->request, log_.writes.empty()});
  }
  if (const auto* state = builtin_if<StateCurrent>(event)) current_ = state->current;
  const auto* received = builtin_if<StateReceived>(event);
  if (received == nullptr || received->transfer == failed_transfer_) return {};
  if (received->first) {
    if (!lost_) lost_ = log_;
    log_ = {};
  }
  if (fail) {
    failed_transfer_ = received->transfer;
    return builtin_signal(StateTaken{received->transfer, true});
  }
  read_part(received->part.view(), log_);
  if (!received->last) return {};
  replaced_(*std::exchange(lost_, {}), log_);
  return builtin_signal(StateTaken{received->transfer});
}

Signal StateKeeper::give_part(std::uint64_t transfer) {
  if (std::exchange(transfer_, transfer) != transfer) given_ = 0;
  std::string part;
  append_integer(part, static_cast<std::uint64_t>(log_.founder));
  const std::size_t end = std::min(given_ + writes_per_part, log_.writes.size());
  for (; given_ < end; ++given_) {
    append_integer(part, static_cast<std::uint64_t>(log_.writes[given_].sender));
    append_integer(part, log_.writes[given_].number);
  }
  return builtin_signal(StateGiven{transfer, Bytes(std::move(part)), end == log_.writes.size()});
}

}  // namespace covey::sim
