#include "node/steering.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <future>

#include "config/text.h"
#include "work/steering.pb.h"

namespace covey::node {
namespace {

constexpr Duration order_timeout = std::chrono::seconds(10);

/// Shows that the sender knows the token, without giving it to a node that does not.
std::string proof_of(wire::SteeringOrder order, const std::string& token, const std::string& to) {
  order.clear_proofs();
  const std::string text = to + '\0' + order.SerializeAsString();
  std::string proof(32, '\0');
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(proof.data()), nullptr) == nullptr) {
    throw Error("OpenSSL cannot compute an HMAC");
  }
  return proof;
}

/// Only admins' tokens count. With any other, its holder could start a node of their own on which
/// it is an admin's, and steer the rest from there.
std::vector<std::string> proofs_of(const wire::SteeringOrder& order, const Tokens& tokens,
                                   const std::string& to) {
  std::vector<std::string> proofs;
  for (const Token& token : *tokens) {
    if (token.role == Role::admin) proofs.push_back(proof_of(order, token.secret, to));
  }
  return proofs;
}

void check_proofs(const wire::SteeringOrder& order, const Tokens& tokens, const std::string& self) {
  if (tokens->empty()) return;
  for (const std::string& wanted : proofs_of(order, tokens, self)) {
    for (const std::string& given : order.proofs()) {
      if (given.size() != wanted.size()) continue;
      if (CRYPTO_memcmp(given.data(), wanted.data(), wanted.size()) == 0) return;
    }
  }
  throw Error(fmt::format("{0} has a token, and the node that was asked has {1}; ask {0} itself",
                          self,
                          order.proofs().empty() ? "none" : "no admin's token in common with it"));
}

std::string encode_order(const Order& order, const Tokens& tokens, const std::string& to) {
  wire::SteeringOrder out;
  for (const auto& [key, value] : order.settings) {
    wire::SteeringOrder::Setting& setting = *out.add_settings();
    setting.set_key(key);
    setting.set_value(value);
  }
  const std::optional<Pause>& pause = order.pause;
  out.set_queue(pause ? pause->queue : 0);
  out.set_paused(pause && pause->until != 0);
  out.set_until(pause ? pause->until : 0);
  out.set_everywhere(pause && pause->everywhere);
  for (const std::string& proof : proofs_of(out, tokens, to)) out.add_proofs(proof);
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

Steered outcome_of(const std::string& node, std::future<Reply>& pending) {
  try {
    const Reply reply = pending.get();
    if (reply.status == Status::ok) return {node, reply.data};
    return {node, fmt::format("no answer ({})", to_string(reply.status)), false};
  } catch (const std::future_error&) {
    return {node, "no answer, since this node is stopping", false};
  }
}

}  // namespace

Pause::Pause(int number, store::WallTime end, bool on_all_nodes)
    : queue(number), until(end), everywhere(on_all_nodes) {
  if (queue < 1 || queue > queue_count) throw ConfigError("queues are numbered from 1 to 9");
}

Steering::Steering(cluster::Cluster& cluster, runtime::WorkerPool& pool, const LiveTokens& tokens,
                   std::function<void(const Order&)> obey)
    : cluster_(cluster), tokens_(tokens), obey_(std::move(obey)) {
  const auto on_order = [this, &pool](const std::string&, std::string_view data,
                                      const ReplyTo& asker) {
    pool.post_in_sequence(EventLoop::steering_sequence, [this, copy = std::string(data), asker] {
      cluster_.reply(asker, receive(copy));
    });
  };
  cluster.listen(cluster::Topic::steering, {.on_message = on_order});
}

std::string Steering::receive(const std::string& data) const {
  wire::SteeringOrder in;
  if (!in.ParseFromString(data)) return "the order is malformed";
  Order order;
  for (const auto& setting : in.settings()) order.settings[setting.key()] = setting.value();
  try {
    check_proofs(in, tokens_.current(), cluster_.node());
    if (in.queue() != 0) order.pause.emplace(in.queue(), in.until(), in.everywhere());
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
  std::vector<std::future<Reply>> replies;
  replies.reserve(others.size());
  for (const std::string& name : others) {
    replies.push_back(ask(cluster_, name, encode_order(order, tokens_.current(), name)));
  }
  for (std::size_t i = 0; i < others.size(); ++i) {
    results.push_back(outcome_of(others[i], replies[i]));
  }
  std::ranges::sort(results, {}, &Steered::node);
  return results;
}

}  // namespace covey::node
