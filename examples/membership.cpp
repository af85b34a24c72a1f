// Joins a group, prints its views and messages, and multicasts each line typed. Run it twice.
#include <covey/channel.h>

#include <iostream>

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 1 ? argv[1] : "udp",
      .cluster = "chat",
      .on_view = [](auto& view) { std::cout << view.members.size() << " members" << std::endl; },
      .on_message = [](auto& got) { std::cout << got.from.name << ": " << got.data << std::endl; },
  });
  channel.connect();
  for (std::string line; std::getline(std::cin, line);) channel.multicast(line);
}
