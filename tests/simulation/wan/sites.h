#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "replica.h"
#include "simulation/group/scenario.h"
#include "stack/site_control.h"

namespace covey::sim {

struct ResidentOptions {
  bool keeps_state = false;
  int level = feature_level;
};

/// A member at a site. It numbers what it sends, and fails the test for anything that it is
/// delivered twice, out of order, or after a gap of which it was not told. If it keeps a state,
/// its replica takes the multicasts in its place.
class Resident final : Application {
 public:
  Resident(Network& network, Machine machine, std::string site, const std::string& stack,
           const ResidentOptions& options);

  bool running() const { return stack_ != nullptr; }
  bool paused() const { return host_->paused(); }
  void kill();
  void leave();
  void stall(bool stalled) { stack_->send(Pause{stalled}); }
  void switch_site(const std::string& other, bool offline) {
    stack_->send(Signal{SwitchSite{other, offline}});
  }
  void push_state(const std::string& to, Duration timeout = 60s) {
    stack_->send(Signal{PushState{1, to, timeline_.now() + timeout}});
  }
  void pause(Duration duration);

  /// Each returns false, and sends nothing, if a channel would refuse or wait.
  bool multicast(std::size_t size = 100, bool unreliable = false);
  /// Multicasts a change for the replicas.
  bool change_state(bool this_site_only = false);
  bool send(const Resident& to) { return send(to.self.id, to.site); }
  bool send(MemberId to, const std::string& at);

  std::size_t multicasts_from(const Resident& sender) {
    return heard_[{sender.self.id, true}].count;
  }
  std::size_t unicasts_from(const Resident& sender) {
    return heard_[{sender.self.id, false}].count;
  }
  bool has_last_of(const Resident& sender) {
    return heard_[{sender.self.id, true}].last == sender.sent;
  }
  bool reaches(const std::string& other) const { return std::ranges::count(sites(), other) > 0; }
  const std::vector<std::string>& sites() const { return site_events.back(); }
  std::uint64_t counter(const std::string& name) const { return stack_->counters()[name]; }

  const Machine machine;
  const std::string site;
  Member self;
  std::size_t view_size = 0;
  std::vector<std::vector<std::string>> site_events{{}};
  std::map<std::string, std::size_t> losses;
  std::string last_sender;
  std::string warnings;
  std::uint64_t sent = 0;  ///< Multicasts.
  std::unique_ptr<Replica> replica;
  bool failed = false;  ///< As a channel does that has no state left.

 private:
  struct Heard {
    std::uint64_t last = 0;
    std::size_t count = 0;
    std::size_t losses = 0;  ///< Reported for its site when the last arrived.
  };

  bool can_send() const { return running() && !host_->paused() && view_size > 0 && !blocked_; }
  void deliver(Batch&& batch) override;
  void notify(Event&& event) override;

  Timeline& timeline_;
  bool blocked_ = false;
  std::uint64_t unicasts_ = 0;
  std::uint64_t local_changes_ = 0;
  std::map<std::pair<MemberId, bool>, Heard> heard_;
  std::unique_ptr<SimulatedHost> host_;
  std::unique_ptr<Stack> stack_;
};

/// Sites named a, b, c and so on, with multicast within each and TCP bridges between them.
class Sites {
 public:
  static constexpr std::size_t machines_per_site = 4;

  /// Each bridge is the letters of its sites. The layers `below` go below RELAY2.
  Sites(std::vector<std::string> bridges, std::uint64_t seed, std::string below = "");

  /// Fills each site up to so many members, the first as its master, and waits until all sites are
  /// up.
  void form(std::size_t size);
  Resident& start(char site, std::size_t place);
  /// The latest member started in that place.
  Resident& at(char site, std::size_t place);
  std::vector<Resident*> live();

  void cut(char one, char other);
  void run_for(Duration duration) { timeline.run_for(duration); }
  Duration await(Duration limit, const std::function<bool()>& condition);
  void await_all_sites(Duration limit);
  /// Every live member multicasts once, and all must get it.
  void exchange();

  Timeline timeline;
  Network network{timeline};
  std::string relay_attributes;
  ResidentOptions options;  ///< For the members that start from now on.
  std::string layers;
  std::map<char, std::string> forwards;  ///< XML.

 private:
  std::string stack_of(char site) const;

  std::vector<std::string> bridges_;
  std::string names_;
  std::deque<Resident> residents_;
};

}  // namespace covey::sim
