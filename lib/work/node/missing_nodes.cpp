#include "node/missing_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "config/text.h"
#include "node/store_access.h"
#include "runtime/node_set.h"

namespace covey::node {
namespace {

constexpr Duration absence_look_interval = std::chrono::seconds(1);
constexpr std::string_view listing_prefix = "started/";

/// A node's entry among the store's settings.
struct Listing {
  std::string identity;  ///< The store's. A copy that has been given another has no such node.
  store::WallTime started = 0;
  std::string site;
};

std::string listing_key(const std::string& node) {
  return std::string(listing_prefix) + node;
}

std::map<std::string, Listing> listings_in(const store::ClusterSettings& settings) {
  std::map<std::string, Listing> found;
  for (const auto& [key, text] : settings) {
    if (!key.starts_with(listing_prefix)) continue;
    Listing& listing = found[key.substr(listing_prefix.size())];
    std::istringstream words(text);
    std::getline(words >> listing.identity >> listing.started >> std::ws, listing.site);
  }
  return found;
}

std::map<std::string, std::int64_t> renewals_by_node(store::Store& store) {
  const std::string prefix = store::node_lease("");
  std::map<std::string, std::int64_t> renewals;
  for (const store::Lease& lease : store.leases(prefix))
    renewals[lease.name.substr(prefix.size())] = lease.renewals;
  return renewals;
}

std::string reason_for(const std::string& departure) {
  if (departure == to_string(LeaveReason::crashed)) return "its process has died";
  if (departure == to_string(LeaveReason::left)) return "it stopped after a fault";
  return departure.empty() ? "it went without stopping" : "it stopped answering";
}

/// Charges the work to the missing nodes that its pin names. The scheduler knows nothing of those,
/// and takes the pin for a misspelling, so its reason is replaced, and dropped from the warnings.
void attribute(StuckWork& work, ClusterStatus& status) {
  const runtime::NodeSet pin(work.pin);
  std::vector<std::string> names;
  for (MissingNode& node : status.missing) {
    if (!pin.contains(node.name, node.site)) continue;
    node.stuck += work.count;
    names.push_back(node.name);
  }
  if (names.empty()) return;
  const std::string subject = fmt::format("step {} of process {} must run on {}, but no running",
                                          work.step, work.process, work.pin);
  std::erase_if(status.warnings, [&](const auto& text) { return text.find(subject) != text.npos; });
  const std::string missing = config::join(names);
  work.reason = fmt::format("step {} must run on {}, {} missing", work.step, work.pin,
                            missing == work.pin ? "which is"
                            : names.size() == 1 ? "and " + missing + " is"
                                                : "and " + missing + " are");
}

}  // namespace

void MissingNodes::start() {
  const std::lock_guard lock(life_mutex_);
  if (stopped_) return;
  // A failure is made up for at the next look.
  if (store_.shared()) runtime::attempt([&](store::Store&) { list_this_node(); }, store_);
  thread_ = std::jthread([this](const std::stop_token& stop) { follow(stop); });
}

void MissingNodes::stop(bool orderly) {
  const std::lock_guard lock(life_mutex_);
  stopped_ = true;
  // Otherwise the thread is joined later, as it may be waiting for a store that is away.
  if (!thread_.request_stop() || !orderly || !store_.shared()) return;
  thread_.join();
  const auto unlist = [&](store::ClusterSettings& all) { all.erase(listing_key(cluster_.node())); };
  runtime::attempt([&](store::Store& store) { store.edit_settings(unlist); }, store_);
}

void MissingNodes::follow(const std::stop_token& stop) {
  std::condition_variable_any pause;
  while (!stop.stop_requested()) {
    runtime::attempt([&](store::Store&) { look(); }, store_);
    std::unique_lock lock(mutex_);
    pause.wait_for(lock, stop, absence_look_interval, [] { return false; });
  }
}

void MissingNodes::list_this_node() {
  const std::string identity = store_.identity();
  const auto leased = renewals_by_node(store_);
  store_.edit_settings([&](store::ClusterSettings& settings) {
    settings[listing_key(cluster_.node())] =
        fmt::format("{} {} {}", identity, store::wall_time(), site_);
    const auto listings = listings_in(settings);
    std::multimap<store::WallTime, std::string> removable;
    for (const auto& [name, listing] : listings) {
      if (!leased.contains(name))
        removable.emplace(listing.identity == identity ? listing.started : 0, name);
    }
    std::size_t left = listings.size();
    for (const auto& [started, name] : removable) {
      if (started == 0 || left > most_listed) left -= settings.erase(listing_key(name));
    }
  });
}

void MissingNodes::look() {
  ClusterStatus seen;
  cluster_.describe(seen);
  std::unique_lock lock(mutex_);
  note_views(seen.views);
  if (!store_.shared()) return;
  const auto departed = departures_;
  const std::vector<std::string> members = members_;
  lock.unlock();

  const std::string identity = store_.identity();
  auto listings = listings_in(store_.settings());
  std::erase_if(listings, [&](const auto& entry) { return entry.second.identity != identity; });
  if (listings.erase(cluster_.node()) == 0) list_this_node();
  for (const std::string& name : members) listings.erase(name);
  const auto renewals =
      listings.empty() ? std::map<std::string, std::int64_t>() : renewals_by_node(store_);
  lock.lock();
  std::map<std::string, Absentee> absent;
  for (const auto& [name, listing] : listings) {
    Absentee& now = absent[name] = {listing.site, renewals.contains(name) ? renewals.at(name) : -1};
    const auto before = absentees_.find(name);
    now.confirmed = before != absentees_.end();
    now.renews = now.confirmed && now.renewals >= 0 && now.renewals != before->second.renewals;
  }
  absentees_ = std::move(absent);
  // The list was read after these had gone, so one that it lacks has stopped or been forgotten.
  for (const auto& [name, departure] : departed) {
    if (!listings.contains(name) && std::ranges::count(members, name) == 0) departures_.erase(name);
  }
}

void MissingNodes::note_views(const std::vector<ViewRecord>& views) {
  const auto noted = std::ranges::find_if(views, [&](const ViewRecord& view) {
    return view.channel == "load" && std::pair(view.time, view.number) == last_view_;
  });
  for (auto view = noted == views.end() ? views.begin() : noted + 1; view != views.end(); ++view) {
    if (view->channel != "load") continue;
    last_view_ = {view->time, view->number};
    members_ = view->members;
    for (const auto& [name, reason] : view->departed) {
      if (departures_.size() < most_listed) departures_[name] = {view->time, reason};
    }
    for (const std::string& name : view->members) departures_.erase(name);
  }
  if (store_.shared()) return;
  std::erase_if(departures_, [](const auto& entry) {
    return entry.second.reason == to_string(LeaveReason::left);
  });
}

std::map<std::string, MissingNode> MissingNodes::missing() const {
  std::map<std::string, MissingNode> found;
  for (const auto& [name, departure] : departures_) {
    if (departure.reason != to_string(LeaveReason::left)) found[name] = {name};
  }
  for (const auto& [name, absentee] : absentees_) {
    if (absentee.confirmed || found.contains(name))
      found[name] = {name, absentee.site, absentee.renews};
  }
  for (auto& [name, node] : found) {
    const auto departure = departures_.find(name);
    const bool seen = departure != departures_.end();
    if (seen) node.since = departure->second.time;
    node.reason = node.running ? fmt::format("it still uses the store, but {} does not reach it",
                                             cluster_.node())
                               : reason_for(seen ? departure->second.reason : "");
  }
  return found;
}

void MissingNodes::describe(ClusterStatus& status) {
  const std::lock_guard lock(mutex_);
  note_views(status.views);
  std::map<std::string, MissingNode> found = missing();
  for (const NodeStatus& present : status.nodes) found.erase(present.name);
  for (auto& [name, node] : found) status.missing.push_back(std::move(node));
  for (StuckWork& work : status.stuck) attribute(work, status);
}

bool MissingNodes::forget(const std::string& name) {
  if (std::ranges::count(cluster_.members(), name) > 0)
    throw ConfigError(fmt::format("{} is running", config::excerpt(name)));
  bool known = false;
  if (store_.shared()) {
    using_store([&] {
      if (renewals_by_node(store_).contains(name)) {
        throw ConfigError(
            fmt::format("{} still has its lease, so it may be running", config::excerpt(name)));
      }
      store_.edit_settings([&](store::ClusterSettings& settings) {
        known = settings.erase(listing_key(name)) > 0 || known;
      });
    });
  }
  const std::lock_guard lock(mutex_);
  return departures_.erase(name) + absentees_.erase(name) > 0 || known;
}

void add_unreached(std::vector<Steered>& outcomes, const ClusterStatus& status) {
  const auto add = [&](const std::string& name, const std::string& why) {
    if (std::ranges::count(outcomes, name, &Steered::node) == 0)
      outcomes.push_back({name, why, false, false});
  };
  for (const MissingNode& node : status.missing) add(node.name, "it is missing: " + node.reason);
  for (const NodeStatus& node : status.nodes)
    add(node.name, "no answer, since the distribution channel does not reach it");
  std::ranges::sort(outcomes, {}, &Steered::node);
}

}  // namespace covey::node
