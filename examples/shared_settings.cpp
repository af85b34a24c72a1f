// Settings that all members share, and an elected member that could act on them. Run it three
// times, as A, B and C, and type lines such as "colour blue".
#include <covey/coordination.h>

#include <iostream>

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 2 ? argv[2] : "UDP:PING:FD_SOCK:RAFT(members=A,B,C;log_dir=raft-settings)",
      .cluster = "settings",
      .name = argc > 1 ? argv[1] : "A",
  });
  channel.connect();
  const covey::Coordination group(channel, std::chrono::minutes(5));

  const covey::Election election = group.campaign(
      "manager", {.on_elected =
                      [](auto token) {
                        std::cout << "elected with token " + std::to_string(token) + "\n"
                                  << std::flush;
                      },
                  .on_deposed = [] { std::cout << "deposed\n"
                                               << std::flush; }});
  const covey::Watch watch = group.watch("settings/", [](const covey::MapUpdate& update) {
    for (const covey::MapChange& change : update.changes) {
      std::cout << change.key + " = " + change.value.value_or("(removed)") + "\n" << std::flush;
    }
  });

  for (std::string name, value; std::cin >> name >> value;) {
    const auto old = group.get("settings/" + name);
    if (!group.compare_and_swap("settings/" + name, old, value))
      std::cerr << "another member was first\n";
  }
}
