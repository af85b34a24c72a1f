// A map that is the same at every member. Type KEY=VALUE to set an entry, or KEY to read it.
// SEQUENCER applies all changes in one order, and STATE_TRANSFER brings a joiner up to date.
// Changes are taken only while there is a leader, whose side keeps its state in any later merge.
#include <covey/channel.h>

#include <iostream>
#include <map>
#include <mutex>
#include <utility>

class ReplicatedMap {
 public:
  explicit ReplicatedMap(const std::string& stack)
      : channel_({
            .stack = stack + ":SEQUENCER:STATE_TRANSFER",
            .cluster = "map",
            .on_message = [this](const covey::Message& change) { apply(change); },
            .get_state = [this] { return give_state(); },
            .on_state = [this](const covey::StatePiece& piece) { take_state(piece); },
            .on_state_lost = [this] { keep_lost_entries(); },
        }) {
    channel_.connect();
    if (channel_.await_state(std::chrono::minutes(1)) != covey::Status::ok) {
      throw covey::Error("the group's state did not come");
    }
  }

  /// Gives "ok" once every member of a view that has a leader has applied the change.
  std::string set(const std::string& assignment) {
    if (!has_leader()) return "refused, as there is no leader";
    const covey::Status status = channel_.request_group(assignment).status;
    if (status != covey::Status::ok) return std::string(to_string(status));
    // The request also ends when those who have not answered are cut off.
    return has_leader() ? "ok" : "unconfirmed, as the leader was lost meanwhile";
  }

  std::string get(const std::string& key) {
    const std::lock_guard lock(mutex_);
    return entries_.contains(key) ? entries_[key] : "(none)";
  }

 private:
  bool has_leader() const { return channel_.leadership().leader != covey::MemberId{}; }

  void store(std::string_view assignment, bool replace) {
    const std::size_t equals = assignment.find('=');
    const std::string key(assignment.substr(0, equals));
    if (replace || !entries_.contains(key)) entries_[key] = assignment.substr(equals + 1);
  }

  /// A change is a request. A plain message is an entry that a merge would have dropped.
  void apply(const covey::Message& change) {
    const std::lock_guard lock(mutex_);
    store(change.data, static_cast<bool>(change.reply_to));
    if (change.reply_to) channel_.reply(change.reply_to, {});
  }

  /// No change is applied while the source runs, so it can walk the live map.
  covey::StateSource give_state() {
    return [this, next = entries_.cbegin()]() mutable {
      if (next == entries_.cend()) return std::string();
      const auto& [key, value] = *next++;
      return key + "=" + value;
    };
  }

  /// Two groups that were founded apart have each had a leader, so both may have said "ok".
  void keep_lost_entries() {
    const std::lock_guard lock(mutex_);
    lost_.insert(entries_.begin(), entries_.end());
  }

  void take_state(const covey::StatePiece& piece) {
    const std::lock_guard lock(mutex_);
    if (piece.first) entries_.clear();
    if (!piece.last) return store(piece.data, true);
    for (const auto& [key, value] : std::exchange(lost_, {})) {
      if (entries_.contains(key) && entries_[key] == value) continue;
      const std::string assignment = std::string(key).append("=").append(value);
      if (entries_.contains(key) || channel_.multicast(assignment) != covey::Status::ok) {
        std::cerr << "a merge has replaced " << assignment << std::endl;
      }
    }
  }

  std::mutex mutex_;
  std::map<std::string, std::string> entries_;
  std::map<std::string, std::string> lost_;
  covey::Channel channel_;  // Last, so that callbacks end before what they use.
};

int main(int argc, char** argv) {
  ReplicatedMap map(argc > 1 ? argv[1] : "UDP:PING:FD_SOCK");
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    if (line.find('=') == std::string::npos) {
      std::cout << line << " is " << map.get(line) << std::endl;
    } else {
      std::cout << line << ": " << map.set(line) << std::endl;
    }
  }
}
