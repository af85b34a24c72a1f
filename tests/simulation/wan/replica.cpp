#include "replica.h"

#include <fmt/core.h>

#include <sstream>

namespace covey::sim {

Bytes Replica::change(const std::string& stream, std::uint64_t number) {
  return Bytes(fmt::format("{} {}\n", stream, number));
}

void Replica::later(std::function<void()> action) {
  if (action) inbox_.push_back(std::move(action));
  if (std::exchange(working_, true)) return;
  timeline_.after(timeline_.up_to(20ms), nullptr, [this] { work(); });
}

void Replica::work() {
  for (const auto& action : std::exchange(inbox_, {})) action();
  while (!answers_.empty() && send_(answers_.front())) answers_.pop_front();
  working_ = false;
  if (!inbox_.empty() || !answers_.empty()) later({});
}

void Replica::deliver(const Batch& batch) {
  later([this, body = batch.body] {
    if (spoiled_) return;
    if (!whole_ || !to_give_.empty()) FAIL_CHECK("a multicast came in the middle of a transfer");
    apply(body.view());
  });
}

void Replica::apply(std::string_view line) {
  std::istringstream words{std::string(line)};
  std::string stream;
  words >> stream;
  for (std::uint64_t number = 0; words >> number;) {
    auto& numbers = state[stream];
    if (!numbers.empty() && number <= numbers.back()) {
      FAIL_CHECK(stream, ": ", number, " was applied after ", numbers.back());
    }
    numbers.push_back(number);
  }
}

void Replica::notify(const Event& event) {
  if (const auto* wanted = builtin_if<StateWanted>(event)) {
    later([this, transfer = wanted->transfer] { give(transfer); });
  } else if (builtin_if<StateUnwanted>(event) != nullptr) {
    later([this] { to_give_.clear(); });
  } else if (const auto* received = builtin_if<StateReceived>(event)) {
    later([this, copy = *received] { take(copy); });
  } else if (const auto* change = builtin_if<StateCurrent>(event)) {
    later([this, now = change->current] { current = now; });
  } else if (const auto* summary = builtin_if<SummaryWanted>(event)) {
    later([this, request = summary->request] {
      answers_.emplace_back(builtin_signal(StateSummary{request, state.empty()}));
    });
  } else if (const auto* whole = signal_if<SnapshotWanted>(event)) {
    later([this, copy = *whole] { answers_.emplace_back(Signal{snapshot(copy)}); });
  } else if (const auto* ended = signal_if<PushEnded>(event)) {
    push_failures.push_back(ended->failure);
  }
}

std::deque<Bytes> Replica::parts() const {
  constexpr std::size_t part_bytes = 50'000;
  std::deque<Bytes> all(padding / part_bytes + 1, Bytes(std::string(part_bytes, ' ')));
  for (const auto& [stream, numbers] : state) {
    std::string line = stream;
    for (const std::uint64_t number : numbers) line += fmt::format(" {}", number);
    all.emplace_back(std::move(line));
  }
  return all;
}

void Replica::give(std::uint64_t transfer) {
  if (!whole_) FAIL_CHECK("a state that is not whole was asked for");
  if (transfer != std::exchange(given_transfer_, transfer)) to_give_ = parts();
  answers_.emplace_back(
      builtin_signal(StateGiven{transfer, to_give_.front(), to_give_.size() == 1}));
  to_give_.pop_front();
}

void Replica::take(const StateReceived& received) {
  if (received.transfer == refused_transfer_) return;
  if (received.first) state.clear();
  spoiled_ = std::exchange(refuses_next_state, false);
  whole_ = received.last && !spoiled_;
  spoiled_ ? void(refused_transfer_ = received.transfer) : apply(received.part.view());
  if (whole_) ++states_taken;
  if (whole_ || spoiled_)
    answers_.emplace_back(builtin_signal(StateTaken{received.transfer, spoiled_}));
}

Snapshot Replica::snapshot(const SnapshotWanted& wanted) const {
  if (!whole_ || !to_give_.empty()) FAIL_CHECK("a snapshot was wanted in the middle of a transfer");
  if (refuses_to_give) return {wanted.transfer, Snapshot::Outcome::failed};
  if (padding > wanted.max_bytes) return {wanted.transfer, Snapshot::Outcome::too_large};
  const std::deque<Bytes> all = parts();
  return {.transfer = wanted.transfer, .parts = {all.begin(), all.end()}};
}

}  // namespace covey::sim
