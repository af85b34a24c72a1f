"""covey stack check and covey stack help."""

import re
from pathlib import Path

from support import SystemTest

DOCS = Path(__file__).resolve().parents[2] / "docs"


class StackTest(SystemTest):
    def layers(self, *arguments, **options):
        resolved = self.covey_json("stack", "check", *arguments, **options)
        return {layer["name"]: layer["attributes"] for layer in resolved["layers"]}

    def refusal(self, *arguments):
        done = self.covey("stack", "check", *arguments, status=2)
        self.assertEqual(done.stdout, "")
        return done.stderr


class Check(StackTest):
    def test_json_has_family_names_and_typed_values(self):
        layers = self.layers("TCP_NIO2(start_port=7801):TCPPING(initial_hosts=a[1], ::1[2]):"
                             "pbcast.GMS(join_timeout=1.5s;view_bundling=FALSE):FRAG2(frag_size=30k)")
        self.assertEqual(list(layers)[:2], ["TCP", "TCPPING"])
        self.assertEqual(layers["TCP"]["bind_port"], 7801)
        self.assertEqual(layers["TCPPING"]["initial_hosts"], "a[1],::1[2]")
        self.assertEqual(layers["GMS"]["join_timeout"], 1500)
        self.assertIs(layers["GMS"]["view_bundling"], False)
        self.assertEqual(layers["FRAG"]["frag_size"], 30000)

    def test_the_drawing_shows_the_top_layer_first_and_then_the_notes(self):
        drawing = self.covey("stack", "check", "UDP(ip_ttl=3):pbcast.FLUSH(timeout=0)").stdout
        self.assertRegex(drawing, r"(?s)FLUSH.*FRAG.*GMS.*UDP +ip_ttl=3\n.*a flush never times out")

    def test_a_define_beats_the_environment_which_beats_the_default(self):
        stack = "UDP(ip_ttl=${hops:1})"
        self.assertEqual(self.layers(stack)["UDP"]["ip_ttl"], 1)
        self.assertEqual(self.layers(stack, env={"hops": "2"})["UDP"]["ip_ttl"], 2)
        self.assertEqual(self.layers("-Dhops=3", stack, env={"hops": "2"})["UDP"]["ip_ttl"], 3)
        self.assertIn("name=value", self.refusal("-D", "hops", stack))

    def test_presets_need_no_note(self):
        for preset in ("udp", "tcp", "wan"):
            self.assertEqual(self.covey_json("stack", "check", preset)["notes"], [])

    def test_a_file_reads_the_same_in_any_encoding(self):
        text = '<config>\n<TCP/>\n<FILE_PING location="/srv/münchen"/>\n</config>\n'
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "latin-1"):
            file = self.write("stack.xml", text.replace("\n", "\r\n").encode(encoding))
            self.assertEqual(self.layers(file)["FILE_PING"]["location"], "/srv/münchen")

    def test_an_include_is_found_beside_its_file_and_can_be_overridden(self):
        self.write("conf/base.xml", '<config><UDP ip_ttl="1" mcast_port="2"/></config>')
        file = self.write("conf/main.xml", '<config><include file="${base:base.xml}" ip_ttl="5"/><PING/></config>')
        udp = self.layers(file)["UDP"]
        self.assertEqual((udp["ip_ttl"], udp["mcast_port"]), (5, 2))

    def test_a_fault_in_an_included_file_names_that_file(self):
        self.write("base.xml", '<config>\n  <UDP ip_ttl="far"/></config>')
        self.assertIn("base.xml:2:3: UDP.ip_ttl", self.refusal('<config><include file="base.xml"/></config>'))

    def test_includes_in_a_loop_are_refused(self):
        self.assertIn("loop", self.refusal(self.write("a.xml", '<config><include file="a.xml"/></config>')))

    def test_dns_ping_without_a_port_to_ask_gets_a_warning(self):
        for stack, warned in (("TCP:DNS_PING(dns_query=a)", True), ("TCP(bind_port=1):DNS_PING(dns_query=a)", False),
                              ("TCP:DNS_PING(dns_query=a;dns_record_type=SRV)", False)):
            self.assertEqual("Warning" in self.covey("stack", "check", stack).stdout, warned, stack)

    def test_a_tunnel_asks_its_own_routers(self):
        layers = self.layers("TUNNEL(router_host=r;router_port=1):TCPGOSSIP(initial_hosts=r[1])")
        self.assertEqual(list(layers)[:3], ["TUNNEL", "PING", "MERGE"])


class Security(StackTest):
    def test_secrets_are_masked(self):
        stack = ("TCP:AUTH(auth_value=hidden-word-one):JDBC_PING(connection_password=hidden-two;"
                 "connection_url=jdbc:postgresql://db/x?password=hidden-three)")
        for flag in ("--json", "--all"):
            self.assertNotIn("hidden", self.covey("stack", "check", flag, stack).stdout)
        self.assertNotIn("hidden", self.refusal(stack.replace("postgresql", "mysql")))

    def test_a_security_layer_is_kept_under_its_old_names(self):
        layers = self.layers("UDP:SYM_ENCRYPT(key_file=k):AUTH(auth_class=org.jgroups.auth.MD5Token;"
                             "auth_token.auth_value=a-long-enough-secret)")
        self.assertEqual(layers["ENCRYPT"]["key_file"], "k")
        self.assertEqual(layers["AUTH"]["auth_value"], "****")

    def test_one_variable_adds_encryption_to_any_stack(self):
        for stack, key in (("udp", "k"), ("<config><TCP/><SYM_ENCRYPT/></config>", "k"),
                           ("UDP:ENCRYPT(key_file=own)", "own")):
            self.assertEqual(self.layers("-Dsecurity.keyFile=k", stack)["ENCRYPT"]["key_file"], key)

    def test_what_cannot_be_kept_is_refused_with_its_replacement(self):
        for layer, words in (("ASYM_ENCRYPT", "ENCRYPT(key_file=PATH)"),
                             ("SYM_ENCRYPT(keystore_name=a.jks)", "ENCRYPT(key_file=PATH)"),
                             ("AUTH(auth_class=org.jgroups.auth.X509Token;auth_value=x)", "AUTH(auth_value=SECRET)"),
                             ("ENCRYPT(key_file=k;strength=9)", "a security layer ignores none"),
                             ("ENCRYPT(key_file=k;old_key_file=${covey.none})", "is not set")):
            self.assertIn(words, self.refusal(f"UDP:{layer}"))


class Help(StackTest):
    def test_any_jgroups_name_is_explained(self):
        self.assertIn("MPING", self.covey("stack", "help").stdout)
        self.assertIn("max_credits (size", self.covey("stack", "help", "pbcast.NAKACK2").stdout)
        self.assertIn("DNS_PING", self.covey("stack", "help", "AZURE_PING").stdout)
        self.assertIn("did you mean GMS?", self.covey("stack", "help", "GSM", status=2).stderr)
        self.assertIn("did you mean FLUSH?", self.covey("stack", "help", "flush", status=2).stderr)

    def test_the_reference_page_is_current(self):
        self.assertEqual((DOCS / "protocols.md").read_text(), self.covey("stack", "help", "--markdown").stdout,
                         "run: build/bin/covey stack help --markdown > docs/protocols.md")

    def test_the_stacks_in_the_manual_resolve(self):
        for page in ("stacks.md", "migrating.md"):
            stacks = re.findall(r"```\w*\n((?:UDP|TCP|<config).*?)```", (DOCS / page).read_text(), re.DOTALL)
            self.assertTrue(stacks, page)
            for stack in stacks:
                self.covey("stack", "check", stack)
