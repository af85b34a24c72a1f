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

std::string refusal_of(const Keys& written) {
  try {
    configured(written);
    return "";
  } catch (const ConfigError& error) {
    return error.what();
  }
}

TEST_CASE("a setting that may not mean what it says is refused") {
  const Keys base{{"process.order.steps", "charge"},
                  {"step.charge.command", "true"},
                  {"agent.a.getJobs.sql", "SELECT 1"},
                  {"agent.a.executeJob.command", "true"}};
  REQUIRE(refusal_of(base) == "");
  const std::vector<std::array<std::string, 3>> cases{
      {"store.URL", "sqlite:x.db", "did you mean store.url"},
      {"admin.tokenfile", "token", "did you mean admin.tokenFile"},
      {"security.key", "key", "did you mean security.keyFile"},
      {"step.chrage.timeout", "1s", "did you mean charge"},
      {"step.chrage.env.A", "1", "did you mean charge"},
      {"process.ordr.recovery", "resume", "did you mean order"},
      {"security.defaultSecret", "0123456789abcdef0123456789abcdef", "no such setting"},
      {"covey.store.url", "sqlite:x.db", "did you mean store.url"},
      {"clustername", "x", "did you mean cluster.name"},
      {"store.url", "", "it is empty"},
      {"store.url", "${COVEY_TEST_UNSET:}", "it is empty"},
      {"store.url", "sqlite:${COVEY_TEST_UNSET:-x.db}", "without the -"},
      {"admin.token", "${env:COVEY_ADMIN_TOKEN}", "is written ${NAME}"},
      {"admin.token", "$COVEY_ADMIN_TOKEN", "is written ${NAME}"},
      {"store.keepFinished", "1M", "could mean months"},
      {"security.keyFile", "", "it is empty"},
      {"admin.token", "", "it is empty"},
      {"agent.a.database", "", "it is empty"},
      {"admin.token", "${COVEY_TEST_UNSET}", "is not set"},
      {"step.charge.timeout", "30", "needs a unit"},
      {"agent.a.triggerInterval", "120", "needs a unit"},
      {"agent.a.getJobs.timeout", "30", "needs a unit"},
      {"agent.a.executeJob.timeout", "30", "needs a unit"},
      {"store.keepFinished", "604800", "needs a unit"},
      {"store.keepKeys", "400", "needs a unit"},
      {"store.keepAudit", "400", "needs a unit"},
      {"step.charge.env.COVEY_NODE", "x", "Covey itself sets"},
      {"agent.a.env.A-B", "x", "a variable's name"}};
  for (const auto& one : cases) {
    Keys keys = base;
    keys[one[0]] = one[1];
    CHECK_THROWS_WITH(configured(keys), doctest::Contains((one[0] + " is wrong").c_str()));
    CHECK_THROWS_WITH(configured(keys), doctest::Contains(one[2].c_str()));
  }
}

TEST_CASE("a spare step, a blanked process and other products' keys are only ignored") {
  CHECK(refusal_of({{"process.order1.steps", "step1"},
                    {"step.step1.command", "echo ${HOME"},
                    {"step.step2.command", "true"},
                    {"step.step2.timeout", "1s"},
                    {"process.order2.steps", ""},
                    {"process.order2.queue", "1"},
                    {"noapp.MaxThread", "1"},
                    {"jdbcService.url", "${UNSET}"}}) == "");
}

