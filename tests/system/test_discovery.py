"""MPING, FILE_PING, DNS_PING and JDBC_PING, against a real network, folder, DNS server and database."""

import os
import shutil
import signal
from urllib.parse import urlsplit

from support import SystemTest, free_port, wait_until
from support.postgres import PrivatePgBouncer, PrivatePostgres, query, shared_postgres

PROMPT = "MERGE(max_interval=200):GMS(join_timeout=200)"


def stack(discovery, address="127.0.0.1", port=0):
    return f"TCP(bind_addr={address};bind_port={port};port_range=1):{discovery}:FD_SOCK:{PROMPT}"


class DiscoveryTest(SystemTest):
    def pair(self, first, second=None, hosts=(None, None), **options):
        return [self.member(name, text, host=host, **options)
                for name, text, host in zip("AB", (first, second or first), hosts)]

    def expect_group(self, first, second):
        self.wait_for_group(first, second)
        first.send("hello")
        second.wait_for_message("hello", first.name)


class Multicast(DiscoveryTest):
    def test_members_on_two_hosts_meet_over_either_ip_version(self):
        hosts = self.network(2).hosts
        self.expect_group(*self.pair(*(stack("MPING", host.address) for host in hosts), hosts))
        self.expect_group(*self.pair(*(stack("MPING", host.address6) for host in hosts), hosts))

    def test_a_member_on_another_transport_that_hears_the_beacons_is_refused(self):
        first, second = self.network(2).hosts
        group = self.member("A", stack("MPING", first.address), host=first)
        group.wait_for_view("A")
        odd = self.member("B", f"UDP(bind_addr={second.address};ip_mcast=false):MPING", host=second)
        self.assertEqual(odd.wait(), 2)
        self.assertIn("B uses UDP, but another member of this cluster uses TCP", odd.log())
        group.wait_for_log("A uses TCP, but another member of this cluster uses UDP")

    def test_groups_merge_once_multicast_gets_through_and_then_do_without_it(self):
        network = self.network(2)
        network.drop(match="udp dport 7555")
        members = self.pair(*(stack("MPING", host.address) for host in network.hosts), network.hosts)
        for member in members:
            member.wait_for_view(member.name)
        network.heal()
        self.wait_for_group(*members)
        network.drop(match="udp dport 7555")
        self.expect_group(*members)


class Lists(DiscoveryTest):
    def test_localhost_finds_the_members_of_this_host_whatever_address_they_use(self):
        host, = self.network(1).hosts
        self.expect_group(*self.pair("tcp", hosts=(host, host)))


class Folder(DiscoveryTest):
    def entries(self):
        return sorted(path.name for path in self.folder.glob("shared/*/*"))

    def test_a_member_that_leaves_takes_its_entry_along(self):
        port = free_port(2)
        first, second = self.pair(*(stack("FILE_PING(location=shared)", port=port + offset) for offset in (0, 1)))
        self.expect_group(first, second)
        self.assertEqual(self.entries(), [f"127.0.0.1_{port + offset}.covey1" for offset in (0, 1)])
        self.assertEqual(second.stop(), 0)
        wait_until(lambda: self.entries() == [f"127.0.0.1_{port}.covey1"], "one entry")

    def test_the_entry_of_a_crashed_member_is_removed_and_other_files_are_kept(self):
        strangers = ["127.0.0.1_x.covey1", "node.list"]
        for name in strangers:
            self.write(f"shared/test/{name}", "")
        first, second = self.pair(stack("FILE_PING(location=shared;stale_after=1s)"))
        self.expect_group(first, second)
        second.kill()
        wait_until(lambda: len(self.entries()) == 3, "the stale entry's removal")
        self.assertLessEqual(set(strangers), set(self.entries()))

    def test_entries_come_back_after_the_folder_is_lost(self):
        text = stack("FILE_PING(location=shared;stale_after=1s)")
        first = self.member("A", text)
        first.wait_for_view("A")
        (self.folder / "shared").rename(self.folder / "lost")
        wait_until(self.entries, "a new entry")
        self.expect_group(first, self.member("B", text))

    def test_an_unusable_folder_is_reported_once_and_tried_again(self):
        obstacle = self.write("shared", "a file")
        members = self.pair(stack("FILE_PING(location=shared)"))
        for member in members:
            member.wait_for_log("cannot make")
            member.wait_for_view(member.name)
        obstacle.unlink()
        self.expect_group(*members)
        self.assertEqual(members[0].log().count("it will be tried again"), 1)

    def test_a_cluster_name_cannot_lead_out_of_the_location(self):
        self.expect_group(*self.pair(stack("FILE_PING(location=shared)"), cluster="../up"))
        self.assertEqual(len(self.entries()), 2)
        self.assertFalse((self.folder / "up").exists())


