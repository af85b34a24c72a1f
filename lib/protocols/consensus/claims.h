#pragma once

#include <map>

#include "consensus/client.h"

namespace covey::raft {

/// What has become of a claim. Any number of `held` reports may come before one of the others,
/// which is the last.
struct ClaimReport {
  enum class Kind {
    held,    ///< Nobody else gets the lock before `until`.
    taken,   ///< Another had the lock for as long as the claim could wait.
    failed,  ///< The voters refused, or did not answer in time.
    lost,    ///< The lease has run out.
  };

  Kind kind;
  std::uint64_t token = 0;
  TimePoint until = {};
  wire::Outcome failure = {};
};

struct ClaimRequest {
  std::string lock;
  std::string value;
  Duration lease;
  bool wait = true;  ///< Whether to queue behind a holder.
  TimePoint wait_until;
  TimePoint deadline;  ///< For the voters' answers; not before `wait_until`.
  std::function<void(const ClaimReport&)> report;
};

/// This member's claims on locks: it makes them, renews their leases, and knows by its own clock
/// when one has run out. A lease counts from before the request was sent, and is a tenth shorter
/// here than at the leader, which allows for clocks that drift and for the holder to stop.
class Claims final : private Client::Listener {
 public:
  /// Names a claim. The caller chooses it.
  using Handle = std::uint64_t;

  Claims(Environment& environment, Peers& peers);

  Client& client() { return client_; }
  void open(Handle handle, ClaimRequest request);
  /// Ends a claim in any state. `done` runs once the voters know, or the lease has run out anyway.
  void release(Handle handle, std::function<void()> done = {});
  void release_all();
  /// Runs `action` once no release is under way.
  void after_releases(std::function<void()> action);

 private:
  struct Claim {
    ClaimRequest request;
    std::uint64_t id = 0;
    std::uint64_t acquiring = 0;  ///< The request, until it is answered.
    std::uint64_t token = 0;
    TimePoint until;
    TimePoint renew_at = TimePoint::max();
    bool told = false;  ///< It has been reported as held.
    bool lost = false;  ///< It is kept only so that it can be released.
  };

  void granted(const wire::Claim& claim) override;
  void leader_changed() override;

  void acquire(Handle handle);
  void take_acquired(Handle handle, TimePoint sent, wire::Outcome&& outcome);
  void renew_due();
  void take_renewed(const std::vector<std::uint64_t>& ids, TimePoint sent,
                    const wire::Outcome& outcome);
  void confirm(Claim& claim, TimePoint sent, std::uint64_t token);
  void tell_if_held(Claim& claim);
  void lose(Claim& claim);
  void give_up(Handle handle, const ClaimReport& report);
  bool is_queued(const Claim& claim) const;
  TimePoint give_up_at(const Claim& claim) const;
  void check();
  void schedule(const Claim& claim);

  Environment& environment_;
  Client client_;
  std::map<Handle, Claim> claims_;
  std::map<std::uint64_t, Handle> handles_;  ///< By the claims' ids.
  bool renewing_ = false;
  std::size_t releasing_ = 0;
  std::function<void()> after_releases_;
  Timer timer_{environment_, [this] { check(); }};
};

}  // namespace covey::raft
