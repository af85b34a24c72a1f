#include "scheduler/tenure.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "store/control.h"

namespace covey::scheduler {
namespace {

constexpr int rounds_per_lease = 12;
constexpr std::size_t purge_page = 2000;

}  // namespace

Tenure::Tenure(const Settings& settings, std::string holder, JobTable& table, Host& host,
               std::function<void()> inherited)
    : settings_(settings),
      holder_(std::move(holder)),
      table_(table),
      host_(host),
      inherited_(std::move(inherited)),
      watch_(settings.lease) {}

void Tenure::tick() {
  if (releasing_ || !refusal_.empty()) return;
  const TimePoint now = host_.now();
  if (!in_round_ && now >= next_round_) begin_round();
  if (in_round_ && trouble_.empty() && now - round_began_ > settings_.lease / 2) {
    trouble_ = "it does not answer";
  }
  if (established_ && now >= next_purge_) purge();
}

void Tenure::begin_round() {
  in_round_ = true;
  round_began_ = host_.now();
  next_round_ = round_began_ + settings_.lease / rounds_per_lease;
  const auto round = std::make_shared<Round>();
  host_.with_store(
      Lane::lease,
      [round, fence = fence_, expired = std::exchange(expired_, {}), holder = holder_,
       name = store::node_lease(settings_.node), shared = settings_.shared_store](auto& store) {
        for (const store::Lease& lease : expired) store.revoke(lease);
        if (!fence || !store.renew(*fence)) round->claimed = store.acquire(name, holder);
        if (!shared) return;
        round->leases = store.leases(store::node_lease(""));
        round->absent = store.absent_owners();
      },
      [this, round](const StoreResult& result) {
        in_round_ = false;
        trouble_ = result.error;
        if (!result.ok()) return watch_.reset();
        if (!releasing_) end_round(*round);
      });
}

void Tenure::end_round(const Round& round) {
  expired_ = watch_.observe(round.leases, host_.now());
  if (!expired_.empty()) prompt();
  if (round.claimed) {
    // A takeover of this node's work had the vacant lease locked, so the next round tries again.
    if (round.claimed->holder.empty()) return;
    if (round.claimed->holder != holder_) return contend(*round.claimed);
    if (fence_) {
      host_.log(LogLevel::warning,
                "this node's lease ran out, so others may have taken over its work; it carries on");
      inherited_();
    }
    fence_ = round.claimed->fence();
    table_.journal.set_fence(*fence_);
  }
  if (!established_) return take_over(settings_.node);
  for (const std::string& owner : round.absent) take_over(owner);
}

void Tenure::contend(const store::Lease& rival) {
  // One renewal proves no life: a killed node's last one may commit after its successor's start.
  if (rival_ && rival != *rival_) ++rival_renewals_;
  if (!fence_ && rival_renewals_ < 2) {
    if (!rival_) {
      host_.log(
          LogLevel::info,
          fmt::format("waiting for the lease of the last node named {} to end", settings_.node));
    }
    rival_ = rival;
    return;
  }
  refusal_ = fmt::format("another running node is named {}; give each node its own node.name",
                         settings_.node);
}

void Tenure::take_over(const std::string& from) {
  if (!taking_over_.insert(from).second) return;
  const auto count = std::make_shared<std::size_t>();
  const store::Takeover takeover{*fence_, from, settings_.max_interruptions,
                                 [node = settings_.node](const store::Instance&) { return node; }};
  host_.with_store(
      Lane::chores, [count, takeover](auto& store) { *count = store::take_over(store, takeover); },
      [this, count, from](const StoreResult& result) {
        taking_over_.erase(from);
        if (result.ok() && from == settings_.node) established_ = true;
        if (*count > 0) {
          table_.counters.taken_over += *count;
          host_.log(LogLevel::info, fmt::format("recovered {} instances of {}", *count, from));
        }
        if (*count > 0 || !result.ok()) inherited_();
      });
}

void Tenure::write_off(const std::string& peer) {
  const store::Filter filter{.states = {store::State::waiting, store::State::running},
                             .owner = peer};
  const store::Editor park = [peer](const store::Instance& row) {
    store::Change change{row};
    change.instance.state = store::State::interrupted;
    change.instance.error = fmt::format("node {} left while it held this instance", peer);
    return change;
  };
  // The peer's last reports may still be waiting in the journal.
  table_.journal.then([this, filter, park] {
    host_.with_store(
        Lane::commits, [filter, park](auto& store) { store::edit_all(store, filter, {}, park); },
        [](const StoreResult&) {});
  });
}

void Tenure::purge() {
  next_purge_ = TimePoint::max();
  const auto count = std::make_shared<std::size_t>();
  const store::WallTime before =
      host_.wall_time() - settings_.keep_finished / std::chrono::milliseconds(1);
  host_.with_store(
      Lane::chores, [count, before](auto& store) { *count = store.purge(before, purge_page); },
      [this, count](const StoreResult&) {
        const Duration pause = std::clamp<Duration>(
            settings_.keep_finished / 4, std::chrono::seconds(1), std::chrono::minutes(1));
        next_purge_ = host_.now() + (*count == purge_page ? Duration{} : pause);
      });
}

void Tenure::release() {
  if (std::exchange(releasing_, true)) return;
  host_.with_store(
      Lane::lease,
      [fence = fence_](store::Store& store) {
        if (fence) store.release(*fence);
      },
      [this](const StoreResult&) { released_ = true; });
}

}  // namespace covey::scheduler
