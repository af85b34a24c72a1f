#pragma once

#include <unordered_set>

#include "simulated/network.h"

namespace covey::sim {

/// One process on a simulated machine. Whatever transport a stack names, it gets a simulated wire
/// that behaves like that transport, on the machine's address.
class SimulatedHost final : public Host {
 public:
  SimulatedHost(Network& network, Machine machine) : network_(network), machine_(machine) {}
  ~SimulatedHost() override;

  Machine machine() const { return machine_; }
  bool paused() const { return process_->paused; }
  void pause() { process_->paused = true; }
  void resume() { timeline().resume(process_); }

  /// From now on, the process's clock runs so much faster than the true one.
  void set_clock_rate(double rate);
  /// When the process's clock shows that time.
  TimePoint true_time(TimePoint shown) const;
  /// From now on, a job off the loop takes a random time up to this, rather than a millisecond.
  void set_longest_job(Duration time) { longest_job_ = time; }

  TimePoint now() const override;
  std::chrono::system_clock::time_point time_of_day() const override {
    return std::chrono::system_clock::time_point(now().time_since_epoch());
  }
  TimerId start_timer(Duration delay, std::function<void()> action) override;
  void cancel_timer(TimerId timer) override { timers_.erase(timer); }
  std::uint64_t random() override { return timeline().random(); }
  void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) override;
  void run_off_loop(std::function<void()> job, std::function<void()> done) override;
  std::shared_ptr<const IndexedView> share_view(const ViewId& previous, const ViewId& next,
                                                const MakeView& make) override;
  std::unique_ptr<Wire> open_wire(const ResolvedLayer& transport, Environment& environment,
                                  WireReceiver& receiver) override;
  std::shared_ptr<Disk> open_disk(const std::string& /*folder*/) override {
    return network_.disk(machine_);
  }
  Endpoint external_address(const std::string& /*written*/, const Endpoint& bound) override {
    return bound;
  }
  std::unique_ptr<SideListener> listen(const Endpoint& first, int range) override;
  std::unique_ptr<SideSocket> watch(const Endpoint& local, const Endpoint& peer,
                                    std::uint64_t token,
                                    std::function<void(WatchEvent)> report) override;

 private:
  Timeline& timeline() const { return network_.timeline(); }
  Endpoint free_endpoint(std::int64_t first, std::int64_t range);

  Network& network_;
  Machine machine_;
  std::shared_ptr<Process> process_ = std::make_shared<Process>();
  std::unordered_set<TimerId> timers_;
  std::uint64_t last_timer_ = 0;
  double clock_rate_ = 1;
  TimePoint drifting_since_;
  Duration longest_job_{};
};

}  // namespace covey::sim
