#include "protocols/failure/detours.h"

#include <fmt/core.h>

#include <utility>

#include "group/failure.pb.h"
#include "protocols/control.h"

namespace covey {

Detours::Detours(Environment& environment, Timing timing, Send send)
    : environment_(environment), timing_(timing), send_(std::move(send)) {}

void Detours::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  if (view_->large()) return reports_.clear();
  unheard_targets_.clear();
  for (const auto& [member, reason] : view_->view().departed) reports_.erase(member.id);
  for (const Member& member : view_->members()) {
    if (member.id != environment_.self().id) reports_.try_emplace(member.id);
  }
  // The stored reports number the members by their places in the old view, so they expire now.
  for (auto& [member, report] : reports_) report.age = timing_.timeout;
}

void Detours::take_report(MemberId from, MemberBits unheard) {
  reports_.at(from) = {std::move(unheard), Duration::zero()};
}

void Detours::age_reports(Duration elapsed) {
  for (auto& [member, report] : reports_) report.age += elapsed;
}

void Detours::update(const std::function<bool(MemberId)>& is_unheard) {
  unheard_.clear();
  LinkReports links;
  std::size_t self = 0;
  bool all_well = true;
  for (const Member& member : view_->members()) {
    if (member.id == environment_.self().id) {
      self = links.size();
      links.push_back(&unheard_);
      continue;
    }
    const Report& report = reports_.at(member.id);
    if (is_unheard(member.id)) set_member_bit(unheard_, links.size());
    links.push_back(report.age <= timing_.report_lifetime ? &report.unheard : nullptr);
    all_well = all_well && report.unheard.empty();
  }
  const auto previous = std::exchange(first_hops_, {});
  if (all_well && unheard_.empty()) return;
  const std::vector<std::size_t> hops = first_hops(links, self, environment_.random() % UINT16_MAX);
  for (std::size_t target = 0; target < hops.size(); ++target) {
    const MemberId id = view_->members()[target].id;
    if (hops[target] != target) {
      first_hops_[id] = view_->members()[hops[target]].id;
    } else if (const auto old = previous.find(id); old != previous.end()) {
      // Just after a view change nobody has reported yet, so the old detour is the best guess. It
      // is kept only for a while, because members that have removed this one from their view never
      // report to it, and forward nothing for it.
      const bool awaited = !links[target] && reports_.at(id).age <= 2 * timing_.timeout;
      if (awaited && reports_.contains(old->second)) first_hops_.insert(*old);
    }
  }
}

void Detours::set(MemberId target, MemberId first_hop, bool unheard) {
  first_hops_[target] = first_hop;
  if (unheard) unheard_targets_.insert(target);
}

void Detours::clear() {
  unheard_.clear();
  first_hops_.clear();
  unheard_targets_.clear();
}

MemberId Detours::next_hop(MemberId target) const {
  const auto hop = first_hops_.find(target);
  return hop != first_hops_.end() ? hop->second : target;
}

void Detours::send(Batch batch, MemberId target) {
  wire::Liveness header;
  header.mutable_detour()->set_origin(on_wire(environment_.self().id));
  header.mutable_detour()->set_target(on_wire(target));
  header.mutable_detour()->set_multicast(batch.destination == everyone);
  header.mutable_detour()->set_unheard(unheard_targets_.contains(target));
  batch.destination = next_hop(target);
  batch.endpoint = {};
  send_(std::move(batch), header);
}

void Detours::send_copies(const Batch& multicast, const std::function<bool(MemberId)>& wanted) {
  for (const auto& [target, hop] : first_hops_) {
    if (wanted(target)) send(multicast, target);
  }
}

void Detours::forward(wire::Liveness& header, Batch&& batch) {
  wire::Liveness::Detour& detour = *header.mutable_detour();
  const MemberId target{detour.target()};
  if (detour.hops() >= max_detour_hops || !view_->contains(target)) return;
  ++bridged_frames_;
  detour.set_hops(detour.hops() + 1);
  batch.destination = next_hop(target);
  batch.endpoint = {};
  send_(std::move(batch), header);
}

void Detours::warn_of_broken_link(MemberId origin, MemberId last_hop) {
  if (!warning_.allow(environment_.now())) return;
  environment_.log(LogLevel::warning,
                   fmt::format("the link from {} is broken; its frames come through {}",
                               view_->find(origin)->name, view_->find(last_hop)->name));
}

}  // namespace covey
