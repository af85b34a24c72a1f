// A map that is the same at every member. Type KEY=VALUE to set an entry, or KEY to read it.
// SEQUENCER applies all changes in one order, and STATE_TRANSFER brings a joiner up to date.
#include <covey/channel.h>

#include <iostream>
#include <map>
#include <mutex>

class ReplicatedMap {
 public:
  explicit ReplicatedMap(const std::string& stack)
      : channel_({
            .stack = stack + ":SEQUENCER:STATE_TRANSFER",
            .cluster = "map",
            .on_message = [this](const covey::Message& change) { apply(change); },
            .get_state = [this] { return give_state(); },
            .on_state = [this](const covey::StatePiece& piece) { take_state(piece); },
        }) {
    channel_.connect();
    if (channel_.await_state(std::chrono::minutes(1)) != covey::Status::ok) {
      throw covey::Error("the group's state did not come");
    }
  }

  /// Returns once every member has applied the change.
  covey::Status set(const std::string& assignment) {
    return channel_.request_group(assignment).status;
  }

  std::string get(const std::string& key) {
    const std::lock_guard lock(mutex_);
    return entries_.contains(key) ? entries_[key] : "(none)";
  }

 private:
  void store(std::string_view assignment) {
    const std::size_t equals = assignment.find('=');
    entries_[std::string(assignment.substr(0, equals))] = assignment.substr(equals + 1);
  }

  void apply(const covey::Message& change) {
    const std::lock_guard lock(mutex_);
    store(change.data);
    channel_.reply(change.reply_to, {});
  }

  /// No change is applied while the source runs, so it can walk the live map.
  covey::StateSource give_state() {
    return [this, next = entries_.cbegin()]() mutable {
      if (next == entries_.cend()) return std::string();
      const auto& [key, value] = *next++;
      return key + "=" + value;
    };
  }

  void take_state(const covey::StatePiece& piece) {
    const std::lock_guard lock(mutex_);
    if (piece.first) entries_.clear();
    if (!piece.last) store(piece.data);
  }

  std::mutex mutex_;
  std::map<std::string, std::string> entries_;
  covey::Channel channel_;  // Last, so that callbacks end before what they use.
};

int main(int argc, char** argv) {
  ReplicatedMap map(argc > 1 ? argv[1] : "UDP:PING:FD_SOCK");
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    if (line.find('=') == std::string::npos) {
      std::cout << line << " is " << map.get(line) << std::endl;
    } else {
      std::cout << line << ": " << to_string(map.set(line)) << std::endl;
    }
  }
}
