#include "simulated_scheduler/node.h"

#include <charconv>

#include "simulated_scheduler/cluster.h"

namespace covey::sim {

Node::Node(Cluster& cluster, scheduler::Settings settings, const scheduler::Catalog& catalog,
           const std::string& holder)
    : core(std::move(settings), timed(catalog), holder, *this), cluster_(cluster), holder_(holder) {
  cluster.time.after({}, process, [this] { tick(); });
}

/// Makes each step take as many virtual microseconds as its document says, and notes its starts.
scheduler::Catalog Node::timed(scheduler::Catalog catalog) {
  for (auto& [name, definition] : catalog) {
    for (scheduler::StepDefinition& step : definition.steps) {
      if (!step.service) continue;
      // Steps in the process are batched by their real time, which no seed would repeat.
      step.in_process = false;
      step.service = [this, service = step.service](const StepContext& context) {
        const std::string_view text = context.document.view();
        double microseconds = 0;
        std::from_chars(text.data(), text.data() + text.size(), microseconds);
        cluster_.records[context.instance].starts.push_back(
            {core.settings().node, std::string(context.step), now() + turn_time_, context.attempt});
        turn_time_ += std::chrono::microseconds(static_cast<std::int64_t>(microseconds * slowness));
        return service(context);
      };
    }
  }
  return catalog;
}

void Node::tick() {
  core.advance();
  if (core.phase() == Core::Phase::stopped) return cluster_.kill(*this);
  if (core.phase() == Core::Phase::claimed) {
    joined_ = true;
    core.open();
    cluster_.install_views({});
  }
  cluster_.time.after(Core::tick_interval, process, [this] { tick(); });
}

void Node::after(Duration delay, std::function<void(Core&)> event) {
  cluster_.time.after(delay, process, [this, event = std::move(event)] {
    event(core);
    core.advance();
  });
}

void Node::install_view(Duration delay, std::vector<std::string> departed) {
  after(delay, [this, departed = std::move(departed)](Core& c) {
    std::set<std::string> names;
    for (const Node* node : cluster_.joined()) {
      if (admits(*node)) names.insert(node->name());
    }
    c.on_load_view(departed);
    c.on_distribution_view(names, departed);
  });
}

bool Node::admits(const Node& other) const {
  return !core.settings().shared_store || admitted_.contains(other.holder_);
}

void Node::admit(const std::vector<std::string>& holders) {
  const std::size_t before = admitted_.size();
  admitted_.insert(holders.begin(), holders.end());
  if (joined() && admitted_.size() > before) install_view({}, {});
}

TimePoint Node::now() const {
  return cluster_.time.now();
}

store::WallTime Node::wall_time() const {
  return now().time_since_epoch() / std::chrono::milliseconds(1);
}

void Node::log(LogLevel /*level*/, const std::string& text) {
  log_lines.push_back(text);
}

void Node::announce(std::string data) {
  const auto shared = std::make_shared<const std::string>(std::move(data));
  for (Node* peer : cluster_.joined()) {
    if (peer == this) continue;
    peer->after(cluster_.load_delay, [this, peer, shared](Core& c) {
      if (peer->admits(*this)) c.on_announcement(name(), *shared);
    });
  }
}

void Node::send(const std::string& peer, std::string data) {
  Node* target = cluster_.find(peer);
  if (target == nullptr || !target->joined() || !admits(*target)) return;
  if (cluster_.loses && cluster_.loses(name(), peer, *scheduler::decode_message(data))) return;
  target->after(cluster_.message_delay, [this, target, data = std::move(data)](Core& c) {
    if (target->admits(*this)) c.on_message(name(), data);
  });
}

void Node::with_store(scheduler::Lane lane, scheduler::StoreCall call, scheduler::StoreDone done) {
  TimePoint& free = lane_free_.at(static_cast<std::size_t>(lane));
  const Duration half = cluster_.store_delay / 2;
  const TimePoint arrives = std::max(free, now()) + half;
  free = arrives + half;
  // A call that is on its way takes effect even if its node dies.
  cluster_.time.after(arrives - now(), nullptr, [this, half, call, done, lane] {
    using scheduler::StoreResult;
    StoreResult result{StoreResult::Kind::unreachable, "the simulated store is away"};
    if (store_reachable && cluster_.store_up) {
      // The journal keeps a commit's outcomes, so a repeat is recognised as it is by a real store.
      const bool reply_lost =
          lane == scheduler::Lane::commits && cluster_.time.chance(cluster_.lost_replies);
      StoreResult real = scheduler::attempt(call, *store);
      if (!reply_lost) result = std::move(real);
    }
    after(half, [done, result](Core&) { done(result); });
  });
}

void Node::execute(std::shared_ptr<scheduler::Turn> turn, std::function<void()> done) {
  turn_time_ = {};
  turn->run();
  after(turn_time_, [done = std::move(done)](Core&) { done(); });
}

}  // namespace covey::sim