class Dns(DiscoveryTest):
    def serve(self, hosts, *options, host=None):
        """Starts a server that knows only .test and forwards nothing. Returns DNS_PING's attribute for it."""
        program = shutil.which("dnsmasq", path=os.environ["PATH"] + ":/usr/sbin")
        if not program:
            self.skipTest("dnsmasq is not installed")
        port = free_port()
        self.server = self.start("--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/test/",
                                 "--listen-address=127.0.0.1", "--bind-interfaces", f"--port={port}",
                                 f"--addn-hosts={self.write('hosts', hosts)}", *options, program=program, host=host)
        self.server.wait_for_log("read ")
        return f"dns_address=127.0.0.1:{port}"

    def test_a_records(self):
        server = self.serve("127.0.0.2 peers.test\n127.0.0.3 peers.test\n")
        port = free_port()
        ping = f"dns.DNS_PING(dns_query=unknown.test,peers.test;dns_record_type=A;{server})"
        self.expect_group(*self.pair(stack(ping, "127.0.0.2", port), stack(ping, "127.0.0.3", port)))

    def test_aaaa_records_and_a_range_of_ports(self):
        host, = self.network(1).hosts
        server = self.serve(f"{host.address6} peers.test\n", host=host)
        ping = f"DNS_PING(dns_query=peers.test;{server})"
        self.expect_group(*self.pair(stack(ping, host.address6, 7800), hosts=(host, host)))

    def test_an_srv_port_of_zero_means_the_transports_and_a_variable_gives_the_record_type(self):
        server = self.serve("127.0.0.1 pod.test\n", "--srv-host=_ping._tcp.test,pod.test,0")
        text = stack(f"DNS_PING(dns_query=_ping._tcp.test;{server})", port=free_port(2))
        self.expect_group(*(self.member(name, text, "-D", "jgroups.dns.dns_record_type=SRV") for name in "AB"))

    def test_srv_records_give_the_ports(self):
        ports = free_port(), free_port()
        server = self.serve("127.0.0.1 pod.test\n", *(f"--srv-host=_ping._tcp.test,pod.test,{port}" for port in ports))
        ping = f"DNS_PING(dns_query=_ping._tcp.test;dns_record_type=srv;{server})"
        self.expect_group(*self.pair(*(stack(ping, port=port) for port in ports)))

    def test_members_that_start_before_their_records_exist_merge_later(self):
        ping = f"DNS_PING(dns_query=peers.test;{self.serve('')})"
        port = free_port()
        members = self.pair(stack(ping, "127.0.0.2", port), stack(ping, "127.0.0.3", port))
        for member in members:
            member.wait_for_log("cannot look up peers.test")
            member.wait_for_view(member.name)
        self.write("hosts", "127.0.0.2 peers.test\n127.0.0.3 peers.test\n")
        self.server.signal(signal.SIGHUP)
        self.expect_group(*members)
        self.assertEqual(members[0].log().count("cannot look up"), 1)

    def test_a_records_need_a_bind_port(self):
        text = stack(f"DNS_PING(dns_query=peers.test;dns_address=127.0.0.1:{free_port()})")
        self.assertIn("bind_port", self.covey("member", "--stack", text, status=2).stderr)


