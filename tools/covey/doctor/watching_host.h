#pragma once

#include "doctor/survey.h"
#include "transports/loop.h"

namespace covey::tool::doctor {

/// The real machine, except that it notes what passes the transport's wire, and that it stays off
/// the ports of a member that runs on this host.
class WatchingHost final : public Host, WireReceiver {
 public:
  WatchingHost(Survey& survey, const std::string& cluster);

  /// Calls `step` ten times a second, until it returns true or the time is up.
  void run(Duration limit, const std::function<bool()>& step);

  TimePoint now() const override { return loop_.now(); }
  TimerId start_timer(Duration delay, std::function<void()> action) override {
    return loop_.start_timer(delay, std::move(action));
  }
  void cancel_timer(TimerId timer) override { loop_.cancel_timer(timer); }
  std::uint64_t random() override { return loop_.random(); }
  void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) override {
    loop_.resolve(host, std::move(done));
  }
  void run_off_loop(std::function<void()> job, std::function<void()> done) override {
    loop_.run_off_loop(std::move(job), std::move(done));
  }
  std::unique_ptr<Wire> open_wire(const ResolvedLayer& transport, Environment& environment,
                                  WireReceiver& receiver) override;
  std::shared_ptr<Disk> open_disk(const std::string& folder) override {
    return loop_.open_disk(folder);
  }
  Endpoint external_address(const std::string& written, const Endpoint& bound) override {
    return loop_.external_address(written, bound);
  }
  std::unique_ptr<SideListener> listen(const Endpoint& first, int range) override {
    return loop_.listen(first, range);
  }
  std::unique_ptr<SideSocket> watch(const Endpoint& local, const Endpoint& peer,
                                    std::uint64_t token,
                                    std::function<void(WatchEvent)> report) override {
    return loop_.watch(local, peer, token, std::move(report));
  }

 private:
  std::unique_ptr<Wire> open_beside_member(ResolvedLayer transport, Environment& environment);
  void receive(Bytes frame, const Endpoint& source) override;
  void note_mismatch(const std::string& cause) override { survey_.mismatches.insert(cause); }

  Survey& survey_;
  std::uint64_t cluster_;
  Loop loop_;
  MemberId self_{};
  WireReceiver* transport_ = nullptr;
};

}  // namespace covey::tool::doctor
