// One member leads while at least two are together. Run it three times, and stop the leader.
#include <covey/channel.h>

#include <iostream>
#include <limits>

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 1 ? argv[1] : "udp",
      .cluster = "election",
      .on_view = [](auto& view) { std::cout << view.members.size() << " members" << std::endl; },
      .on_elected = [](auto term) { std::cout << "leading in term " << term << std::endl; },
      .on_deposed = [] { std::cout << "no longer leading" << std::endl; },
      .quorum = 2,
  });
  channel.connect();
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
}
