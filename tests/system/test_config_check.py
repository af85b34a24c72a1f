"""`covey config check` refuses the settings with which a node could not start, and no others."""

from support import free_port
from support.nodes import NodeTest

STACK = "property_string"


def tcp(attributes="", layers=""):
    return f"TCP(bind_addr=127.0.0.1;{attributes}):GMS(join_timeout=20ms){layers}"


class ConfigCheck(NodeTest):
    def check(self, settings, status):
        words = [f"-D{key}={value}" for key, value in settings.items()]
        return self.covey("config", "check", *words, status=status).stderr

    def refuses(self, *cases):
        """Each case is the settings, of which the first must be named as wrong, and words of the reason."""
        for settings, words in cases:
            with self.subTest(settings):
                self.assertRegex(self.check(settings, 2), f"{next(iter(settings))} is wrong: .*{words}")

    def test_addresses_that_no_host_could_use(self):
        self.refuses(
            *(({"node.host": host}, "cannot be an address") for host in ("0.0.0.0", "127.0.0.300", "239.1.1.1", "a b")),
            *(({"node.host": host}, "cannot be an address") for host in ("127.0.0.1:7700", "10.0.0.1/8", "match-a:b")),
            ({"node.externalHost": "::1"}, "IP version"),
            ({STACK: "UDP(bind_addr=127.0.0.1;mcast_addr=ff15::1)"}, "IP version"),
            ({STACK: tcp(layers=":MPING(mcast_addr=ff15::1)")}, "IP version"),
            ({STACK: tcp(layers=":FD_SOCK(external_addr=::1)")}, "IP version"),
            ({"admin.host": "a b", "admin.token": "t" * 16, "admin.behindTlsProxy": "true"}, "neither"))
        for host in ("::1", "localhost", "0.0.0.0, LOOPBACK", "match-interface:lo"):
            self.check({"node.host": host}, 0)

    def test_ports_that_the_node_itself_has_taken(self):
        self.refuses(
            ({STACK: tcp("bind_port=7700;port_range=0")}, "HTTP API"),
            ({STACK: tcp("bind_port=7700;port_range=1")}, "HTTP API"),
            ({STACK: "TCP(bind_addr=localhost;bind_port=7700;port_range=0)"}, "HTTP API"),
            ({STACK: tcp("bind_port=7701;port_range=0")}, "port 7701"),
            ({STACK: tcp("bind_port=7800", ":FD_SOCK(start_port=7800;port_range=0)")}, "FD_SOCK"),
            ({"distribution_property_string": tcp("bind_port=7700;port_range=0")}, "HTTP API"),
            ({STACK: tcp(layers=":DNS_PING(dns_query=localhost)")}, "bind_port"))

    def test_files_that_are_missing_or_wrong(self):
        short = self.write("short", "short")
        self.refuses(
            ({"store.url": "sqlite:no/such/covey.db"}, "no folder"),
            ({"store.url": "sqlite:."}, "is a folder"),
            ({"store.url": "sqlite:" + "n" * 300}, "too long"),
            *(({"store.url": f"postgresql://h{rest}"}, "PostgreSQL") for rest in (":99999/x", "/x?sslmode=yes")),
            ({"agent.a.executeJob.command": "no-such-program", "agent.a.getJobs.sql": "SELECT 1"}, "PATH"),
            ({"admin.tokenFile": "missing"}, "cannot read"),
            ({"admin.tokenFile": short}, "16"),
            ({"admin.tokenListFile": "missing"}, "cannot read"),
            ({"admin.tokenListFile": short}, "NAME ROLE TOKEN"),
            ({"admin.tls.certificateFile": short, "admin.tls.keyFile": short}, "PEM"),
            ({"security.keyFile": "missing"}, "cannot read"),
            ({"security.keyFile": short}, "at least 32"),
            ({STACK: tcp(layers=":AUTH(key_file=missing)")}, "cannot read"),
            ({STACK: tcp(layers=":RELAY2(site=a;config=missing.xml)")}, "cannot read"),
            ({STACK: tcp("tls.keystore_path=missing;tls.truststore_path=missing")}, "cannot read"))

    def test_deployed_plug_ins_without_a_shared_store(self):
        self.refuses(({"node.acceptPlugins": "true", "store.url": "memory"}, "shared store"))

    def test_settings_at_the_edge_pass_and_start(self):
        port = free_port(3)
        settings = {"node.basePort": port, STACK: tcp(f"bind_port={port};port_range=2"),
                    "store.url": "memory", "cluster.name": "c" * 120,
                    "security.keyFile": self.write("key", "k" * 32), "security.extraKeyFile": "not-there-yet"}
        self.check(settings, 0)
        self.node("n" * 128, settings)

    def test_the_check_creates_no_store(self):
        self.check({}, 0)
        self.assertFalse((self.folder / "covey.db").exists())
