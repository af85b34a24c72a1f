#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "base/limits.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "discovery/discovery.h"
#include "stack/rate_limit.h"
#include "stack/timer.h"

namespace covey {
namespace {

constexpr std::size_t max_directory_entries = 4 * limits::members;

/// One access to the directory: what to add, remove or list, and the result.
struct Visit {
  std::optional<Endpoint> add;
  std::vector<Endpoint> remove;
  /// If this is set beforehand, the directory's entries are read into it.
  std::optional<std::vector<Endpoint>> entries;
  bool last = false;
  std::optional<std::string> error;
  /// The error is one that trying again is unlikely to cure.
  bool refused = false;
};

/// Shared with the off-loop jobs, which may outlive the layer and overtake each other.
class SharedDirectory {
 public:
  explicit SharedDirectory(std::unique_ptr<Directory> directory)
      : directory_(std::move(directory)) {}

  void make(Visit& visit) {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    closed_ = visit.last;
    // A member that may not write can still find those that could.
    attempt(visit, [&] {
      if (visit.add) directory_->add(*visit.add);
      for (const Endpoint& endpoint : visit.remove) directory_->remove(endpoint);
    });
    if (visit.entries && !attempt(visit, [&] { visit.entries = directory_->list(); })) {
      visit.entries.reset();
    }
  }

 private:
  template <typename Action>
  static bool attempt(Visit& visit, Action action) {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      if (visit.error) return false;
      visit.error = error.what();
      visit.refused = dynamic_cast<const ConfigError*>(&error) != nullptr;
      return false;
    }
  }

  std::mutex mutex_;
  std::unique_ptr<Directory> directory_;
  bool closed_ = false;
};

class DirectoryDiscovery final : public Discovery {
 public:
  DirectoryDiscovery(Environment& environment, std::unique_ptr<Directory> directory,
                     const DirectoryOptions& options)
      : Discovery(environment),
        directory_(std::make_shared<SharedDirectory>(std::move(directory))),
        stale_after_(options.stale_after),
        list_interval_(std::max(options.list_interval, shortest_list_pause)),
        obstacle_(options.needed_to_found ? "discovery has had no answer" : "") {}

  void notify_down(Event&& event) override {
    if (std::holds_alternative<Connect>(event)) last_change_ = env().now();
    if (std::holds_alternative<Left>(event)) sign_off();
    Discovery::notify_down(std::move(event));
  }

 private:
  const Endpoint& own_endpoint() const { return env().self().endpoint; }

  void find() override {
    for (const auto& [endpoint, since] : outsiders_) ask(endpoint);
    if (!busy_ && (!last_listing_ || env().now() - *last_listing_ >= list_pause())) {
      last_listing_ = env().now();
      set_out({.remove = stale_entries(), .entries = std::vector<Endpoint>()});
    }
    if (view() != nullptr) return;
    if (!obstacle_.empty()) return report_searching(obstacle_);
    if (busy_ && !visited_) report_searching();
  }

  /// Separate groups are likeliest just after a start or a change of view.
  Duration list_pause() const {
    return std::clamp((env().now() - last_change_) / 4, shortest_list_pause, list_interval_);
  }

  /// This member's entry is written again and again, because a coordinator on the other side of a
  /// partition may have removed it as stale.
  void renew() {
    listed_ = false;
    // Only a listing can show that a failing directory works again.
    if (!busy_) set_out(failing_ ? Visit{.entries = std::vector<Endpoint>()} : Visit{});
  }

  void sign_off() {
    renewal_.stop();
    set_out({.remove = {own_endpoint()}, .last = true});
    left_ = true;
  }

  void set_out(Visit plan) {
    // Behind a tunnel nobody has an address, and the router finds the members.
    if (left_ || own_endpoint().empty()) return;
    if (!listed_ && !plan.last) plan.add = own_endpoint();
    busy_ = true;
    auto visit = std::make_shared<Visit>(std::move(plan));
    env().run_off_loop([directory = directory_, visit] { directory->make(*visit); },
                       [this, visit] { come_back(*visit); });
  }

