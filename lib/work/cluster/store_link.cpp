#include "cluster/store_link.h"

#include <fmt/core.h>

namespace covey::cluster {
namespace {

/// A request also ends when its node leaves the view, which a silent one does before this.
constexpr Duration store_request_timeout = std::chrono::seconds(10);

}  // namespace

void StoreLink::attach(Cluster& cluster, store::ClusterMemory& memory) {
  cluster_ = &cluster;
  const auto serve = [&cluster, &memory](const std::string& from, std::string_view data,
                                         const ReplyTo& asker) {
    const std::string answer = memory.serve(from, data);
    if (asker) cluster.reply(asker, answer);
  };
  cluster.listen(Topic::memory_store, {.on_message = serve});
}

std::vector<std::string> StoreLink::members() const {
  return cluster_ != nullptr ? cluster_->members() : std::vector<std::string>();
}

std::string StoreLink::request(const std::string& node, const std::string& data) {
  Reply reply = cluster_->request(Topic::memory_store, node, data, store_request_timeout);
  if (reply.status == Status::ok) return std::move(reply.data);
  throw store::Unreachable(
      fmt::format("no answer from the memory store of {} ({})", node, to_string(reply.status)));
}

void StoreLink::notify(const std::string& node, const std::string& data) {
  if (cluster_ != nullptr) cluster_->send(Topic::memory_store, node, data);
}

}  // namespace covey::cluster
