#include "scheduler/tenure.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "store/control.h"

namespace covey::scheduler {
namespace {

/// A starting node looks this often, so that it is ready soon after its peers' next renewals.
constexpr Duration starting_interval = std::chrono::milliseconds(50);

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
}

void Tenure::begin_round() {
  in_round_ = true;
  round_began_ = host_.now();
  const bool starting = fence_ && !live_.settled();
  next_round_ =
      round_began_ + std::min(watch_.interval(), starting ? starting_interval : Duration::max());
  const auto round = std::make_shared<Round>();
  host_.with_store(
      Lane::lease,
      [round, fence = fence_, expired = std::exchange(expired_, {}), holder = holder_,
       name = store::node_lease(settings_.node), length = settings_.lease,
       shared = settings_.shared_store](auto& store) {
        if (store.outdated()) {
          round->leases = store.migrate(expired);
          round->outdated = true;
          return;
        }
        for (const store::Lease& lease : expired) store.revoke(lease);
        if (!fence || !store.renew(*fence))
          round->claimed = store.acquire(name, holder, {}, length);
        if (!shared) return;
        round->leases = store.leases(store::node_lease(""));
        round->absent = store.absent_owners();
      },
      [this, round](const StoreResult& result) {
        in_round_ = false;
        trouble_ = result.error;
        if (result.kind == StoreResult::Kind::restored) {
          refusal_ =
              result.error + ". This node stops; start it again once the restore is complete";
        }
        if (!result.ok()) return watch_.reset();
        if (!releasing_) end_round(*round);
      });
}

void Tenure::end_round(const Round& round) {
  expired_ = watch_.observe(round.leases, host_.now());
  if (!expired_.empty()) prompt();
  if (round.outdated) return stand_by(round.leases);
  if (!std::exchange(standby_, {}).empty()) {
    host_.log(LogLevel::info, "the store has been migrated, so this node stands by no longer");
  }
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
    prompt();
  }
  live_.observe(round.leases, holder_, host_.now());
  host_.admit(live_.holders());
  if (!established_) return take_over(settings_.node);
  for (const std::string& owner : round.absent) take_over(owner);
}

void Tenure::stand_by(const std::vector<store::Lease>& leases) {
  if (leases.empty()) return prompt();
  std::set<std::string> nodes;
  for (const store::Lease& lease : leases) {
    if (lease.name.starts_with("agent/")) continue;
    nodes.insert(lease.name.substr(lease.name.find('/') + 1));
  }
  std::string text = fmt::format(
      "standing by: nodes of the previous release use this store ({}). Drain them; when the last "
      "has gone, this node migrates the store and takes over",
      fmt::join(nodes, ", "));
  if (text != standby_) host_.log(LogLevel::warning, text);
  standby_ = std::move(text);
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
