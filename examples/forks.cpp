// Two forks on one port: `chat` carries each typed line, and `who` answers the line `?`.
#include <covey/fork.h>

#include <iostream>

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 1 ? argv[1] : "UDP:PING:FD_SOCK:FORK",
      .cluster = "forks",
      .on_view = [](auto& view) { std::cout << view.members.size() << " members" << std::endl; },
  });
  const auto print = [](auto& got) { std::cout << got.from.name << ": " << got.data << std::endl; };
  covey::Fork chat(channel, {.name = "chat", .on_message = print});
  covey::Fork who(channel, {.name = "who", .on_message = [&](const covey::Message& question) {
                              who.reply(question.reply_to, channel.self().name);
                            }});
  channel.connect();
  for (std::string line; std::getline(std::cin, line);) {
    if (line != "?") {
      chat.multicast(line);
      continue;
    }
    const covey::Replies answers = who.request_group("who?");
    std::cout << answers.replies.size() << " answered, " << answers.silent.size()
              << " have no such fork" << std::endl;
  }
}
