#include "simulated/synchrony_promises.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::sim {

void SynchronyPromises::on_send(MemberId sender, MemberId destination, std::uint64_t number) {
  Process& process = processes_[sender];
  Handover& handover = handed_over_[{sender, destination}][number] = {process.view};
  if (!process.delivered.empty() && !process.lacked_state)
    handover.last_delivered = process.delivered.back();
  if (destination == everyone) process.multicasts = number;
}

void SynchronyPromises::on_state(MemberId member, bool current) {
  Process& process = processes_[member];
  process.lacks_state = !current;
  process.lacked_state |= !current;
}

void SynchronyPromises::on_clean_leave(MemberId member) {
  processes_[member].left_cleanly = true;
}

std::string SynchronyPromises::on_delivery(const Member& receiver, const Batch& batch,
                                           std::uint64_t number) {
  Process& process = processes_[receiver.id];
  const bool multicast = batch.destination == everyone;
  const auto broken = [&](std::string_view why) {
    return fmt::format("{} delivered {} {} of {} in view {}, as sent in view {}, {}", receiver.name,
                       multicast ? "multicast" : "unicast", number, processes_[batch.origin].name,
                       process.view.number, batch.sent_in.number, why);
  };
  const auto [handed_over, cause] = handed_over_[{batch.origin, batch.destination}][number];
  if (batch.sent_in.number > process.view.number) return broken("which is a later one");
  if (!multicast) return batch.sent_in == handed_over ? "" : broken("which is untrue");
  if (batch.sent_in.number < handed_over.number) return broken("which had ended by then");
  const Write write{batch.origin, number};
  if (sent_in_.try_emplace(write, batch.sent_in).first->second != batch.sent_in) {
    return broken("though another member was told otherwise");
  }
  if (batch.sent_in != process.view && !process.lacked_state) return broken("which is another");
  if (ordered_ && cause && handed_over == process.view && !process.lacked_state &&
      std::find(process.delivered.rbegin(), process.delivered.rend(), *cause) ==
          process.delivered.rend()) {
    return broken("without one that its sender had delivered before");
  }
  process.delivered.push_back(write);
  return {};
}

std::string SynchronyPromises::on_view(const Member& member, const View& view) {
  Process& process = processes_[member.id];
  process.name = member.name;
  const Arrival arrival{
      member.id, process.view, {view.transitional.begin(), view.transitional.end()}};
  std::string broken = check_transitional(process, arrival, view);
  if (process.view.number != 0 && !process.lacked_state) {
    if (broken.empty()) broken = check_leavers(process, view);
    if (broken.empty()) broken = check_passage(process, view);
  }
  process.view = view.id;
  process.delivered.clear();
  process.lacked_state = process.lacks_state;
  return broken;
}

std::string SynchronyPromises::check_transitional(const Process& process, const Arrival& arrival,
                                                  const View& view) {
  std::vector<Arrival>& arrivals = arrivals_[view.id];
  arrivals.push_back(arrival);
  for (const Arrival& other : arrivals) {
    const bool together = other.from == arrival.from && arrival.from.number != 0;
    if (arrival.transitional.contains(other.member) == together &&
        other.transitional.contains(arrival.member) == together) {
      continue;
    }
    return fmt::format("the transitional sets of {} and {} in view {} are untrue", process.name,
                       processes_[other.member].name, view.id.number);
  }
  return {};
}

std::string SynchronyPromises::check_passage(Process& process, const View& view) {
  if (!ordered_) std::sort(process.delivered.begin(), process.delivered.end());
  const Passage& first =
      passages_.try_emplace({process.view, view.id}, Passage{process.name, process.delivered})
          .first->second;
  if (first.delivered == process.delivered) return {};
  return fmt::format(
      "{} and {} passed from view {} to view {}, but differ in its multicasts: {} and {}",
      first.name, process.name, process.view.number, view.id.number, first.delivered.size(),
      process.delivered.size());
}

/// Looks at the leavers whose last view this member shared, and that handed their last
/// multicast over in that view.
std::string SynchronyPromises::check_leavers(const Process& process, const View& view) {
  for (const auto& [member, reason] : view.departed) {
    const Process& leaver = processes_[member.id];
    if (!leaver.left_cleanly || leaver.view != process.view || leaver.multicasts == 0) continue;
    const Write last{member.id, leaver.multicasts};
    if (handed_over_[{member.id, everyone}][last.number].view != process.view) continue;
    if (std::ranges::count(process.delivered, last) > 0) continue;
    return fmt::format("{} lacks the last multicast of {}, which left", process.name, leaver.name);
  }
  return {};
}

}  // namespace covey::sim
