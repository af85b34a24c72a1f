// One Aeron member with a media driver of its own, which AERON_* variables configure.
// Arguments: RANK SIZE CHANNEL. Rank 0 publishes. A message must fit in one datagram.

#include <aeronc.h>
#include <aeronmd.h>

#include <thread>

#include "flood_driver.h"

namespace {

int checked(int result, const char* what) {
  if (result < 0) driver::fail(what, aeron_errmsg());
  return result;
}

class AeronLink {
 public:
  AeronLink(bool sending, const char* channel) {
    start_media_driver();
    aeron_context_t* context = nullptr;
    checked(aeron_context_init(&context), "configuring the client");
    checked(aeron_init(&client_, context), "making the client");
    checked(aeron_start(client_), "starting the client");
    sending ? publish(channel) : subscribe(channel);
  }

  void await_group() {
    while (publication_ != nullptr ? !aeron_exclusive_publication_is_connected(publication_)
                                   : !aeron_subscription_is_connected(subscription_)) {
      wait();
    }
  }

  void send(std::string_view message) {
    const auto* data = reinterpret_cast<const std::uint8_t*>(message.data());
    for (;; wait()) {
      const std::int64_t result =
          aeron_exclusive_publication_offer(publication_, data, message.size(), nullptr, nullptr);
      if (result >= 0) return;
      if (result != AERON_PUBLICATION_BACK_PRESSURED && result != AERON_PUBLICATION_ADMIN_ACTION) {
        driver::fail("Aeron refused a message", std::to_string(result).c_str());
      }
    }
  }

  void receive(driver::Tally& tally) {
    const auto count = [](void* tally, const std::uint8_t* data, size_t size, aeron_header_t*) {
      static_cast<driver::Tally*>(tally)->count({reinterpret_cast<const char*>(data), size});
    };
    constexpr std::size_t most = 1024;
    if (checked(aeron_subscription_poll(subscription_, count, &tally, most), "polling") == 0)
      wait();
  }

  /// In the INVOKER mode, the media driver has no threads and runs only here.
  bool work() { return invoked_ && checked(aeron_driver_main_do_work(media_), "driving") > 0; }

 private:
  static constexpr std::int32_t stream = 1;

  void start_media_driver() {
    aeron_driver_context_t* context = nullptr;
    checked(aeron_driver_context_init(&context), "configuring the media driver");
    invoked_ = aeron_driver_context_get_threading_mode(context) == AERON_THREADING_MODE_INVOKER;
    checked(aeron_driver_init(&media_, context), "making the media driver");
    checked(aeron_driver_start(media_, invoked_), "starting the media driver");
  }

  void publish(const char* channel) {
    aeron_async_add_exclusive_publication_t* adding = nullptr;
    checked(aeron_async_add_exclusive_publication(&adding, client_, channel, stream), "publishing");
    while (!checked(aeron_async_add_exclusive_publication_poll(&publication_, adding), channel)) {
      wait();
    }
  }

  void subscribe(const char* channel) {
    aeron_async_add_subscription_t* adding = nullptr;
    checked(aeron_async_add_subscription(&adding, client_, channel, stream, nullptr, nullptr,
                                         nullptr, nullptr),
            "subscribing");
    while (!checked(aeron_async_add_subscription_poll(&subscription_, adding), channel)) wait();
  }

  /// Sleeps rather than spins, since the members may have fewer cores than threads.
  void wait() {
    if (!work()) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }

  aeron_driver_t* media_ = nullptr;
  bool invoked_ = false;
  aeron_t* client_ = nullptr;
  aeron_exclusive_publication_t* publication_ = nullptr;
  aeron_subscription_t* subscription_ = nullptr;
};

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) driver::fail("arguments", "RANK SIZE CHANNEL");
  const bool sending = std::stoi(arguments[1]) == 0;
  AeronLink link(sending, arguments[3]);
  driver::serve(link, aeron_version_text(), sending, std::stoul(arguments[2]));
}
