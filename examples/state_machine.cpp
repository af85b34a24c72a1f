// A state machine of one's own: a queue from which each item is taken once. Run it three times, as
// A, B and C, and type "push ITEM", "pop" or "size". The queue outlives all three.
#include <covey/coordination.h>

#include <algorithm>
#include <iostream>

/// The items, each followed by a line break.
class Queue final : public covey::StateMachine {
 public:
  std::string name() const override { return "queue"; }

  std::string apply(std::string_view command) override {
    if (command.starts_with("push ")) {
      lines_.append(command.substr(5)).append("\n");
      return "pushed";
    }
    if (command != "pop") return "unknown command";
    if (lines_.empty()) return "empty";
    const std::string item = lines_.substr(0, lines_.find('\n'));
    lines_.erase(0, item.size() + 1);
    return "popped " + item;
  }

  std::string query(std::string_view /*question*/) const override {
    return std::to_string(std::ranges::count(lines_, '\n')) + " items";
  }
  std::string snapshot() const override { return lines_; }
  void restore(std::string_view snapshot) override { lines_ = snapshot; }

 private:
  std::string lines_;
};

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 2 ? argv[2] : "UDP:PING:FD_SOCK:RAFT(members=A,B,C;log_dir=raft-queue)",
      .cluster = "queue",
      .name = argc > 1 ? argv[1] : "A",
      .state_machine = std::make_shared<Queue>(),
  });
  channel.connect();
  const covey::Coordination group(channel);
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << (line == "size" ? group.query(line) : group.execute(line)) << std::endl;
    } catch (const covey::CoordinationError& error) {
      std::cerr << error.what() << std::endl;
    }
  }
}
