#include "consensus/link.h"

#include "stack/headers.h"

namespace covey::raft {
namespace {

constexpr std::size_t max_backlog_bytes = std::size_t{64} << 20;

}  // namespace

/// A second copy of one of the stack's layers, which lives inside the RAFT layer.
class Link::Inner final : public StackEnvironment {
 public:
  using Pass = std::function<void(Batch&&)>;

  Inner(Link& link, Rank rank, std::size_t room, Pass up, Pass down)
      : link_(link),
        outer_(link.layer_),
        original_(*outer_.resolved().find(rank)),
        tag_(tag_of(original_.type->name)),
        room_(room),
        up_(std::move(up)),
        down_(std::move(down)),
        layer_(original_.type->create(*this, original_.attributes)) {
    layer_->start();
  }

  Protocol& layer() const { return *layer_; }

  std::size_t max_payload() const override { return room_; }
  std::uint16_t tag() const override { return tag_; }
  void pass_up(Batch&& batch) override { up_(std::move(batch)); }
  void pass_down(Batch&& batch) override { down_(std::move(batch)); }
  void pass_up(Event&& event) override {
    const auto* flow = std::get_if<Flow>(&event);
    if (flow != nullptr && flow->blocked) link_.backlogs_.try_emplace(flow->destination);
    if (flow != nullptr && !flow->blocked) link_.backlogs_.erase(flow->destination);
  }
  void pass_down(Event&& /*event*/) override {}

  const Member& self() const override { return outer_.self(); }
  const std::string& cluster() const override { return outer_.cluster(); }
  TimePoint now() const override { return outer_.now(); }
  TimerId start_timer(Duration delay, std::function<void()> action) override {
    return outer_.start_timer(delay, std::move(action));
  }
  void cancel_timer(TimerId timer) override { outer_.cancel_timer(timer); }
  std::uint64_t random() override { return outer_.random(); }
  void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) override {
    outer_.resolve(host, std::move(done));
  }
  void run_off_loop(std::function<void()> job, std::function<void()> done) override {
    outer_.run_off_loop(std::move(job), std::move(done));
  }
  void log(LogLevel level, std::string_view text) override { outer_.log(level, text); }
  std::uint64_t& counter(std::string_view name) override { return outer_.counter(name); }
  std::uint64_t& gauge(std::string_view name) override { return outer_.gauge(name); }
  Host& host() override { return outer_.host(); }
  void enter(std::function<void()> action) override { outer_.enter(std::move(action)); }
  const ResolvedStack& resolved() const override { return outer_.resolved(); }
  const WireInfo& wire() const override { return outer_.wire(); }
  const std::function<void(const Endpoint&)>& on_other_cluster() const override {
    return outer_.on_other_cluster();
  }
  void advertise(const std::string& key, std::string value) override {
    outer_.advertise(key, std::move(value));
  }

 private:
  Link& link_;
  StackEnvironment& outer_;
  const ResolvedLayer& original_;
  const std::uint16_t tag_;
  const std::size_t room_;
  const Pass up_;
  const Pass down_;
  const std::unique_ptr<Protocol> layer_;
};

Link::Link(StackEnvironment& layer, Receiver receiver)
    : layer_(layer), receiver_(std::move(receiver)) {
  const auto to_frag = [this](Batch&& batch) { frag_->layer().handle_up(std::move(batch)); };
  const auto to_unicast = [this](Batch&& batch) {
    unicast_->layer().handle_down(std::move(batch));
  };
  const auto to_stack = [this](Batch&& batch) {
    batch.unreliable = true;  // So that the stack's own UNICAST passes it by.
    push_tagged_header(batch, layer_.tag(), {});
    layer_.pass_down(std::move(batch));
  };
  const auto to_receiver = [this](Batch&& batch) {
    layer_.enter(
        [this, from = batch.origin, body = std::move(batch.body)] { receiver_(from, body); });
  };
  std::size_t room = layer.max_payload();
  room -= std::min(room, Protocol::header_cost);
  unicast_ = std::make_unique<Inner>(*this, Rank::unicast, room, to_frag, to_stack);
  room -= std::min(room, unicast_->layer().overhead());
  frag_ = std::make_unique<Inner>(*this, Rank::frag, room, to_receiver, to_unicast);
}

Link::~Link() = default;

void Link::send(MemberId to, Bytes message) {
  if (const auto backlog = backlogs_.find(to); backlog != backlogs_.end()) {
    if (backlog->second > max_backlog_bytes) return;
    backlog->second += message.size();
  }
  frag_->layer().handle_down({.destination = to, .body = std::move(message)});
}

void Link::send_once(MemberId to, Bytes message) {
  frag_->layer().handle_down({.destination = to, .unreliable = true, .body = std::move(message)});
}

bool Link::take(Batch& batch) {
  if (!pop_tagged_header(batch, layer_.tag())) return false;
  unicast_->layer().handle_up(std::move(batch));
  return true;
}

void Link::install(const ViewChange& change) {
  frag_->layer().notify_up(change);
  unicast_->layer().notify_down(change);
}

}  // namespace covey::raft
