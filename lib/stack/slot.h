#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "stack/dispatcher.h"
#include "stack/stack.h"
#include "stack/stack_environment.h"

namespace covey {

class Slot;

/// What the layers of one stack share.
struct StackState {
  Host& host;
  ResolvedStack resolved;
  std::string cluster;
  LogSink log;
  std::function<void(const Endpoint&)> on_other_cluster;
  Member self;
  WireInfo wire;
  std::map<std::string, std::uint64_t> counters;
  std::set<std::string> gauges;
  Dispatcher dispatcher;
  std::vector<std::unique_ptr<Slot>> slots;
};

/// One layer's place in a stack. It is the `Environment` through which that layer reaches
/// everything else.
class Slot final : public StackEnvironment {
 public:
  Slot(StackState& stack, std::string name);

  /// Takes the layer that was created with this environment.
  void hold(std::unique_ptr<Protocol> layer);
  Protocol& layer() const { return *layer_; }
  const std::string& name() const { return name_; }
  /// The transport calls this once it has bound its socket, since no other layer knows these facts.
  void set_wire(const WireInfo& wire);

  const Member& self() const override { return stack_.self; }
  const std::string& cluster() const override { return stack_.cluster; }
  std::size_t max_payload() const override;
  std::uint16_t tag() const override { return tag_; }
  void pass_up(Batch&& batch) override;
  void pass_down(Batch&& batch) override;
  void pass_up(Event&& event) override;
  void pass_down(Event&& event) override;
  TimePoint now() const override { return stack_.host.now(); }
  TimerId start_timer(Duration delay, std::function<void()> action) override;
  void cancel_timer(TimerId timer) override { stack_.host.cancel_timer(timer); }
  std::uint64_t random() override { return stack_.host.random(); }
  void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) override;
  void run_off_loop(std::function<void()> job, std::function<void()> done) override;
  void log(LogLevel level, std::string_view text) override;
  std::uint64_t& counter(std::string_view name) override;
  std::uint64_t& gauge(std::string_view name) override;

  Host& host() override { return stack_.host; }
  void enter(std::function<void()> action) override;
  const ResolvedStack& resolved() const override { return stack_.resolved; }
  const WireInfo& wire() const override { return stack_.wire; }
  const std::function<void(const Endpoint&)>& on_other_cluster() const override {
    return stack_.on_other_cluster;
  }
  void advertise(const std::string& key, std::string value) override;

 private:
  /// Wraps an action so that it does nothing if the host calls it after the stack is gone.
  std::function<void()> guarded(std::function<void()> action);

  StackState& stack_;
  std::size_t index_;
  std::string name_;
  std::uint16_t tag_;
  std::shared_ptr<Slot*> alive_ = std::make_shared<Slot*>(this);
  std::unique_ptr<Protocol> layer_;
};

}  // namespace covey
