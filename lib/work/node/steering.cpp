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

/// An inquiry and an order each get this long, and an order is valid for no longer.
constexpr std::chrono::milliseconds steering_timeout{3000};

std::int64_t steering_clock() {
  return Clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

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

template <typename Message>
void add_settings(Message& message, const Steering::Settings& settings) {
  for (const auto& [key, value] : settings) {
    wire::SteeringOrder::Setting& setting = *message.add_settings();
    setting.set_key(key);
    setting.set_value(value);
  }
}

template <typename Message>
Steering::Settings settings_in(const Message& message) {
  Steering::Settings settings;
  for (const auto& setting : message.settings()) settings[setting.key()] = setting.value();
  return settings;
}

std::string with_proofs(wire::SteeringOrder order, const Tokens& tokens, const std::string& to) {
  for (const std::string& proof : proofs_of(order, tokens, to)) order.add_proofs(proof);
  return order.SerializeAsString();
}

wire::SteeringOrder inquiry() {
  wire::SteeringOrder out;
  out.set_inquires(true);
  return out;
}

wire::SteeringOrder order_message(const Order& order, std::int64_t clock) {
  wire::SteeringOrder out;
  out.set_clock_ms(clock);
  add_settings(out, order.settings);
  const std::optional<Pause>& pause = order.pause;
  out.set_queue(pause ? pause->queue : 0);
  out.set_paused(pause && pause->until != 0);
  out.set_until(pause ? pause->until : 0);
  out.set_everywhere(pause && pause->everywhere);
  return out;
}

std::future<Reply> ask(cluster::Cluster& cluster, const std::string& node,
                       const std::string& data) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  const Status status =
      cluster.request(cluster::Topic::steering, node, data, steering_timeout,
                      [promise](Reply got) { promise->set_value(std::move(got)); });
  if (status != Status::ok) promise->set_value({status});
  return reply;
}

/// Waits until one of the requests has ended, as each does by its timeout, and takes it out.
auto take_answered(std::map<std::string, std::future<Reply>>& requests) {
  for (;; requests.begin()->second.wait_for(std::chrono::milliseconds(5))) {
    const auto ended = std::ranges::find_if(requests, [](const auto& request) {
      return request.second.wait_for(Duration()) == std::future_status::ready;
    });
    if (ended != requests.end()) return requests.extract(ended);
  }
}

/// The outcome's error is what `error_in` finds in the reply, or else why no reply came.
Steered outcome_of(const std::string& node, std::future<Reply>& pending,
                   const std::function<std::string(const std::string&)>& error_in) {
  try {
    const Reply reply = pending.get();
    if (reply.status == Status::ok) return {node, error_in(reply.data)};
    return {node, fmt::format("no answer ({})", to_string(reply.status)), false};
  } catch (const std::future_error&) {
    return {node, "no answer, since this node is stopping", false};
  }
}

/// Fills `answer` from the reply to an inquiry. The outcome has an error unless that is of use.
Steered outcome_of_inquiry(const std::string& node, std::future<Reply>& pending,
                           wire::SteeringAnswer& answer) {
  Steered outcome = outcome_of(node, pending, [&](const std::string& data) {
    return answer.ParseFromString(data) ? answer.error() : "its answer is malformed";
  });
  outcome.reached = outcome.answered;
  return outcome;
}

}  // namespace

Pause::Pause(int number, store::WallTime end, bool on_all_nodes)
    : queue(number), until(end), everywhere(on_all_nodes) {
  if (queue < 1 || queue > queue_count) throw ConfigError("queues are numbered from 1 to 9");
}

Steering::Steering(cluster::Cluster& cluster, runtime::WorkerPool& pool, const LiveTokens& tokens,
                   std::function<void(const Order&)> obey, std::function<Settings()> changeable)
    : cluster_(cluster),
      tokens_(tokens),
      obey_(std::move(obey)),
      changeable_(std::move(changeable)) {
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
  wire::SteeringAnswer answer;
  try {
    check_proofs(in, tokens_.current(), cluster_.node());
    if (in.inquires()) {
      add_settings(answer, changeable_());
      answer.set_clock_ms(steering_clock());
      return answer.SerializeAsString();
    }
    if (in.clock_ms() < steering_clock() - steering_timeout.count())
      return "the order came too late";
    Order order{settings_in(in)};
    if (in.queue() != 0) order.pause.emplace(in.queue(), in.until(), in.everywhere());
    obey_(order);
    return {};
  } catch (const std::exception& error) {
    answer.set_error(error.what());
    return in.inquires() ? answer.SerializeAsString() : error.what();
  }
}

std::vector<std::string> Steering::others_among(const std::string& target) const {
  const std::string& self = cluster_.node();
  const bool all = target == all_nodes;
  std::vector<std::string> others = cluster_.members();
  std::erase_if(others, [&](const auto& name) { return name == self || (!all && name != target); });
  if (all || target.empty() || target == self || !others.empty()) return others;
  throw ConfigError(fmt::format("{} sees no node named {}", self, config::excerpt(target)));
}

std::vector<Steered> Steering::give(const Order& order, const std::string& target) {
  const std::vector<std::string> others = others_among(target);
  std::vector<Steered> results;
  if (target == all_nodes || others.empty()) {
    obey_(order);
    results.push_back({cluster_.node()});
  }
  const Tokens tokens = tokens_.current();
  std::map<std::string, std::future<Reply>> inquiries;
  for (const std::string& name : others)
    inquiries[name] = ask(cluster_, name, with_proofs(inquiry(), tokens, name));
  // Each order goes as soon as its node has answered, since a wait for another would outdate it.
  std::map<std::string, std::future<Reply>> orders;
  while (!inquiries.empty()) {
    auto next = take_answered(inquiries);
    wire::SteeringAnswer answer;
    const Steered outcome = outcome_of_inquiry(next.key(), next.mapped(), answer);
    if (!outcome.error.empty()) {
      results.push_back(outcome);
      continue;
    }
    orders[outcome.node] =
        ask(cluster_, outcome.node,
            with_proofs(order_message(order, answer.clock_ms()), tokens, outcome.node));
  }
  for (auto& [name, reply] : orders) results.push_back(outcome_of(name, reply, std::identity()));
  std::ranges::sort(results, {}, &Steered::node);
  return results;
}

Steering::Settings Steering::tuning(const std::string& node) {
  if (node == all_nodes) throw ConfigError("name one node");
  if (others_among(node).empty()) return changeable_();
  std::future<Reply> reply = ask(cluster_, node, with_proofs(inquiry(), tokens_.current(), node));
  wire::SteeringAnswer answer;
  const Steered outcome = outcome_of_inquiry(node, reply, answer);
  if (outcome.error.empty()) return settings_in(answer);
  if (outcome.answered) throw ConfigError(outcome.error);
  throw Unavailable(fmt::format("{}: {}", node, outcome.error));
}

}  // namespace covey::node
