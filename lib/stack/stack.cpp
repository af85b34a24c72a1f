#include "stack/stack.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "covey/error.h"
#include "stack/headers.h"
#include "stack/profile.h"
#include "stack/rate_limit.h"
#include "stack/runs.h"
#include "stack/signals.h"
#include "stack/slot.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

/// The layer above all others, which hands over to the application.
class TopLayer final : public Protocol {
 public:
  TopLayer(Slot& slot, const StackState& state, Application& application)
      : Protocol(slot), state_(state), application_(application) {}

  Inspection inspect() const {
    Inspection inspection{.counters = state_.counters, .gauges = state_.gauges};
    if (view_) inspection.view = view_;
    for (const auto& slot : state_.slots) {
      if (const auto* layer = dynamic_cast<const Inspectable*>(&slot->layer()))
        layer->inspect(inspection);
    }
    application_.add_to(inspection);
    return inspection;
  }

  void handle_up(Batch&& batch) override {
    if (batch.headers.empty()) return application_.deliver(std::move(batch));
    const auto layer = missing_layer(state_.resolved, top_tag(batch).value_or(0));
    if (layer && view_ && view_->contains(batch.origin)) report_unreadable(batch, *layer);
  }

  void notify_up(Event&& event) override {
    if (const auto* change = std::get_if<ViewChange>(&event)) view_ = change->view;
    if (const auto* wanted = signal_if<InspectionWanted>(event)) return wanted->take(inspect());
    application_.notify(std::move(event));
  }

 private:
  /// Reports a message that needs a layer which this member lacks. Admission cannot catch that if
  /// the sender does not advertise its layers. As in admission, the younger of the two members
  /// fails.
  void report_unreadable(const Batch& batch, const std::string& layer) {
    const Member* sender = view_->find(batch.origin);
    const std::string cause =
        fmt::format("{} has {}, but {} does not", sender->name, layer, env().self().name);
    unclaimed_("dropped a message, because {}", cause);
    if (batch.unreliable || sender > view_->find(env().self().id)) return;
    application_.notify(builtin_signal(Fatal{cause, Fatal::Kind::misconfigured}));
  }

  const StackState& state_;
  Application& application_;
  std::shared_ptr<const View> view_;
  CappedWarning unclaimed_{env(), "unclaimed_frames"};
};

void check_identity(const StackIdentity& identity) {
  const auto check = [](std::string_view what, std::size_t size, std::size_t limit) {
    if (size <= limit) return;
    throw ConfigError(fmt::format("{} takes {} bytes; the limit is {}", what, size, limit));
  };
  check("the cluster's name", identity.cluster.size(), limits::name_bytes);
  check("the member's name", identity.name.size(), limits::name_bytes);
  check("the member's metadata", bytes_of(identity.metadata), limits::metadata_bytes);
}

}  // namespace

class Stack::Core {
 public:
  Core(Host& host, ResolvedStack resolved, StackIdentity identity)
      : state{host, std::move(resolved), std::move(identity.cluster), std::move(identity.log),
              std::move(identity.on_other_cluster)} {
    while (state.self.id == everyone || state.self.id == run_addressee) {
      state.self.id = MemberId{host.random()};
    }
    state.self.name = std::move(identity.name);
    state.self.metadata = std::move(identity.metadata);
  }

  ~Core() {
    while (!state.slots.empty()) state.slots.pop_back();
  }

  Slot& add_slot(const std::string& name) {
    auto slot = std::make_unique<Slot>(state, name);
    for (const auto& other : state.slots) {
      if (other->tag() != slot->tag()) continue;
      throw ConfigError(fmt::format("{} and {} would mark their headers alike; rename one of them",
                                    other->name(), name));
    }
    return *state.slots.emplace_back(std::move(slot));
  }

  void advertise(int level) {
    std::vector<std::size_t> overheads;
    overheads.reserve(state.slots.size());
    for (const auto& slot : state.slots) overheads.push_back(slot->layer().overhead());
    const std::string layers = describe_wire_layers(state.resolved, overheads);
    if (layers.size() > limits::metadata_bytes / 2) {
      throw ConfigError("the names and shared settings of the layers take more than 2048 bytes");
    }
    state.self.advertised[feature_level_key] = std::to_string(level);
    state.self.advertised[wire_layers_key] = layers;
  }

  template <typename Item>
  void send(Item item) {
    state.dispatcher.pass(state.slots.size() - 1, Dispatcher::Direction::down, std::move(item));
  }

  StackState state;
};

Stack::Stack(Host& host, ResolvedStack resolved, StackIdentity identity, Application& application) {
  check_identity(identity);
  const int level = identity.level;
  core_ = std::make_unique<Core>(host, std::move(resolved), std::move(identity));
  for (const ResolvedLayer& layer : core_->state.resolved.layers) {
    Slot& slot = core_->add_slot(layer.type->name);
    slot.hold(layer.type->create(slot, layer.attributes));
  }
  Slot& top = core_->add_slot("stack");
  top.hold(std::make_unique<TopLayer>(top, core_->state, application));
  for (const auto& slot : core_->state.slots) slot->layer().start();
  if (level > 1) core_->advertise(level);
}

Stack::~Stack() = default;

const Member& Stack::self() const {
  return core_->state.self;
}

std::map<std::string, std::uint64_t> Stack::counters() const {
  return core_->state.counters;
}

Inspection Stack::inspect() const {
  return static_cast<const TopLayer&>(core_->state.slots.back()->layer()).inspect();
}

void Stack::send(Batch&& batch) {
  core_->send(std::move(batch));
}

void Stack::send(Event&& event) {
  core_->send(std::move(event));
}

}  // namespace covey