def jdbc_ping(url, more="", password=None):
    parts = urlsplit(url)
    return stack(f"JDBC_PING2(connection_url=jdbc:postgresql://127.0.0.1:{parts.port}{parts.path}?tcpKeepAlive=true;"
                 f"connection_username={parts.username};connection_password={password or parts.password};"
                 f"connection_driver=org.postgresql.Driver;{more})")


class Database(DiscoveryTest):
    def wait_for_rows(self, url, count):
        wait_until(lambda: query(url, "SELECT count(*) FROM covey_ping_v1") == [[str(count)]], f"{count} rows")

    def test_members_meet_and_the_rows_of_those_that_are_gone_are_removed(self):
        url = shared_postgres().database()
        text, cluster = jdbc_ping(url, "stale_after=1s"), "it's; a --name"
        first, second = self.pair(text, cluster=cluster)
        self.expect_group(first, second)
        self.wait_for_rows(url, 2)
        second.kill()
        self.wait_for_rows(url, 1)
        self.assertEqual(query(url, "SELECT DISTINCT cluster FROM covey_ping_v1"), [[cluster]])
        self.assertEqual(first.stop(), 0)

    def test_members_meet_through_a_pooler_and_leave_no_setting_there(self):
        bouncer = self.enterContext(PrivatePgBouncer(shared_postgres(), "transaction", 1))
        url = bouncer.url(shared_postgres().database())
        self.expect_group(*self.pair(jdbc_ping(url)))
        self.assertEqual(query(url, "SHOW statement_timeout"), [["0"]])

    def test_a_wrong_password_is_reported_without_being_shown(self):
        member = self.member("A", jdbc_ping(shared_postgres().database(), password="not-this-one"))
        member.wait_for_log("password authentication failed")
        member.wait_for_view("A")
        self.assertNotIn("not-this-one", member.log())

    def test_the_group_outlasts_the_database_and_grows_once_it_is_back(self):
        server = self.enterContext(PrivatePostgres())
        text = jdbc_ping(server.database())
        members = self.pair(text)
        self.wait_for_group(*members)
        server.crash()
        late = self.member("C", text)
        late.wait_for_view("C")
        self.expect_group(*members)
        server.start()
        self.wait_for_group(*members, late)

    def test_what_a_url_asks_of_security_is_never_dropped(self):
        text = "TCP:JDBC_PING(connection_url=jdbc:postgresql://127.0.0.1/x?sslfactory=org.example.Factory)"
        self.assertIn("sslfactory is for Java only", self.covey("stack", "check", text, status=2).stderr)


class Combinations(SystemTest):
    def test_every_discovery_layer_runs_on_every_transport(self):
        host, = self.network(1).hosts
        self.start("router", "--bind", "127.0.0.1:12001", host=host)
        kinds = ["PING", "MPING", "TCPPING(initial_hosts=127.0.0.1)", "TCPGOSSIP(initial_hosts=127.0.0.1[12001])",
                 "FILE_PING(location=shared)", "DNS_PING(dns_query=peers.test;dns_address=127.0.0.1)",
                 "JDBC_PING(connection_url=jdbc:postgresql://127.0.0.1/none)"]
        for transport in ("UDP(bind_addr=127.0.0.1;bind_port=7800)", "TCP(bind_addr=127.0.0.1;bind_port=7800)",
                          "TUNNEL(gossip_router_hosts=127.0.0.1)", "SHARED_LOOPBACK"):
            for discovery in (*kinds, ":".join(kinds)):
                with self.subTest(transport=transport, discovery=discovery):
                    text = f"{transport}:{discovery}:FD_SOCK:GMS(join_timeout=20):SEQUENCER:COMPRESS:STATE_TRANSFER"
                    member = self.member("A", text, host=host)
                    member.send("hello")
                    member.wait_for_message("hello")
                    self.assertEqual(member.stop(), 0)
