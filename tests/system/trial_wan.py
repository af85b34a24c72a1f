"""Long runs over a link with a round trip of 80 ms. They need root. `tools/test-long wan` runs them."""

import os
import time

from support.hosted_nodes import HostedNodeTest
from support.long_link import stretch, stretch_loopback
from support.streams import assert_whole, streaming

ROUND_TRIP = 0.08
LOSS = 0.01
SECONDS = float(os.environ.get("COVEY_TRIAL_SECONDS", 600))

SITES = """<RelayConfiguration><sites>
  <site name="near"><bridges><bridge name="bridge" config="wan"/></bridges></site>
  <site name="far"><bridges><bridge name="bridge" config="wan"/></bridges></site>
</sites></RelayConfiguration>"""


def listed(hosts, port):
    return ",".join(f"{host.address}[{port}]" for host in hosts)


class WanTrial(HostedNodeTest):
    def two_sites(self):
        network = self.network(4)
        stretch(self, network, network.hosts[2:], ROUND_TRIP, LOSS)
        return dict(zip(["near1", "near2", "far1", "far2"], network.hosts))

    def wan_variables(self, hosts, port):
        return ["-D", f"jgroups.bind_port={port}",
                "-D", f"jgroups.tcpping.initial_hosts={listed(hosts.values(), port)}"]

    def test_traffic_causes_no_suspicion_and_no_loss(self):
        """One group spans the link; another is two sites and a bridge."""
        hosts = self.two_sites()
        self.write("sites.xml", SITES)
        spanning = [self.member(name, "wan", *self.wan_variables(hosts, 7800), host=host)
                    for name, host in hosts.items()]
        relayed = [self.member(name, f"UDP(mcast_port={7600 + len(name)}):FD_SOCK:"
                               f"relay.RELAY2(site={name[:-1]};config=sites.xml)",
                               *self.wan_variables(hosts, 7900), host=host) for name, host in hosts.items()]
        for group in (spanning, relayed[:2], relayed[2:]):
            self.wait_for_group(*group)
        for member in relayed:
            member.wait_for_sites("far", "near")
        members = spanning + relayed
        before = [(len(member.events()), len(member.log())) for member in members]

        with streaming(members, interval=0.05) as lines:
            time.sleep(SECONDS)
        for member, (events, log) in zip(members, before):
            for name in hosts:
                remote = member in relayed and name[:-1] != member.name[:-1]
                assert_whole(member, f"{name}@{name[:-1]}" if remote else name, lines)
            self.assertEqual([event for event in member.events()[events:] if event["event"] != "message"], [])
            self.assertNotIn("suspected", member.log()[log:])
        print(f"\n{len(lines)} lines from each of {len(members)} members in {SECONDS:g} s; all arrived")

    def test_a_cluster_that_spans_the_link_finishes_its_work(self):
        hosts = self.two_sites()
        self.define("work", "step")
        self.settings |= {"property_string": "wan", "jgroups.tcpping.initial_hosts": listed(hosts.values(), 7800),
                          "security.keyFile": self.write("key", os.urandom(32))}
        for name, host in hosts.items():
            self.node_on(host, name, {"node.site": name[:-1]})
        for host in hosts.values():
            self.wait_for_nodes(host, 4)
        print("\n", dict(self.run_spread(hosts["near1"], 400, nodes=4)))

    def test_throughput_beside_one_bare_stream(self):
        """The wan preset, without COMPRESS, which would make the benchmark's bytes vanish."""
        host, = self.network(1).hosts
        stretch_loopback(self, host, ROUND_TRIP, mtu=9000)
        own = {"TCP": {"bind_addr": "127.0.0.1", "bind_port": "${bench.port}"},
               "TCPPING": {"initial_hosts": "${bench.hosts}", "port_range": 0}}
        layers = []
        for layer in self.covey_json("stack", "check", "wan")["layers"]:
            numbers = {key: value for key, value in layer["attributes"].items() if type(value) is int}
            written = ";".join(f"{key}={value}" for key, value in (numbers | own.get(layer["name"], {})).items())
            if layer["name"] != "COMPRESS":
                layers.append(f"{layer['name']}({written})")
        figures = self.covey_json("bench", "multicast", "--stack", ":".join(layers), "--members", 2, "--size", 1000,
                                  "--seconds", 30, host=host, timeout=180)
        covey, bare = figures["messages_per_second"], figures["socket_limit_per_second"]
        print(f"\nCovey {covey / 1000:.1f} MB/s, one bare stream {bare / 1000:.1f} MB/s: {covey / bare:.0%}")
        self.assertGreater(covey / bare, 0.8)
