#include "stack/resolve.h"

#include <fmt/core.h>

#include "config/text.h"
#include "config/values.h"
#include "config/variables.h"
#include "discovery/layers.h"
#include "faults.h"
#include "protocols/layers.h"
#include "stack/resolve/jgroups_names.h"
#include "transports/layers.h"

using namespace covey;

namespace {

ResolvedStack resolved(std::string_view text, const config::Variables& variables = {}) {
  Registry registry;
  for (const LayerType& type : transport_layers()) registry.add(type);
  for (const LayerType& type : {ping_layer(), tcpping_layer(), tcpgossip_layer()})
    registry.add(type);
  for (const LayerType& type : protocol_layers()) {
    if (type.rank != Rank::compress) registry.add(type);
  }
  registry.add({.name = "MINE", .attributes = {{.name = "mode", .choices = {"Fast", "Safe"}}}});
  registry.add({.name = "YOURS", .attributes = {{.name = "file", .required = true}}});
  return resolve_stack(text, registry, variables);
}

std::string layer_names(std::string_view text) {
  std::vector<std::string> names;
  for (const ResolvedLayer& layer : resolved(text).layers) names.push_back(layer.type->name);
  return config::join(names, " ");
}

std::string value_of(const ResolvedStack& stack, std::string_view name,
                     std::string_view attribute) {
  for (const ResolvedLayer& layer : stack.layers) {
    if (layer.type->name == name) return config::format_value(layer.attributes.value(attribute));
  }
  return "no such layer";
}

std::string notes_on(std::string_view text) {
  std::vector<std::string> lines;
  for (const Note& note : resolved(text).notes) lines.push_back(note.text);
  return config::join(lines, "\n");
}

}  // namespace

TEST_CASE("what every channel needs is added, in the one order") {
  const std::string upper = " MERGE FD_ALL VERIFY_SUSPECT NAKACK UNICAST GMS FRAG";
  CHECK(layer_names("UDP") == "UDP PING" + upper);
  CHECK(layer_names("TCP_NIO2:FRAG2:org.jgroups.protocols.pbcast.GMS") == "TCP TCPPING" + upper);
  CHECK(layer_names("UDP:TCPPING:PING") == "UDP TCPPING PING" + upper);
  CHECK(notes_on("UDP:PING:MERGE3:FRAG:GMS") ==
        "Added: FD_ALL, VERIFY_SUSPECT, NAKACK, UNICAST\n"
        "Reordered: the layers run in Covey's one order");
  CHECK(notes_on("udp").empty());
}

TEST_CASE("a transport without ports finds members by PING, whatever is written") {
  CHECK(layer_names("TUNNEL(router_host=r):TCPPING(initial_hosts=a)")
            .starts_with("TUNNEL PING MERGE"));
  CHECK(layer_names("SHARED_LOOPBACK:TCPPING").starts_with("SHARED_LOOPBACK PING MERGE"));
  CHECK(notes_on("LOOPBACK:TCPPING").find("TCPPING by PING") != std::string::npos);
}

TEST_CASE("a member that no list of hosts can name gets a warning") {
  CHECK(
      notes_on("TCP:TCPPING(initial_hosts=a[7800])").starts_with("Warning: TCP has no bind_port"));
  CHECK(notes_on("TCP(start_port=7800):TCPPING(initial_hosts=a)").starts_with("Added"));
}

TEST_CASE("an address that can name no host gets a warning") {
  for (const std::string wrong : {"bind_addr=192.0.2.1:7800", "bind_addr=192.0.2.1 # ours",
                                  "external_addr=&HOST", "mcast_addr=239.1.2.300"}) {
    const std::string written = fmt::format("UDP({})", wrong);
    CHECK(notes_on(written).starts_with("Warning: neither an address nor a host name: " + written));
  }
  for (const std::string sound :
       {"192.0.2.1", "::1", "fe80::1%eth0", "node-1.example", "SITE_LOCAL",
        "match-interface:en[a-z]{1,2}0", "custom:a.Finder, loopback"}) {
    CAPTURE(sound);
    CHECK(notes_on(fmt::format("UDP(bind_addr={})", sound)).starts_with("Added"));
  }
}

TEST_CASE("JGroups' TLS attributes are taken where Covey gives as much") {
  const std::string tls = "TCP(tls.keystore_path=k.p12;tls.truststore_path=t.p12;";
  CHECK(notes_on(tls + "tls.keystore_type=pkcs12;tls.client_auth=NEED)").find("both ends") !=
        std::string::npos);
  CHECK_REFUSED(resolved(tls + "tls.sni_matchers=a)"), "less protection");
  CHECK_REFUSED(resolved("TCP(use_ssl=true)"), "less protection");
}

