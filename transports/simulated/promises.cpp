#include "simulated/promises.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/byte_order.h"
#include "stack/profile.h"

namespace covey::sim {
namespace {

/// The number, the size, and then marks that would show a misplaced fragment.
std::string message_text(std::uint64_t number, std::size_t size) {
  constexpr std::size_t mark_spacing = 61;
  std::string text(std::max<std::size_t>(size, 8), '.');
  store_integer(text.data(), static_cast<std::uint32_t>(number));
  store_integer(text.data() + 4, static_cast<std::uint32_t>(text.size()));
  for (std::size_t at = 8; at + 4 <= text.size(); at += mark_spacing) {
    store_integer(text.data() + at, static_cast<std::uint32_t>(at * 31 + number));
  }
  return text;
}

std::vector<std::uint64_t> profiles_in(const View& view) {
  std::vector<std::uint64_t> profiles{static_cast<std::uint64_t>(view.candidate)};
  for (const Member& member : view.members) profiles.push_back(revision_of(member));
  return profiles;
}

}  // namespace

void Promises::report(std::string what) {
  if (broken_.empty()) broken_ = std::move(what);
}

void Promises::check_view(const Member& member, const View& view) {
  const auto complain = [&](std::string_view what) {
    report(fmt::format("{} installed view {}, {}", member.name, view.id.number, what));
  };
  std::vector<MemberId> list;
  list.reserve(view.members.size());
  for (const Member& listed : view.members) list.push_back(listed.id);
  if (!view.contains(member.id)) complain("which does not list it");
  for (const MemberId other :
       tracks_pairs_ ? std::span(view.joined) : std::span<const MemberId>()) {
    const auto found = processes_.find(other);
    if (found == processes_.end() || found->second.stack_kind == processes_[member.id].stack_kind)
      continue;
    complain("which lists a member with another stack");
  }
  if (view.coordinator().id != view.id.creator) complain("whose coordinator did not make it");
  if (views_.try_emplace(view.id, list).first->second != list)
    complain("whose id names another list");
  if (tracks_pairs_ &&
      profiles_.try_emplace(view.id, profiles_in(view)).first->second != profiles_in(view))
    complain("whose id names other profiles, or another candidate");
  if (std::exchange(view_numbers_[member.id], view.id.number) >= view.id.number) {
    complain("whose number did not rise");
  }
}

void Promises::on_start(const Member& member, int stack_kind, bool previous_release,
                        bool keeps_state) {
  processes_[member.id] = {.name = member.name,
                           .stack_kind = stack_kind,
                           .previous_release = previous_release,
                           .keeps_state = keeps_state,
                           .observer = member.observer()};
  if (previous_release) lead_.set_owed(false);
}

bool Promises::all_vote_in(const View& view) const {
  std::set<MemberId> members;
  for (const Member& member : view.members) members.insert(member.id);
  return std::ranges::none_of(processes_, [&](const auto& entry) {
    return entry.second.running &&
           (entry.second.previous_release || !members.contains(entry.first));
  });
}

void Promises::on_leader_known(MemberId member, bool known) {
  Process& process = processes_[member];
  if (!known || !process.leader_known) process.last_leaderless_multicast = sent(member, everyone);
  process.leader_known = known;
}

void Promises::on_end(MemberId member) {
  Process& process = processes_[member];
  process.running = false;
  // Nothing depends on an observer. A voter that joins a group without voters in effect founds it.
  if (process.observer || process.view.members.empty()) return;
  const bool voter_stays = std::ranges::any_of(
      processes_, [](const auto& entry) { return entry.second.running && !entry.second.observer; });
  if (!voter_stays || !(is_calm && is_calm())) lead_.set_owed(false);
}

Write Promises::on_write(const Member& receiver, const Batch& batch) {
  const Write write{batch.origin, load_integer<std::uint32_t>(batch.body.data())};
  if (batch.body.view() != message_text(write.number, batch.body.size())) {
    report(fmt::format("{} delivered a damaged multicast", receiver.name));
  }
  check_sending_view(receiver, batch, write.number);
  const Process& sender = processes_[write.sender];
  const bool led =
      sender.running && sender.leader_known && write.number > sender.last_leaderless_multicast;
  lead_.on_applied(receiver.id, write, led ? &sender.view : nullptr);
  return write;
}

void Promises::on_view(const Member& member, const View& view) {
  const bool changes_order =
      sequenced_ && view_numbers_.contains(member.id) &&
      (!view.subgroups.empty() || std::ranges::count(view.joined, view.coordinator().id) > 0);
  const std::uint64_t previous_number = view_numbers_[member.id];
  check_view(member, view);
  if (!tracks_pairs_) return;
  Process& process = processes_[member.id];
  if (process.flushes) report(synchrony_.on_view(member, view));
  if (process.keeps_state || process.view.members.empty()) process.view = view;
  for (const auto& [other, reason] : view.departed) {
    pairs_[{member.id, other.id}].sender_has_receiver = false;
    pairs_[{other.id, member.id}].receiver_lost_sender = true;
  }
  for (const MemberId other : view.joined) {
    pairs_[{member.id, other}].sender_has_receiver = true;
    excuse_past(member.id, other);
    // With FLUSH, the other may come from a view that lists this member but was given up here.
    const bool was_apart = process.flushes && !view.subgroups.empty();
    if (std::exchange(pairs_[{other, member.id}].receiver_lost_sender, false) || changes_order ||
        was_apart) {
      excuse_past(other, member.id);
      if (sequenced_) pairs_[{other, member.id}].returned_in = view.id.number;
    }
  }
  if (changes_order && !process.has_multicasts) {
    for (const Member& other : view.members)
      pairs_[{other.id, member.id}].multicasts.excused = sent(other.id, everyone);
  }
  // Until now this member may have ordered its multicasts in the subgroup that it came from.
  for (const Member& other : view.members) {
    Pair& pair = pairs_[{member.id, other.id}];
    if (previous_number < pair.returned_in) pair.multicasts.excused = sent(member.id, everyone);
  }
}

void Promises::excuse_past(MemberId sender, MemberId receiver) {
  Pair& pair = pairs_[{sender, receiver}];
  pair.multicasts.excused = sent(sender, everyone);
  pair.unicasts.excused = sent(sender, receiver);
}

std::uint64_t Promises::sent(MemberId sender, MemberId destination) const {
  const auto found = sent_.find({sender, destination});
  return found != sent_.end() ? found->second : 0;
}

Bytes Promises::make_message(MemberId sender, MemberId destination, std::size_t size) {
  const std::uint64_t number = ++sent_[{sender, destination}];
  if (processes_[sender].flushes) synchrony_.on_send(sender, destination, number);
  return Bytes(message_text(number, size));
}

void Promises::check_sending_view(const Member& receiver, const Batch& batch,
                                  std::uint64_t number) {
  if (processes_[receiver.id].flushes) report(synchrony_.on_delivery(receiver, batch, number));
}

void Promises::on_delivery(const Member& receiver, const Batch& batch) {
  const std::string_view text = batch.body.view();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it reads four bytes.
  const std::uint64_t number = text.size() >= 8 ? load_integer<std::uint32_t>(text.data()) : 0;
  Pair& pair = pairs_[{batch.origin, receiver.id}];
  Stream& stream = batch.destination == everyone ? pair.multicasts : pair.unicasts;
  const auto complain = [&](std::string_view what) {
    report(fmt::format("{} delivered {} {} of {} after {}, {}", receiver.name,
                       batch.destination == everyone ? "multicast" : "unicast", number,
                       processes_[batch.origin].name, stream.delivered, what));
  };
  if (text != message_text(number, text.size())) complain("and it is damaged");
  if (number > sent(batch.origin, batch.destination)) complain("which was never sent to it");
  const bool may_be_late = sequenced_ && batch.destination == everyone;
  if (pair.receiver_lost_sender && !may_be_late) complain("from a member that it had removed");
  if (number <= stream.delivered) complain("so twice or out of order");
  const bool together = pair.sender_has_receiver && !pair.receiver_lost_sender;
  if (together && number - 1 > std::max(stream.delivered, stream.excused)) {
    complain("though it had stayed with the sender");
  }
  check_sending_view(receiver, batch, number);
  stream.delivered = number;
  processes_[receiver.id].has_multicasts |= batch.destination == everyone;
}

std::uint64_t Promises::outstanding(MemberId sender, MemberId receiver) const {
  const auto found = pairs_.find({sender, receiver});
  if (found == pairs_.end()) return 0;
  const auto& [together, lost, returned_in, multicasts, unicasts] = found->second;
  if (!together || lost) return 0;
  const std::uint64_t direct =
      sent(sender, receiver) - std::max(unicasts.delivered, unicasts.excused);
  if (processes_.at(receiver).keeps_state) return direct;
  return direct + sent(sender, everyone) - std::max(multicasts.delivered, multicasts.excused);
}

}  // namespace covey::sim
