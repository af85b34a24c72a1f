#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "channel/deadline.h"
#include "channel/engine.h"
#include "config/text.h"

namespace covey {
namespace {

std::string push_failure(const std::string& site, std::string_view cause) {
  return fmt::format("cannot push the state to site {}: {}", config::excerpt(site), cause);
}

}  // namespace

Status Engine::set_site_offline(const std::string& site, bool offline) {
  const std::lock_guard lock(mutex_);
  if (closing_) return Status::closed;
  if (!std::ranges::binary_search(site_switches_.known, site)) return Status::not_member;
  if (const Member* earlier = member_lacking(*view_, Feature::site_switches)) {
    throw Error(fmt::format("no site can be taken offline while {}, of release 0.1, is in the view",
                            config::excerpt(earlier->name)));
  }
  post(Signal{SwitchSite{site, offline}});
  return Status::ok;
}

std::vector<std::string> Engine::offline_sites() const {
  const std::lock_guard lock(mutex_);
  return site_switches_.offline;
}

void Engine::push_state(const std::string& site, Duration timeout) {
  if (in_callback() || on_loop()) {
    throw Error(push_failure(site, "a callback cannot wait for that, since get_state has to run"));
  }
  const auto outcome = std::make_shared<std::optional<std::string>>();
  begin_push(site, timeout, [this, outcome](const std::string& failure) {
    const std::lock_guard lock(mutex_);
    *outcome = failure;
    changed_.notify_all();
  });
  std::unique_lock lock(mutex_);
  // RELAY2 watches the timeout, since it knows what the push was waiting for.
  wait_until(lock, deadline_after(Duration::max()), [&] { return *outcome || closing_; });
  const std::string failure = outcome->value_or(push_failure(site, "the channel has closed"));
  if (!failure.empty()) throw Error(failure);
}

void Engine::push_state(const std::string& site, Duration timeout, PushDone done) {
  begin_push(site, timeout, [this, done = std::move(done)](const std::string& failure) {
    enqueue([this, done, failure] { callbacks_.call("of a push", done, failure); });
  });
}

void Engine::begin_push(const std::string& site, Duration timeout, PushDone ended) {
  if (!options_.get_state) throw ConfigError(push_failure(site, "this member keeps no state"));
  const std::lock_guard lock(mutex_);
  if (closing_ || view_->members.empty()) {
    throw Error(push_failure(site, "the channel is not connected"));
  }
  if (!std::ranges::binary_search(site_switches_.known, site)) {
    throw ConfigError(push_failure(site, "RELAY2 knows no other site of that name"));
  }
  pushes_[++push_requests_] = [site, ended = std::move(ended)](const std::string& cause) {
    ended(cause.empty() ? cause : push_failure(site, cause));
  };
  post(Signal{PushState{push_requests_, site, deadline_after(timeout)}});
}

void Engine::end_push(const PushEnded& ended) {
  std::unique_lock lock(mutex_);
  const auto push = pushes_.extract(ended.request);
  lock.unlock();
  if (push) push.mapped()(ended.failure);
}

/// It reads the whole state in one callback, so that a slow link keeps no multicast waiting here.
Snapshot Engine::take_snapshot(const SnapshotWanted& wanted) {
  Snapshot snapshot{wanted.transfer};
  for (std::size_t bytes = 0;;) {
    StateGiven given = callbacks_.give_state(wanted.transfer);
    if (given.failed || inbox_.closed()) return {wanted.transfer, Snapshot::Outcome::failed};
    bytes += given.part.size();
    if (bytes > wanted.max_bytes) break;
    snapshot.parts.push_back(std::move(given.part));
    if (given.last) return snapshot;
  }
  callbacks_.drop_state_source();
  return {wanted.transfer, Snapshot::Outcome::too_large};
}

bool Engine::handle_site_signal(const Event& event) {
  if (const auto* change = builtin_if<SitesChanged>(event)) {
    outboxes_.set_sites(change->sites);
    enqueue(
        [this, sites = change->sites] { callbacks_.call("on_sites", options_.on_sites, sites); });
    requests_.set_sites(change->sites);
  } else if (const auto* loss = builtin_if<SiteLoss>(event)) {
    enqueue([this, site = loss->site] {
      callbacks_.call("on_site_loss", options_.on_site_loss, site);
    });
  } else if (const auto* gone = builtin_if<RemoteMemberGone>(event)) {
    requests_.release_remote(gone->member, gone->site);
  } else if (const auto* switches = signal_if<SiteSwitches>(event)) {
    const std::lock_guard lock(mutex_);
    site_switches_ = *switches;
    changed_.notify_all();
  } else if (const auto* wanted = signal_if<SnapshotWanted>(event)) {
    enqueue([this, copy = *wanted] { post(Signal{take_snapshot(copy)}); });
  } else if (const auto* ended = signal_if<PushEnded>(event)) {
    end_push(*ended);
  } else {
    return false;
  }
  return true;
}

}  // namespace covey