TEST_CASE("a name that JGroups knows is never taken for a slip") {
  CHECK(notes_on("UDP(mcast_send_buf_size=1)").ends_with("UDP(mcast_send_buf_size)"));
}

TEST_CASE("XML may be as loose as JGroups' own reader allows") {
  const ResolvedStack stack = resolved(R"(<config>
      <UDP ip_ttl="2" <!-- tos="it's off" --> bind_addr="<!-- / >" / >
      <!-- <!-- why --> <FD_SOCK/> -->
    </config>)");
  CHECK(value_of(stack, "UDP", "ip_ttl") == "2");
  CHECK(value_of(stack, "UDP", "bind_addr") == "<!-- / >");
  CHECK(value_of(stack, "FD_SOCK", "offset") == "no such layer");
  CHECK_REFUSED(resolved("<config>\n<UDP/><!-- <!-- --></config>"),
                "2:7: malformed XML: this comment");
}

TEST_CASE("a user's layer stays above the one that it was written after") {
  CHECK(layer_names("UDP:FRAG:com.example.MINE:GMS:NAKACK:YOURS(file=x)") ==
        "UDP PING MERGE FD_ALL VERIFY_SUSPECT NAKACK YOURS UNICAST GMS FRAG MINE");
  CHECK(layer_names("MINE:UDP").starts_with("UDP MINE PING"));
}

TEST_CASE("a layer's table is enforced") {
  CHECK(value_of(resolved("UDP:MINE(mode=fast)"), "MINE", "mode") == "Fast");
  CHECK_REFUSED(resolved("UDP:MINE(mode=slow)"),
                "stack:1:10: MINE.mode: 'slow' is not one of Fast");
  CHECK_REFUSED(resolved("UDP(ip_mcast=Y)"), "neither true nor false");
  CHECK_REFUSED(resolved("UDP:YOURS"), "YOURS needs file");
  CHECK_REFUSED(resolved("UDP(mcast_addr=198.18.0.1)"),
                "UDP: mcast_addr=198.18.0.1 is not a multi");
  CHECK_REFUSED(resolved("TCP(start_port=1;bind_port=2)"), "are one setting, but differ");
}

TEST_CASE("a stack has one transport and names no protocol twice") {
  CHECK_REFUSED(resolved("PING:GMS"), "begins with a transport");
  CHECK_REFUSED(resolved("UDP:TCP"), "not UDP and TCP");
  CHECK_REFUSED(resolved("UDP:GMS:pbcast.GMS"), "GMS is named twice");
}

TEST_CASE("old attributes keep their meaning") {
  const ResolvedStack stack = resolved(
      "TCP(start_port=7800;end_port=7805):TCPPING(timeout=2s):FD(timeout=1000;max_tries=4):"
      "pbcast.STABLE(max_bytes=1M):FC(max_credits=3M)");
  CHECK(value_of(stack, "TCP", "bind_port") == "7800");
  CHECK(value_of(stack, "TCP", "port_range") == "5");
  CHECK(value_of(stack, "GMS", "join_timeout") == "2000");
  CHECK(value_of(stack, "FD_ALL", "timeout") == "4000");
  CHECK(value_of(stack, "NAKACK", "max_credits") == "3000000");
  CHECK(value_of(stack, "UNICAST", "max_credits") == "3000000");
  CHECK(value_of(resolved("TUNNEL(router_host=r;router_port=5)"), "TUNNEL",
                 "gossip_router_hosts") == "r[5]");
  CHECK(value_of(resolved("UDP:PING(initial_hosts=a[1])"), "TCPPING", "initial_hosts") == "a[1]");
}

TEST_CASE("a layer's own attribute beats one that is carried over") {
  const char* text = "UDP:PING(timeout=2s):GMS(join_timeout=1s)";
  CHECK(value_of(resolved(text), "GMS", "join_timeout") == "1000");
  CHECK(notes_on(text).ends_with("Ignored (another attribute sets the same): PING.timeout"));
}

TEST_CASE("an unknown protocol is an error with a suggestion") {
  CHECK_REFUSED(resolved("UDP:pbcast.NACKACK2"), "did you mean NAKACK2?");
  CHECK_REFUSED(resolved("UDP:PING MERGE3"), "a ':' is missing between PING and MERGE3");
  CHECK_REFUSED(resolved("UDP:org.jgroups.protocols.azure.AZURE_PING"), "use S3_PING");
  CHECK_REFUSED(resolved("UDP:org.jgroups.aws.s3.NATIVE_S3_PING"), "covey::register_s3_ping()");
  CHECK_REFUSED(resolved("TCP:kubernetes.KUBE_PING"), "covey::work: link that");
  CHECK_REFUSED(resolved("UDP:JDBC_PING2"), "it comes with covey::work");
}