TEST_CASE("a memory node beyond loopback needs a key, or leave to run without") {
  const std::vector<Keys> exposed{{{"node.host", "192.0.2.7"}},
                                  {{"property_string", "udp"}},
                                  {{"property_string", "UDP:AUTH(auth_value=0123456789abcdef)"}},
                                  {{"property_string", "TUNNEL(gossip_router_hosts=r1)"}},
                                  {{"distribution_property_string", "TCP(bind_addr=192.0.2.7)"}}};
  for (Keys keys : exposed) {
    CHECK(configured(keys).sealed_by_store);
    keys["store.url"] = "memory";
    CHECK_THROWS_WITH(configured(keys), doctest::Contains("set security.keyFile"));
    for (const Keys::value_type& remedy :
         Keys{{"security.keyFile", "key"}, {"security.unsealed", "true"}}) {
      Keys mended = keys;
      mended.insert(remedy);
      CHECK_FALSE(configured(mended).sealed_by_store);
    }
  }
  CHECK(refusal_of({{"store.url", "memory"}}) == "");
}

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
                 {"secret", "a long secret; with (marks): $${in} it, 32 bytes"}},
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

TEST_CASE("Sterling's keys for one queue are read, and its slow rescheduling is pointed out") {
  const node::Configuration read = configured({{"noapp.Rescheduling.3", "false"},
                                               {"ReschedulingInterval.5", "5000"},
                                               {"InitialCycles.5", "5"},
                                               {"StealThreads.4", "true"},
                                               {"AllowStealing.9", "false"}});
  const auto& queues = read.scheduler.queues;
  CHECK_FALSE(queues.of(3).rescheduling);
  CHECK_FALSE(queues.of(4).reschedule_interval.has_value());
  CHECK((queues.of(5).reschedule_interval == std::chrono::seconds(5)));
  CHECK(queues.of(5).first_cycle_steps == 5);
  CHECK(queues.of(4).steals_threads);
  CHECK_FALSE(queues.of(9).allows_stealing);
  CHECK(std::ranges::count_if(read.notes, [](const Note& note) {
          return note.text.find("already in queue 5;") != std::string::npos;
        }) == 1);
}

TEST_CASE("a step's node beats its process's") {
  const auto steps = configured({{"process.a.b.steps", "x,y"},
                                 {"process.a.b.preferredNode", "p"},
                                 {"step.y.mandatoryNode", "m"}})
                         .catalog.at("a.b")
                         .steps;
  CHECK(steps[0].preferred_nodes.text() == "p");
  CHECK(steps[1].preferred_nodes.empty());
  CHECK(steps[1].mandatory_nodes.text() == "m");
}

TEST_CASE("a preference counts inside a mandatory set") {
  const auto steps = configured({{"process.a.steps", "x"},
                                 {"process.a.mandatoryNode", "site:lon, n9"},
                                 {"step.x.preferredNode", "lon1,lon2"}})
                         .catalog.at("a")
                         .steps;
  CHECK(steps[0].mandatory_nodes.text() == "n9, site:lon");
  CHECK(steps[0].preferred_nodes.text() == "lon1, lon2");
}

TEST_CASE("a name that the store or a channel would refuse is refused at once") {
  const std::string too_long(store::max_name_bytes + 1, 'x');
  for (const std::string& name : {std::string("caf\xe9"), too_long}) {
    for (const std::string key : {"node.name", "node.site", "cluster.name", "process.p.steps",
                                  "process.p.mandatoryNode", "step.s.onFault"}) {
      Keys keys{{"process.p.steps", "s"}};
      keys[key] = name;
      CHECK(refusal_of(keys).find(key + " is wrong") != std::string::npos);
    }
    CHECK(refusal_of({{"process." + name + ".steps", "s"}}).find("UTF-8") != std::string::npos);
  }
  CHECK(refusal_of({{"node.name", "caf\u00e9"}, {"cluster.name", std::string(128, 'c')}}) == "");
  CHECK(refusal_of({{"store.url", "memory"}, {"cluster.name", std::string(120, 'c')}}) == "");
  CHECK_THROWS_WITH(configured({{"store.url", "memory"}, {"cluster.name", std::string(121, 'c')}}),
                    doctest::Contains("cluster.name is wrong"));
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
      {"process.p.preferredNode", "a b"},
      {"queue.4.windows.accept", "nights"},
      {"queue.4.windows.zone", "Berlin"},
      {"queue.4.window.accept", "22-6"},
      {"queue.10.windows.accept", "22-6"},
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
