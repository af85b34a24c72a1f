#include "node/configuration.h"

#include "channel/layers.h"
#include "nodes.h"
#include "stack/resolve.h"

namespace covey::test {
namespace {

node::Configuration configured(const Keys& written) {
  config::Settings keys = config::Settings::load({}, written);
  Extensions extensions;
  node::Configuration configuration = node::read_configuration(keys, extensions);
  keys.check();
  return configuration;
}

/// The attributes of each layer of one of the two channels.
std::map<std::string, Attributes> layers_of(const Keys& written,
                                            std::string cluster::Options::* stack) {
  const cluster::Options options = configured(written).cluster;
  std::map<std::string, Attributes> layers;
  for (auto& layer : resolve_stack(options.*stack, builtin_registry(), options.variables).layers) {
    layers[layer.type->name] = layer.attributes;
  }
  return layers;
}

constexpr auto load_stack = &cluster::Options::load_stack;
constexpr auto distribution_stack = &cluster::Options::distribution_stack;

TEST_CASE("the threshold's default follows the method") {
  CHECK(configured({}).scheduler.threshold == 10);
  CHECK(configured({{"DistributionOnWeight", "true"}}).scheduler.threshold == 20);
}

TEST_CASE("the default channels derive from the host and the base ports") {
  const Keys keys{
      {"node.host", "192.0.2.7"}, {"node.basePort", "9000"}, {"multicastBasePort", "258"}};
  const Attributes udp = layers_of(keys, load_stack).at("UDP");
  CHECK(udp.text("mcast_addr") == "239.255.1.2");
  CHECK(udp.integer("mcast_port") == 258);
  const Attributes tcp = layers_of(keys, distribution_stack).at("TCP");
  CHECK(tcp.text("bind_addr") == "192.0.2.7");
  CHECK(tcp.integer("bind_port") == 9001);
}

TEST_CASE("the default distribution channel takes the load channel's address, route and security") {
  auto layers =
      layers_of({{"property_string",
                  "TCP(bind_addr=192.0.2.7;bind_port=7800;external_addr=198.51.100.1;"
                  "external_port=17800;tls.keystore_path=k.pem;tls.truststore_path=ca.pem)"
                  ":AUTH(auth_value=${secret}):FD_ALL(timeout=12s)"},
                 {"secret", "a long secret; with (marks): ${in} it, 32 bytes"}},
                distribution_stack);
  CHECK(layers.at("TCP").text("external_addr") == "198.51.100.1");
  CHECK(layers.at("TCP").integer("external_port") == 0);
  CHECK(layers.at("TCP").text("tls.truststore_path") == "ca.pem");
  CHECK(layers.at("AUTH").text("auth_value") == "a long secret; with (marks): ${in} it, 32 bytes");
  CHECK(layers.at("FD_ALL").duration("timeout") == 12s);

  layers = layers_of({{"property_string", "TUNNEL(gossip_router_hosts=r1[1],r2[2])"}},
                     distribution_stack);
  CHECK(layers.at("TUNNEL").hosts("gossip_router_hosts").size() == 2);
}

TEST_CASE("one key secures both channels, however they are written") {
  for (const char* written : {"", "tcp", "<config><TCP/></config>"}) {
    const Keys keys{{"security.keyFile", "new.key"},
                    {"security.extraKeyFile", "old.key"},
                    {"property_string", written},
                    {"distribution_property_string", written}};
    for (const auto stack : {load_stack, distribution_stack}) {
      CHECK(layers_of(keys, stack).at("ENCRYPT").text("key_file") == "new.key");
      CHECK(layers_of(keys, stack).at("ENCRYPT").text("extra_key_file") == "old.key");
    }
  }
}

TEST_CASE("a step's node beats its process's") {
  const auto steps = configured({{"process.a.b.steps", "x,y"},
                                 {"process.a.b.preferredNode", "p"},
                                 {"step.y.mandatoryNode", "m"}})
                         .catalog.at("a.b")
                         .steps;
  CHECK(steps[0].preferred_node == "p");
  CHECK(steps[1].preferred_node == "");
  CHECK(steps[1].mandatory_node == "m");
}

TEST_CASE("a wrong key is named") {
  const Keys base{{"MaxThreads", "4"}, {"process.p.steps", "s"}, {"step.s.command", "cat"}};
  const std::vector<std::pair<std::string, std::string>> wrong{
      {"distribution_property_string", "udp"},
      {"property_string", "UDP:NAKAK"},
      {"MaxThreads", "0"},
      {"MaxPoolSize.4", "0"},
      {"DistributionThreshold", "120"},
      {"SchedulingPolicyName", "Fastest"},
      {"store.url", "mysql://x"},
      {"node.name", "a # the first"},
      {"process.p.queue", "10"},
      {"process.p.weight", "0"},
      {"process.p.recovery", "auto"},
      {"process.p.steps", "s t"},
      {"step.s.command", "sh -c 'x"},
      {"step.s.command", "wc\xc2\xa0-l"},
      {"step.s.mandatoryNode", "edge # the adapter"},
      {"process.p.preferredNode", "a,b"},
      {"step.s.service", "other"},
      {"step.s.continueAfterFault", "true"},
      {"security.extraKeyFile", "old.key"},
      {"node.plugins", "/no/such/folder"}};
  for (const auto& [key, value] : wrong) {
    Keys keys = base;
    keys[key] = value;
    const std::string expected = key + " is wrong";
    CHECK_THROWS_WITH(configured(keys), doctest::Contains(expected.c_str()));
  }
  Keys starved = base;
  starved["MinPoolSize.1"] = "4";
  CHECK_THROWS_WITH(configured(starved), doctest::Contains("process p would never run"));
}

}  // namespace
}  // namespace covey::test
