#include <algorithm>
#include <condition_variable>
#include <set>

#include "agents/queues/window.h"

// The lock holder keeps the jobs, and each idle thread of each node asks it for a lot. Messages get
// lost when views change, so the holder polls the nodes, which puts both sides' accounts right.
namespace covey::agents {
namespace {

constexpr Duration poll_interval = std::chrono::milliseconds(500);
/// A holder that has not been tended for this long, as after a freeze, may have lost the lock.
constexpr Duration dealing_licence = std::chrono::seconds(1);

/// The lock holder's side.
class Dealer {
 public:
  explicit Dealer(Context& context) : context_(context) {}

  void begin(std::int64_t token) {
    const std::lock_guard lock(mutex_);
    window_.emplace(context_.settings, token);
    next_poll_ = {};
  }

  void end() {
    const std::lock_guard lock(mutex_);
    window_.reset();
    asks_.clear();
  }

  void post(const Post& post) {
    const std::lock_guard lock(mutex_);
    window_->add(post);
    poll();
    deal();
  }

  Backlog tend(bool hold) {
    const std::lock_guard lock(mutex_);
    deal_until_ = hold ? TimePoint() : Clock::now() + dealing_licence;
    poll();
    Backlog backlog = window_->tend(Clock::now());
    deal();
    return backlog;
  }

  KeySet unfinished() {
    const std::lock_guard lock(mutex_);
    return window_->unfinished();
  }

  void receive(const std::string& from, const Body& body) {
    const std::lock_guard lock(mutex_);
    if (!window_) return;
    const std::int64_t token = window_->token();
    if (const auto* ask = std::get_if<Ask>(&body); ask && ask->token == token) {
      asks_.emplace_back(from, ask->jobs);
    } else if (const auto* done = std::get_if<Results>(&body); done && done->token == token) {
      for (const auto& [lot, outcome] : done->lots) {
        window_->settle(lot, outcome, from, Clock::now());
      }
      context_.bell->ring();
    } else if (const auto* has = std::get_if<Holding>(&body); has && has->token == token) {
      window_->lose([&](std::uint64_t lot, const std::string& node) {
        return node == from && lot < has->next_lot && !std::ranges::binary_search(has->lots, lot);
      });
    }
    deal();
  }

 private:
  void poll() {
    if (window_->empty() || Clock::now() < next_poll_) return;
    next_poll_ = Clock::now() + poll_interval;
    const auto members = context_.cluster.members();
    window_->lose([&](std::uint64_t, const std::string& node) {
      return std::ranges::find(members, node) == members.end();
    });
    asks_.clear();
    for (const std::string& node : members) {
      context_.send(node, Poll{window_->token(), window_->next_lot()});
    }
  }

  void deal() {
    for (; Clock::now() < deal_until_ && !asks_.empty(); asks_.pop_front()) {
      const auto& [node, most] = asks_.front();
      auto lot = window_->hand_out(most, node);
      if (!lot) return;
      const std::uint64_t id = lot->id;
      if (context_.send(node, std::move(*lot))) continue;
      window_->recall([&](std::uint64_t out, const std::string&) { return out == id; });
    }
  }

  Context& context_;
  std::mutex mutex_;
  std::optional<Window> window_;
  std::deque<std::pair<std::string, std::size_t>> asks_;
  TimePoint next_poll_;
  TimePoint deal_until_;
};

/// The workers' side.
class Hand {
 public:
  Hand(Context& context, Ledger& ledger) : context_(context), ledger_(ledger) {}

  void set_open(bool open) {
    const std::lock_guard lock(mutex_);
    open_ = open;
    give_back_if_closed();
    changed_.notify_all();
  }

  std::optional<Lot> take(std::size_t most, Duration patience) {
    std::unique_lock lock(mutex_);
    ++idle_;
    const bool was_open = open_;
    changed_.wait_for(lock, patience, [&] {
      if (open_ && token_ != 0 && asked_ + inbox_.size() < idle_) {
        if (context_.send(holder_, Ask{token_, most})) ++asked_;
      }
      return !inbox_.empty() || open_ != was_open;
    });
    --idle_;
    if (inbox_.empty()) return {};
    Lot lot = std::move(inbox_.front());
    inbox_.pop_front();
    return lot;
  }

  void settle(const Lot& lot, const Outcome& outcome) {
    // The lot counts as held until its results are ahead of any answer to a poll.
    context_.send(lot.holder, Results{lot.token, {{lot.id, outcome}}}, std::chrono::seconds(5));
    const std::lock_guard lock(mutex_);
    if (lot.token == token_) held_.erase(lot.id);
  }

  void on_poll(const std::string& from, const Poll& poll) {
    if (!ledger_.credible(from, poll.token)) return;
    const std::lock_guard lock(mutex_);
    if (poll.token != token_) {
      holder_ = from;
      token_ = poll.token;
      inbox_.clear();
      held_.clear();
    }
    asked_ = 0;
    context_.send(from, Holding{token_, poll.next_lot, {held_.begin(), held_.end()}});
    changed_.notify_all();
  }

  void on_lot(const std::string& from, Lot lot) {
    if (!ledger_.credible(from, lot.token)) return;
    const std::lock_guard lock(mutex_);
    if (lot.token != token_) return;
    if (asked_ > 0) --asked_;
    lot.holder = from;
    held_.insert(lot.id);
    inbox_.push_back(std::move(lot));
    give_back_if_closed();
    changed_.notify_one();
  }

 private:
  void give_back_if_closed() {
    for (; !open_ && !inbox_.empty(); inbox_.pop_front()) {
      context_.send(holder_, Results{token_, {{inbox_.front().id, Outcome{}}}});
      held_.erase(inbox_.front().id);
    }
  }

  Context& context_;
  Ledger& ledger_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool open_ = false;
  std::string holder_;
  std::int64_t token_ = 0;
  std::size_t idle_ = 0;
  std::size_t asked_ = 0;
  std::deque<Lot> inbox_;
  std::set<std::uint64_t> held_;
};

class GroupQueue final : public Queue {
 public:
  GroupQueue(Context& context, Ledger& ledger) : dealer_(context), hand_(context, ledger) {}

  void begin(std::int64_t token) override { dealer_.begin(token); }
  void end() override { dealer_.end(); }
  void post(const Post& post) override { dealer_.post(post); }
  Backlog tend(bool hold) override { return dealer_.tend(hold); }
  KeySet unfinished() override { return dealer_.unfinished(); }

  void set_open(bool open) override { hand_.set_open(open); }
  std::optional<Lot> take(std::size_t most, Duration patience) override {
    return hand_.take(most, patience);
  }
  void settle(const Lot& lot, const Outcome& outcome) override { hand_.settle(lot, outcome); }

  void receive(const std::string& from, Body body, const ReplyTo&) override {
    if (auto* lot = std::get_if<Lot>(&body)) return hand_.on_lot(from, std::move(*lot));
    if (const auto* poll = std::get_if<Poll>(&body)) return hand_.on_poll(from, *poll);
    dealer_.receive(from, body);
  }

 private:
  Dealer dealer_;
  Hand hand_;
};

}  // namespace

std::unique_ptr<Queue> make_group_queue(Context& context, Ledger& ledger) {
  return std::make_unique<GroupQueue>(context, ledger);
}

}  // namespace covey::agents
