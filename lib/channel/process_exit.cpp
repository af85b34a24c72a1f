#include "channel/process_exit.h"

#include <openssl/crypto.h>

#include <map>
#include <mutex>
#include <utility>

namespace covey {
namespace {

struct OpenChannels {
  /// Never destroyed, as it is needed while the process exits.
  static OpenChannels& instance() {
    static auto* channels = new OpenChannels;
    return *channels;
  }

  std::mutex mutex;
  std::map<const void*, std::function<void()>> stops;
};

void stop_open_channels() {
  OpenChannels& channels = OpenChannels::instance();
  std::unique_lock lock(channels.mutex);
  const auto stops = std::exchange(channels.stops, {});
  lock.unlock();
  for (const auto& [owner, stop] : stops) stop();
}

[[maybe_unused]] const bool exit_is_prepared =
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1 &&
    OPENSSL_atexit(stop_open_channels) == 1;

}  // namespace

StopBeforeCleanup::StopBeforeCleanup(std::function<void()> stop) {
  OpenChannels& channels = OpenChannels::instance();
  const std::lock_guard lock(channels.mutex);
  channels.stops[this] = std::move(stop);
}

StopBeforeCleanup::~StopBeforeCleanup() {
  OpenChannels& channels = OpenChannels::instance();
  const std::lock_guard lock(channels.mutex);
  channels.stops.erase(this);
}

}  // namespace covey
