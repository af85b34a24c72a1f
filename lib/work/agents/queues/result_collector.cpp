#include "agents/queues/result_collector.h"

#include <algorithm>

namespace covey::agents {
namespace {

constexpr Duration poll_interval = std::chrono::milliseconds(500);

}  // namespace

bool ResultCollector::advance() {
  if (pending_.empty() || context_.now() < next_poll_) return false;
  next_poll_ = context_.now() + poll_interval;
  pending_.lose([&](std::uint64_t, const std::string& node) {
    return !node.empty() && !context_.is_member(node);
  });
  context_.send_to_all(Poll{pending_.token(), pending_.next_batch()});
  return true;
}

void ResultCollector::receive(const std::string& from, const Body& body) {
  const std::int64_t token = pending_.token();
  if (const auto* done = std::get_if<Results>(&body); done && done->token == token) {
    for (const auto& [batch, result] : done->batches)
      pending_.settle(batch, result, from, context_.now());
  } else if (const auto* has = std::get_if<PollReply>(&body); has && has->token == token) {
    pending_.lose([&](std::uint64_t batch, const std::string& node) {
      return node == from && batch < has->next_batch &&
             !std::ranges::binary_search(has->batches, batch);
    });
  } else if (std::holds_alternative<Leaving>(body)) {
    pending_.recall([&](std::uint64_t, const std::string& node) { return node == from; });
  }
}

}  // namespace covey::agents
