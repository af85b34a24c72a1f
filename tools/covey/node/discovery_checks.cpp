#include "cloud_ping/start_checks.h"
#include "node/start_checks.h"

namespace covey::tool {

void check_cloud_discovery(config::Settings& keys, const std::vector<ChannelStack>& channels) {
  for (const ChannelStack& channel : channels) {
    for (const auto& [type, attributes] : channel.stack.layers) {
      try {
        if (type->name == "KUBE_PING") check_kube_ping(attributes, channel.stack);
        if (type->name == "S3_PING") check_s3_ping(attributes, channel.stack);
      } catch (const ConfigError& error) {
        keys.reject(channel.key, error.what());
      }
    }
  }
}

}  // namespace covey::tool
