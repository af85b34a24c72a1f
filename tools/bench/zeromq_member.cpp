// One ZeroMQ member. Arguments: RANK SIZE ENDPOINT RECEIVERS HIGH_WATER_MARK. Rank 0 publishes.

#include <zmq.h>

#include "flood_driver.h"

namespace {

int checked(int result, const char* what) {
  if (result < 0) driver::fail(what, zmq_strerror(zmq_errno()));
  return result;
}

class ZeroMqLink {
 public:
  ZeroMqLink(bool sending, const char* endpoint, int receivers, int high_water_mark)
      : socket_(zmq_socket(zmq_ctx_new(), sending ? ZMQ_XPUB : ZMQ_SUB)),
        awaited_(sending ? receivers : 0) {
    zmq_msg_init(&incoming_);
    set(sending ? ZMQ_SNDHWM : ZMQ_RCVHWM, high_water_mark);
    if (sending) {
      // XPUB is PUB that also reports subscriptions, which tells when all receivers have come.
      set(ZMQ_XPUB_VERBOSE, 1);
      set(ZMQ_XPUB_NODROP, 1);
      checked(zmq_bind(socket_, endpoint), "binding");
    } else {
      checked(zmq_setsockopt(socket_, ZMQ_SUBSCRIBE, "", 0), "subscribing");
      checked(zmq_connect(socket_, endpoint), "connecting");
    }
  }

  void await_group() {
    for (; awaited_ > 0; --awaited_) checked(zmq_msg_recv(&incoming_, socket_, 0), "waiting");
  }

  void send(std::string_view message) {
    checked(zmq_send(socket_, message.data(), message.size(), 0), "sending");
  }

  void receive(driver::Tally& tally) {
    const std::size_t size = checked(zmq_msg_recv(&incoming_, socket_, 0), "receiving");
    tally.count({static_cast<const char*>(zmq_msg_data(&incoming_)), size});
  }

  /// ZeroMQ's own thread does everything.
  static bool work() { return false; }

 private:
  void set(int option, int value) {
    checked(zmq_setsockopt(socket_, option, &value, sizeof value), "setting a socket option");
  }

  void* socket_;
  int awaited_;
  zmq_msg_t incoming_{};
};

}  // namespace

int main(int count, char** arguments) {
  if (count != 6) driver::fail("arguments", "RANK SIZE ENDPOINT RECEIVERS HIGH_WATER_MARK");
  const bool sending = std::stoi(arguments[1]) == 0;
  ZeroMqLink link(sending, arguments[3], std::stoi(arguments[4]), std::stoi(arguments[5]));
  int major = 0;
  int minor = 0;
  int patch = 0;
  zmq_version(&major, &minor, &patch);
  const std::string version =
      std::to_string(major) + '.' + std::to_string(minor) + '.' + std::to_string(patch);
  driver::serve(link, version, sending, std::stoul(arguments[2]));
}
