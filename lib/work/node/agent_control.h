#pragma once

#include "covey/agent.h"
#include "node/event_loop.h"

namespace covey::node {

/// An operator's calls on a node's agents. They go straight to the store, on the caller's thread.
class AgentControl final : public Agents {
 public:
  AgentControl(EventLoop& loop, store::Store& store) : loop_(loop), store_(store) {}

  std::vector<AgentStatus> status() const override;
  AgentStatus status(const std::string& id) const override;
  std::int64_t trigger(const std::string& id) override;
  void set_paused(const std::string& id, bool paused) override;
  std::vector<DeadLetter> dead_letters(const std::string& id, const std::string& after,
                                       std::size_t limit) override;
  std::int64_t replay(const std::string& id, const std::vector<std::string>& keys) override;
  std::int64_t dismiss(const std::string& id, const std::vector<std::string>& keys) override;

 private:
  store::AgentReply ask(const std::string& id, const store::AgentRequest& request);

  EventLoop& loop_;
  store::Store& store_;
};

}  // namespace covey::node
