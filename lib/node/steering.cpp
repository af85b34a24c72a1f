#include "node/steering.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "config/text.h"
#include "work/steering.pb.h"

namespace covey::node {
namespace {

constexpr Duration order_timeout = std::chrono::seconds(10);

std::string encode_order(const Order& order) {
  wire::SteeringOrder out;
  for (const auto& [key, value] : order.settings) {
    wire::SteeringOrder::Setting& setting = *out.add_settings();
    setting.set_key(key);
    setting.set_value(value);
  }
  out.set_queue(order.queue);
  out.set_paused(order.paused);
  return out.SerializeAsString();
}

std::future<Reply> ask(cluster::Cluster& cluster, const std::string& node,
                       const std::string& data) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  const Status status =
      cluster.request(cluster::Topic::steering, node, data, order_timeout,
                      [promise](Reply got) { promise->set_value(std::move(got)); });
  if (status != Status::ok) promise->set_value({status});
  return reply;
}

std::string error_in(std::future<Reply>& pending) {
  try {
    const Reply reply = pending.get();
    return reply.status == Status::ok ? reply.data
                                      : fmt::format("no answer ({})", to_string(reply.status));
  } catch (const std::future_error&) {
    return "no answer, since this node is stopping";
  }
}

}  // namespace

Steering::Steering(cluster::Cluster& cluster, std::function<void(const Order&)> obey)
    : cluster_(cluster), obey_(std::move(obey)) {
  const auto on_order = [this](const std::string&, std::string_view data, const ReplyTo& asker) {
    obeying_.post(
        [this, copy = std::string(data), asker] { cluster_.reply(asker, receive(copy)); });
  };
  cluster.listen(cluster::Topic::steering, {.on_message = on_order});
}

std::string Steering::receive(const std::string& data) const {
  wire::SteeringOrder in;
  if (!in.ParseFromString(data)) return "the order is malformed";
  Order order{{}, in.queue(), in.paused()};
  for (const auto& setting : in.settings()) order.settings[setting.key()] = setting.value();
  try {
    obey_(order);
    return {};
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::vector<Steered> Steering::give(const Order& order, const std::string& target) {
  const std::string& self = cluster_.node();
  const bool all = target == all_nodes;
  std::vector<std::string> others = cluster_.members();
  std::erase_if(others, [&](const auto& name) { return name == self || (!all && name != target); });

  std::vector<Steered> results;
  if (all || target.empty() || target == self) {
    obey_(order);
    results.push_back({self});
  } else if (others.empty()) {
    throw ConfigError(fmt::format("{} sees no node named {}", self, config::excerpt(target)));
  }
  const std::string data = encode_order(order);
  std::vector<std::future<Reply>> replies;
  replies.reserve(others.size());
  for (const std::string& name : others) replies.push_back(ask(cluster_, name, data));
  for (std::size_t i = 0; i < others.size(); ++i) {
    results.push_back({others[i], error_in(replies[i])});
  }
  std::ranges::sort(results, {}, &Steered::node);
  return results;
}

}  // namespace covey::node
