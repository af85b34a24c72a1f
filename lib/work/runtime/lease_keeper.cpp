#include "runtime/lease_keeper.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/invariant.h"

namespace covey::runtime {
namespace {

/// A starting node reads the leases this often, to be ready soon after its peers' next renewals.
constexpr Duration starting_interval = std::chrono::milliseconds(50);
constexpr Duration release_pause = std::chrono::seconds(1);
constexpr int most_release_tries = 30;

}  // namespace

std::string holder_name(const std::string& node, const std::string& unique) {
  return node + "#" + unique;
}

std::string node_of(std::string_view holder) {
  return std::string(holder.substr(0, holder.rfind('#')));
}

LeaseKeeper::LeaseKeeper(std::string holder, Duration length, Host& host)
    : holder_(std::move(holder)),
      node_(node_of(holder_)),
      length_(length),
      host_(host),
      watch_(length) {}

void LeaseKeeper::tick() {
  if (releasing_ || !refusal_.empty()) return;
  const TimePoint now = host_.now();
  if (!in_round_ && now >= next_round_) begin_round();
  if (in_round_ && trouble_.empty() && now - round_began_ > length_ / 2)
    trouble_ = "it does not answer";
}

void LeaseKeeper::begin_round() {
  in_round_ = true;
  round_began_ = host_.now();
  const bool starting = fence_ && !live_.settled();
  next_round_ =
      round_began_ + std::min(watch_.interval(), starting ? starting_interval : Duration::max());
  const auto round = std::make_shared<Round>();
  host_.with_store(
      Lane::lease,
      [round, fence = fence_, expired = std::exchange(expired_, {}), holder = holder_,
       name = store::node_lease(node_), length = length_](store::Store& store) {
        if (store.outdated()) {
          round->leases = store.migrate(expired);
          round->outdated = true;
          return;
        }
        for (const store::Lease& lease : expired) store.revoke(lease);
        if (!fence || !store.renew(*fence))
          round->claimed = store.acquire(name, holder, {}, length);
        round->leases = store.leases();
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

void LeaseKeeper::end_round(Round& round) {
  std::vector<store::Lease> orphaned;
  if (!round.outdated) orphaned = take_orphaned_locks(round.leases);
  expired_ = watch_.observe(round.leases, host_.now());
  if (!expired_.empty()) prompt();
  std::ranges::move(orphaned, std::back_inserter(expired_));
  if (round.outdated) return stand_by(round.leases);
  if (!std::exchange(standby_, {}).empty()) {
    host_.log(LogLevel::info, "the store has been migrated, so this node stands by no longer");
  }
  if (round.claimed) {
    // The lease was free, but locked by a takeover of this node's work. The next round tries again.
    if (round.claimed->holder.empty()) return;
    if (round.claimed->holder != holder_) return contend(*round.claimed);
    if (fence_) {
      invariant(round.claimed->token > fence_->token, "a lease's token only rises");
      host_.log(LogLevel::warning,
                "this node's lease ran out, so others may have taken over its work; it carries on");
    }
    fence_ = round.claimed->fence();
    prompt();
  }
  live_.observe(round.leases, holder_, host_.now());
  host_.admit(live_.holders());
  if (listener_) listener_(round.absent);
}

std::vector<store::Lease> LeaseKeeper::take_orphaned_locks(std::vector<store::Lease>& leases) {
  const auto is_lock = [](const store::Lease& lease) {
    return !lease.name.starts_with(store::node_lease(""));
  };
  std::set<std::string> holders;
  for (const store::Lease& lease : leases) {
    if (!is_lock(lease)) holders.insert(lease.holder);
  }
  std::vector<store::Lease> orphaned;
  for (const store::Lease& lease : leases) {
    if (!is_lock(lease) || holders.contains(lease.holder)) continue;
    orphaned.push_back(lease);
    host_.log(LogLevel::warning,
              fmt::format("freeing the lock {}, since {} no longer renews its lease", lease.name,
                          node_of(lease.holder)));
  }
  std::erase_if(leases, is_lock);
  return orphaned;
}

void LeaseKeeper::stand_by(const std::vector<store::Lease>& leases) {
  if (leases.empty()) return prompt();
  std::set<std::string> nodes;
  for (const store::Lease& lease : leases) {
    if (!lease.name.starts_with(store::agent_lock("")))
      nodes.insert(lease.name.substr(lease.name.find('/') + 1));
  }
  std::string text = fmt::format(
      "standing by: nodes of the previous release use this store ({}). Drain them; when the last "
      "has gone, this node migrates the store and takes over",
      fmt::join(nodes, ", "));
  if (text != standby_) host_.log(LogLevel::warning, text);
  standby_ = std::move(text);
}

void LeaseKeeper::contend(const store::Lease& rival) {
  // One renewal does not prove that the other holder is alive, because a killed node's last renewal
  // may commit late.
  if (rival_ && rival != *rival_) ++rival_renewals_;
  if (!fence_ && rival_renewals_ < 2) {
    if (!rival_)
      host_.log(LogLevel::info,
                fmt::format("waiting for the lease of the last node named {} to end", node_));
    rival_ = rival;
    return;
  }
  refusal_ =
      fmt::format("another running node is named {}; give each node its own node.name", node_);
}

void LeaseKeeper::release() {
  if (host_.now() < next_release_ || std::exchange(releasing_, true)) return;
  const auto losses = std::make_shared<std::vector<std::string>>();
  const auto postponed = std::make_shared<bool>(false);
  host_.with_store(
      Lane::lease,
      [losses, postponed, fence = fence_,
       patient = ++release_tries_ < most_release_tries](store::Store& store) {
        if (!fence) return;
        *postponed = patient;
        if (patient) store.check_hand_over();
        *postponed = false;
        store.release(*fence);
        *losses = store.hand_over();
      },
      [this, losses, postponed](const StoreResult& result) {
        if (*postponed) {
          // The peer will answer, or else leave the view and have its work taken back.
          releasing_ = false;
          next_release_ = host_.now() + release_pause;
          return;
        }
        if (!result.ok()) host_.log(LogLevel::warning, result.error);
        for (const std::string& loss : *losses) host_.log(LogLevel::warning, loss);
        released_ = true;
      });
}

}  // namespace covey::runtime
