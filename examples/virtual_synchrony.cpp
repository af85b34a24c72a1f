// Multicasts each line of input, and counts each view's multicasts. Run it three times, pipe `yes`
// into one, and kill that one: the two survivors print the same count.
#include <covey/channel.h>

#include <iostream>
#include <string>

int main(int argc, char** argv) {
  std::size_t count = 0;
  covey::Channel channel({
      .stack = argc > 1 ? argv[1] : "UDP:PING:FD_SOCK:FLUSH",
      .cluster = "tally",
      .on_view =
          [&](const covey::View& view) {
            if (!view.transitional.empty()) {
              std::cout << view.transitional.size() << " agree on " << count << " multicasts\n";
            }
            std::cout << view.members.size() << " members" << std::endl;
            count = 0;
          },
      .on_message = [&](const covey::Message&) { ++count; },
  });
  channel.connect();
  for (std::string line; std::getline(std::cin, line);) channel.multicast(line);
}
