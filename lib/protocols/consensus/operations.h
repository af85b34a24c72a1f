#pragma once

#include <chrono>
#include <string>

#include "covey/clock.h"
#include "raft/operations.pb.h"

// The limits on operations, and what client and leader must both know of each kind.
namespace covey::raft {

inline constexpr std::size_t max_voters = 15;
/// Of a key, a counter or a lock, and of the value that goes with a lock.
inline constexpr std::size_t max_name_bytes = 4096;
/// Of a value in the map, and of a command, a query or a result.
inline constexpr std::size_t max_value_bytes = std::size_t{4} << 20;
inline constexpr std::size_t max_listing_bytes = std::size_t{32} << 20;
/// Of the map and the counters together.
inline constexpr std::size_t max_data_bytes = std::size_t{256} << 20;
inline constexpr std::size_t max_machine_bytes = std::size_t{1} << 30;
/// Held and waiting, over all locks.
inline constexpr std::size_t max_claims = 16'384;
inline constexpr Duration shortest_lease = std::chrono::seconds(1);
inline constexpr Duration longest_lease = std::chrono::hours(24);
/// The leader holds a request for changes this long, if there are none.
inline constexpr Duration longest_watch_wait = std::chrono::seconds(1);

wire::Operation make_operation(wire::Operation::Kind kind, std::string_view name = {});
wire::Outcome make_failure(wire::Outcome::Failure failure, std::string reason = {});

bool goes_through_log(const wire::Operation& operation);
/// Whether applying it twice could do harm.
bool needs_session(const wire::Operation& operation);
/// Whether it calls the application's state machine.
bool uses_machine(const wire::Operation& operation);
bool changes_voters(const wire::Operation& operation);
/// These two say why no client may ask for it. Empty if one may.
std::string fault_in(const wire::Operation& operation);
std::string fault_in_claim(std::string_view lock, std::string_view value, Duration lease);

}  // namespace covey::raft