TEST_CASE("an unknown attribute is a warning, unless it looks like a slip") {
  CHECK(notes_on("UDP(colour=red)").starts_with("Warning: unknown, and ignored: UDP(colour)"));
  CHECK_REFUSED(resolved("UDP(mcast_prot=1)"), "did you mean mcast_port?");
  CHECK_REFUSED(resolved("UDP:GMS(jion_timeout=1)"), "did you mean join_timeout?");
  CHECK_REFUSED(resolved("UDP:MFC(max_credit=1)"), "did you mean max_credits?");
}

TEST_CASE("ignored attributes share a line") {
  CHECK(notes_on("UDP(thread_pool.a=1;thread_pool.b=2):PING(up_thread=true)")
            .ends_with("Ignored (for the JVM only): UDP(thread_pool.*), PING(up_thread)"));
}

TEST_CASE("an unset variable leaves its attribute out, but never TLS") {
  CHECK(notes_on("TCP(external_addr=${covey.none})").find("TCP(external_addr=${covey.none})") !=
        std::string::npos);
  CHECK_REFUSED(resolved("TCP(tls.enabled=${covey.none})"), "${covey.none} is not set");
  CHECK_REFUSED(resolved("UDP(tls.enabled=true)"), "less protection");
}

TEST_CASE("JGroups' own variables fill gaps only") {
  const config::Variables variables{{"jgroups.bind_port", "5"}};
  CHECK(value_of(resolved("TCP", variables), "TCP", "bind_port") == "5");
  CHECK(value_of(resolved("TCP(bind_port=6)", variables), "TCP", "bind_port") == "6");
  CHECK(resolved("TCP(bind_port=6)", variables).notes.back().text ==
        "Ignored (the stack has its own value): jgroups.bind_port for TCP.bind_port");
  CHECK(resolved("tcp", variables).notes.empty());
}

TEST_CASE("every JGroups protocol has one fate") {
  for (const jgroups::ProtocolRow& row : jgroups::protocol_rows()) {
    for (const std::string& name : config::split(row.names, " ")) {
      CAPTURE(name);
      CHECK(jgroups::find_protocol(name) == &row);
    }
  }
}

TEST_CASE("a slip in the key's variables is refused, and does not leave the stack unencrypted") {
  CHECK_REFUSED(resolved("UDP", {{"security.keyfile", "k"}}), "did you mean security.keyFile?");
  CHECK_REFUSED(resolved("UDP", {{"security.extraKeyFile", "k"}}), "needs security.keyFile");
}

TEST_CASE("FD_SOCK2 listens 100 above the transport's port, unless the stack says otherwise") {
  const auto offset = [](const std::string& layer) {
    return resolved("TCP:" + layer).find(Rank::fd_sock)->attributes.integer("offset");
  };
  CHECK(offset("FD_SOCK2") == 100);
  CHECK(offset("FD_SOCK2(offset=50000)") == 50000);
  CHECK(offset("FD_SOCK2(start_port=9000)") == 0);
  CHECK(offset("FD_SOCK") == 0);
}

TEST_CASE("the addresses in a stack, or Java's preference, decide its IP version") {
  const auto version = [](const char* stack, const config::Variables& variables = {}) {
    return resolved(stack, variables).layers.front().attributes.text("ip_version");
  };
  CHECK(version("TCP:TCPPING(initial_hosts=10.0.0.1[7800])").empty());
  CHECK(version("TCP:TCPPING(initial_hosts=2001:db8::1[7800])") == "6");
  CHECK(version("TCP", {{"java.net.preferIPv6Addresses", "true"}}) == "6");
  CHECK(version("TCP(ip_version=4)", {{"java.net.preferIPv6Addresses", "true"}}) == "4");
}

TEST_CASE("a pattern that would take much time or memory is refused") {
  const std::string deep = std::string(20'000, '(') + "lo" + std::string(20'000, ')');
  CHECK_THROWS_WITH_AS(resolved("UDP(bind_addr=match-interface:" + deep + ")"),
                       doctest::Contains("over the limit"), ConfigError);
  CHECK_THROWS_WITH_AS(
      resolved(
          R"(<config><SHARED_LOOPBACK/><RELAY2 site="a"><RelayConfiguration><sites><site name="a"><forwards>
                  <forward to="((((a{1,40}){1,40}){1,40}){1,40}) " gateway="b"/>
                  </forwards></site></sites></RelayConfiguration></RELAY2></config>)"),
      doctest::Contains("not a usable regular expression"), ConfigError);
}

TEST_CASE("each note has a severity, and warnings come first") {
  const std::vector<Note> notes = resolved("TCP(tcp_nodelay=true):PING").notes;
  REQUIRE(notes.size() >= 3);
  CHECK(notes.front().severity == Note::Severity::warning);
  CHECK(notes[1].severity == Note::Severity::info);
  CHECK(notes.back().severity == Note::Severity::ignored);
}
