// A chat member inside the application's own Asio loop: every callback runs on that loop's thread.
#include <covey/channel.h>
#include <unistd.h>

#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/read_until.hpp>
#include <iostream>

class Chat {
 public:
  Chat(asio::io_context& loop, const std::string& stack)
      : channel_({
            .stack = stack,
            .cluster = "chat",
            .on_view =
                [](auto& view) { std::cout << view.members.size() << " members" << std::endl; },
            .on_message =
                [](auto& got) { std::cout << got.from.name << ": " << got.data << std::endl; },
            .delivery = covey::Delivery::polled,
        }),
        // Asio closes what it is given, so it gets copies.
        events_(loop, dup(channel_.descriptor())),
        input_(loop, dup(STDIN_FILENO)) {
    channel_.connect();
    await_events();
    await_line();
  }

 private:
  void await_events() {
    events_.async_wait(asio::posix::stream_descriptor::wait_read, [this](asio::error_code error) {
      if (!error && channel_.poll() != covey::Status::closed) await_events();
    });
  }

  void await_line() {
    asio::async_read_until(input_, asio::dynamic_buffer(typed_), '\n',
                           [this](asio::error_code error, std::size_t length) {
                             error ? channel_.close() : send_line(length);
                           });
  }

  void send_line(std::size_t length) {
    const auto status = channel_.try_send(covey::everyone, typed_.substr(0, length - 1));
    if (status != covey::Status::ok) std::cerr << "not sent: " << to_string(status) << '\n';
    typed_.erase(0, length);
    await_line();
  }

  covey::Channel channel_;
  asio::posix::stream_descriptor events_;
  asio::posix::stream_descriptor input_;
  std::string typed_;
};

int main(int argc, char** argv) {
  asio::io_context loop;
  const Chat chat(loop, argc > 1 ? argv[1] : "udp");
  loop.run();
}