  void come_back(const Visit& visit) {
    busy_ = false;
    visited_ = true;
    if (left_) return;
    report(visit.error);
    if (visit.add) listed_ = !visit.error;
    const Duration retry = std::min(stale_after_ / 4, std::max(retry_pause, list_pause()));
    renewal_.start_within(listed_ ? stale_after_ / 4 : retry);
    if (visit.entries) take_in(*visit.entries);
    if (view() == nullptr && !obstacle_.empty()) review_obstacle(visit);
  }

  void review_obstacle(const Visit& visit) {
    if (visit.error || visit.entries) obstacle_ = visit.error.value_or("");
    report_searching(obstacle_);
    if (!visit.refused) return refused_since_.reset();
    if (!refused_since_) refused_since_ = env().now();
    if (env().now() - *refused_since_ < refusal_patience) return;
    env().pass_up(builtin_signal(Fatal{obstacle_, Fatal::Kind::misconfigured}));
  }

  void report(const std::optional<std::string>& error) {
    if (error) ++env().counter("failures");
    if (!failing_) reminders_ = RateLimit();
    if (error && reminders_.allow(env().now())) {
      env().log(LogLevel::warning, fmt::format("{}; it will be tried again", *error));
    }
    if (!error && failing_) env().log(LogLevel::info, "discovery works again");
    failing_ = error.has_value();
  }

  void take_in(const std::vector<Endpoint>& entries) {
    std::set<Endpoint> insiders{own_endpoint()};
    if (view()) {
      for (const Member& member : view()->members) insiders.insert(member.endpoint);
    }
    std::map<Endpoint, TimePoint> outsiders;
    for (const Endpoint& entry : entries) {
      if (outsiders.size() == max_directory_entries) break;
      if (entry.family != own_endpoint().family || insiders.contains(entry)) continue;
      const auto known = outsiders_.find(entry);
      outsiders[entry] = known == outsiders_.end() ? env().now() : known->second;
      if (known == outsiders_.end()) ask(entry);
    }
    outsiders_ = std::move(outsiders);
  }

  void on_view(const View& view) override {
    last_change_ = env().now();
    for (const Member& member : view.members) outsiders_.erase(member.endpoint);
    if (view.coordinator().id != self_id()) outsiders_.clear();
  }

  /// Staleness is measured on this member's own clock, so that the hosts' clocks need not agree.
  std::vector<Endpoint> stale_entries() {
    std::vector<Endpoint> stale;
    for (auto& [endpoint, since] : outsiders_) {
      if (!view() || env().now() - since < stale_after_) continue;
      stale.push_back(endpoint);
      since = env().now();
    }
    return stale;
  }

  static constexpr Duration retry_pause = std::chrono::seconds(1);
  static constexpr Duration shortest_list_pause = std::chrono::milliseconds(200);
  /// A server that has just started, or rights that were just granted, cause brief refusals.
  static constexpr Duration refusal_patience = std::chrono::seconds(5);

  std::shared_ptr<SharedDirectory> directory_;
  Duration stale_after_;
  Duration list_interval_;
  /// Why this member must not found a group yet; empty if it may.
  std::string obstacle_;
  std::optional<TimePoint> refused_since_;
  /// The endpoints that are listed but not in the view, each with the time since which that has
  /// been so.
  std::map<Endpoint, TimePoint> outsiders_;
  TimePoint last_change_;
  std::optional<TimePoint> last_listing_;
  RateLimit reminders_;
  Timer renewal_{env(), [this] { renew(); }};
  bool listed_ = false;
  bool busy_ = false;
  bool visited_ = false;
  bool failing_ = false;
  bool left_ = false;
};

}  // namespace

std::unique_ptr<Protocol> create_discovery(Environment& environment,
                                           std::unique_ptr<Directory> directory,
                                           Duration stale_after) {
  return create_discovery(environment, std::move(directory), DirectoryOptions{stale_after});
}

std::unique_ptr<Protocol> create_discovery(Environment& environment,
                                           std::unique_ptr<Directory> directory,
                                           const DirectoryOptions& options) {
  return std::make_unique<DirectoryDiscovery>(environment, std::move(directory), options);
}

}  // namespace covey
