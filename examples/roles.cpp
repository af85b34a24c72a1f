// Run it twice, and watch with `covey member --cluster roles --observer`. Type `resign`, `rest` or
// `work`; any other line becomes this member's status.
#include <covey/channel.h>

#include <iostream>

void print_changes(const covey::View& view) {
  std::size_t observers = 0;
  for (const covey::Member& member : view.members) observers += member.observer() ? 1 : 0;
  std::cout << view.members.size() << " members, " << observers << " observing" << std::endl;
  for (const covey::MemberId id : view.changed) {
    const covey::Member& member = *view.find(id);
    const auto status = member.metadata.find("status");
    if (status != member.metadata.end())
      std::cout << member.name << " is " << status->second << std::endl;
  }
}

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 1 ? argv[1] : "udp",
      .cluster = "roles",
      .on_view = print_changes,
      .on_elected = [](auto term) { std::cout << "leading in term " << term << std::endl; },
      .on_deposed = [] { std::cout << "no longer leading" << std::endl; },
  });
  channel.connect();
  for (std::string line; std::getline(std::cin, line);) {
    const covey::Status status = line == "resign" ? channel.resign()
                                 : line == "rest" || line == "work"
                                     ? channel.set_eligible(line == "work")
                                     : channel.set_metadata({{"status", line}});
    if (status != covey::Status::ok) std::cout << "refused: " << to_string(status) << std::endl;
  }
}
