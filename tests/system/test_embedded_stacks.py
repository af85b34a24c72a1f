"""Stacks inside the files of Infinispan, Keycloak and WildFly."""

import json
import re
from pathlib import Path

from support import SystemTest, free_port

DOCS = Path(__file__).resolve().parents[2] / "docs"
SECRET = "a secret that is long enough"
TCPPING = '<TCPPING initial_hosts="a[1]" stack.combine="REPLACE" stack.position="MPING"/>'


def infinispan(stacks="", transport='stack="s"', schema="15.0", rest="", container="c"):
    return (f'<infinispan xmlns="urn:infinispan:config:{schema}"><jgroups>{stacks}</jgroups>'
            f'<cache-container name="{container}"><transport {transport}/></cache-container>{rest}</infinispan>')


def extending(protocols, base="tcp", name="s"):
    return f'<stack name="{name}" extends="{base}">{protocols}</stack>'


TCP = '<transport type="TCP" socket-binding="tcp"/>'
LOCAL = '<inet-address value="${jboss.bind.address.private:127.0.0.1}"/>'
BINDINGS = """<socket-binding name="tcp" interface="private" port="${port:7600}"/>
  <socket-binding name="fd" interface="private" port="57600"/>
  <socket-binding name="udp" port="55200" multicast-address="230.0.0.4" multicast-port="45688"/>"""


def subsystem(stack, stacks="", channels="", schema="9.0"):
    return f"""<subsystem xmlns="urn:jboss:domain:jgroups:{schema}">
      <channels default="ee"><channel name="ee" stack="s"/>{channels}</channels>
      <stacks><stack name="s">{stack}</stack>{stacks}</stacks></subsystem>"""


def wildfly(stack=TCP, bindings="", interface=LOCAL, top="", profile="", **parts):
    return f"""<server xmlns="urn:jboss:domain:20.0">{top}<profile>{profile}{subsystem(stack, **parts)}</profile>
      <interfaces><interface name="public"><inet-address value="10.0.0.1"/></interface>
        <interface name="private">{interface}</interface></interfaces>
      <socket-binding-group name="g" default-interface="public" port-offset="${{offset:0}}">
        {BINDINGS}{bindings}</socket-binding-group></server>"""


def with_property(kind, name, value):
    return f'<protocol type="{kind}"><property name="{name}">{value}</property></protocol>'


class EmbeddedTest(SystemTest):
    def run_check(self, text, selector, defines, **options):
        self.write("conf/file.xml", text)
        flags = [word for pair in defines for word in ("-D", pair)]
        return self.covey("stack", "check", "--json", "conf/file.xml" + selector, *flags, **options)

    def check(self, text, *defines, selector="", env=None):
        """The attributes by layer, and all notes under "notes"."""
        resolved = json.loads(self.run_check(text, selector, defines, env=env).stdout)
        return {layer["name"]: layer["attributes"] for layer in resolved["layers"]} | {
            "notes": "\n".join(resolved["notes"])}

    def refused(self, words, text, *defines, selector=""):
        with self.subTest(words):
            self.assertIn(words, self.run_check(text, selector, defines, status=2).stderr)

    def has(self, attributes, **expected):
        self.assertEqual({name: attributes[name] for name in expected}, expected)


class Infinispan(EmbeddedTest):
    def test_a_stack_keeps_what_it_extends(self):
        stack = self.check(infinispan(extending('<TCP bind-port="7900"/>' + TCPPING)), "jgroups.bind.address=10.0.0.7")
        self.has(stack["TCP"], bind_port=7900, bind_addr="10.0.0.7", port_range=10)
        self.has(stack["TCPPING"], initial_hosts="a[1]")
        self.has(stack["FD_SOCK"], offset=50000)
        self.assertNotIn("MPING", stack)

    def test_each_way_to_combine(self):
        stack = self.check(infinispan(
            extending('<SEQUENCER/><pbcast.GMS max_members="5"/>', name="base") +
            extending('<j:FD_SOCK2 xmlns:j="urn:org:jgroups" ispn:stack.combine="REMOVE"/>'
                      '<SEQUENCER stack.combine="REMOVE"/><TCP stack.combine="REPLACE" bind_port="1"/>'
                      '<COMPRESS stack.combine="INSERT_AFTER" stack.position="pbcast.GMS"/>'
                      '<FORK stack.combine="INSERT_BELOW" stack.position="COMPRESS"/>'
                      '<pbcast.GMS stack.combine="COMBINE" leave_timeout="9"/>', base="base")))
        self.assertEqual({"FD_SOCK", "SEQUENCER", "COMPRESS", "FORK"} & set(stack), {"COMPRESS", "FORK"})
        self.has(stack["TCP"], bind_port=1, bind_addr="")
        self.has(stack["GMS"], max_members=5, leave_timeout=9, join_timeout=2000)

    def test_rules_that_cannot_be_followed_are_refused(self):
        for words, protocol in (
                ("REMOVE needs COMPRESS in the stack, which has TCP", '<COMPRESS stack.combine="REMOVE"/>'),
                ("REPLACE needs PING", '<TCPPING stack.combine="REPLACE" stack.position="PING"/>'),
                ("needs a stack.position", '<COMPRESS stack.combine="INSERT_AFTER"/>'),
                ("stack.position needs", '<TCPPING stack.position="MPING"/>'),
                ("not DELETE", '<MPING stack.combine="DELETE"/>'),
                ("did you mean stack.combine", '<MPING stack-combine="REMOVE"/>'),
                ("${covey.none} is not set", '<MPING stack.combine="${covey.none}"/>'),
                ("is a '<' missing?", 'AUTH auth_value="x"/>')):
            self.refused(words, infinispan(extending(protocol)))
        self.refused("in a circle", infinispan(extending("", base="t") + extending("", base="s", name="t")))
        self.refused("no stack is named tpc", infinispan(extending("", base="tpc")))
        self.refused("is also given at", infinispan(extending("") * 2))
        self.refused("stands where <stack> belongs", infinispan('<AUTH auth_value="x"/>', transport=""))

    def test_the_schema_chooses_the_built_in_stacks(self):
        for schema, address, port in (("9.4", "228.6.7.8", 0), ("13.0", "228.6.7.8", 0), ("16.0", "239.6.7.8", 7800)):
            self.has(self.check(infinispan(transport="", schema=schema))["UDP"],
                     mcast_addr=address, mcast_port=46655, bind_port=port)

    def test_a_built_in_protocol_answers_to_another_generation(self):
        newer = self.check(infinispan(extending('<FD_SOCK2 stack.combine="REMOVE"/>'), schema="11.0"))
        self.assertNotIn("FD_SOCK", newer)
        older = self.check(infinispan(extending('<FD_SOCK start_port="7900"/>')))
        self.has(older["FD_SOCK"], start_port=7900, offset=0)

    def test_choosing_a_stack(self):
        two = extending('<TCP bind_port="1"/>') + extending('<TCP bind_port="2"/>', name="tcp")
        self.has(self.check(infinispan(two, 'stack="${which}"'), "which=s")["TCP"], bind_port=1)
        self.has(self.check(infinispan(two, 'stack="${which}"'), selector="#tcp")["TCP"], bind_port=2)
        self.refused("${which} is not set", infinispan(two, 'stack="${which}"'))
        self.refused("this file has s, tcp", infinispan(two), selector="#t")
        self.refused("no name follows", infinispan(two), selector="#")
        self.refused("leave out #s", "<config><TCP/></config>", selector="#s")
        second = '<cache-container><transport stack="tcp"/></cache-container>'
        self.refused("several stacks", infinispan(two, rest=second))
        unnamed = self.check(infinispan(two, transport=""))
        self.assertIn("UDP", unnamed)
        self.assertIn("Warning: no transport names a stack, so these are not used: s, tcp", unnamed["notes"])
        self.write("odd#name.xml", "<config><TCP/></config>")
        self.covey("stack", "check", "odd#name.xml")

    def test_stack_files_and_includes(self):
        self.write("conf/own.xml", '<config><TCP bind_port="5"/><MPING/></config>')
        self.write("conf/part.xml", extending(TCPPING, base="f"))
        stack = self.check(infinispan('<stack-file name="f" path="own.xml"/><xi:include href="part.xml"/>'))
        self.assertEqual((stack["TCP"]["bind_port"], "MPING" in stack, "TCPPING" in stack), (5, False, True))
        in_jar = infinispan('<stack-file name="s" path="default-configs/default-jgroups-tcp.xml"/>', schema="9.4")
        self.has(self.check(in_jar)["MPING"], mcast_addr="228.2.4.6")
        old = ('<infinispan xmlns="urn:infinispan:config:5.3"><global><transport><properties>'
               '<property name="configurationFile" value="own.xml"/></properties></transport></global></infinispan>')
        self.has(self.check(old)["TCP"], bind_port=5)
        self.refused("jgroups-tcp.xml is neither beside", infinispan('<stack-file name="s" path="jgroups-tcp.xml"/>'))
        self.refused("do they form a loop?", infinispan('<xi:include href="file.xml"/>').replace("jgroups>", "server>"))

    def test_safety_works_or_is_refused(self):
        secured = extending(f'<AUTH auth_value="{SECRET}" stack.combine="INSERT_BEFORE" stack.position="pbcast.GMS"/>')
        self.assertIn("AUTH", self.check(infinispan(secured)))
        self.refused("s is secured, but no transport names it", infinispan(secured, transport=""))
        self.write("conf/own.xml", "<config><TCP/><ASYM_ENCRYPT/></config>")
        self.refused("f is secured", infinispan('<stack-file name="f" path="own.xml"/>', transport=""))
        self.refused("security-realm", infinispan(extending(""), 'stack="s" server:security-realm="r"'),
                     selector="#tcp")
        self.refused("ASYM_ENCRYPT is not supported", infinispan(extending("<ASYM_ENCRYPT/>")))
        keycloak = infinispan(transport='stack="tcp"', container="keycloak")
        self.assertIn("Warning: Keycloak can encrypt", self.check(keycloak)["notes"])
        self.assertNotIn("Warning", self.check(keycloak, "security.keyFile=k")["notes"])

    def test_databases(self):
        server = ('<server><data-sources><data-source name="ds"><connection-factory url="jdbc:postgresql://db/a" '
                  'username="u" password="p"/></data-source></data-sources></server>')
        text = infinispan(extending('<JDBC_PING2 stack.combine="REPLACE" stack.position="MPING"/>'),
                          'stack="s" server:data-source="ds"', rest=server)
        self.has(self.check(text)["JDBC_PING"], connection_url="jdbc:postgresql://db/a", connection_username="u")
        stack = self.check(infinispan(transport='stack="jdbc-ping"'), env={"KC_DB_URL": "jdbc:postgresql://db/k"})
        self.has(stack["JDBC_PING"], connection_url="jdbc:postgresql://db/k")

    def test_parts_that_were_copied_out(self):
        for part in (extending(TCPPING), f"<jgroups>{extending(TCPPING)}</jgroups>",
                     f'<config extends="tcp">{TCPPING}</config>'):
            self.has(self.check(part)["TCP"], bind_port=7800)
        for words, text in (("stack.combine changes", '<config><TCP/><COMPRESS stack.combine="REMOVE"/></config>'),
                            ("stack.combine changes", '<config><TCP/><RED i:stack.combine="${covey.none}"/></config>'),
                            ("stack.position changes", "TCP:TCPPING(stack.position=MPING)"),
                            ("whole file", f"<config>{extending('')}</config>"),
                            ("whole file", f"<config>{TCP}</config>"),
                            ("YAML and JSON are not read", "infinispan:\n  cacheContainer: {}")):
            self.refused(words, text)

    def test_faulty_sites_show_in_a_check(self):
        def sites(listed, relay='<relay.RELAY2 site="lon"/>', bridge="tcp"):
            return infinispan(extending(f'{relay}<remote-sites default-stack="{bridge}">{listed}</remote-sites>'))
        lon, nyc = '<remote-site name="lon"/>', '<remote-site name="nyc"/>'
        self.assertIn("it joins their bridge", self.check(sites(nyc))["notes"])
        self.refused("not among the remote sites", sites(nyc + '<remote-site name="sfo" stack="udp"/>'))
        self.refused("over 64 sites", sites("".join(f'<remote-site name="{number}"/>' for number in range(65))))
        self.refused("need relay.RELAY2", sites(lon, relay=""))
        self.refused("needs <remote-sites>", sites(""))
        self.refused("has remote sites itself", sites(lon, bridge="s"))
        self.refused("${jgroups.dns.query} is not set", sites(lon, bridge="kubernetes"))
        self.assertIn("only from a file", self.covey("stack", "check", sites(lon), status=2).stderr)


class WildFly(EmbeddedTest):
    def test_socket_bindings_give_addresses_and_ports(self):
        stack = self.check(wildfly(
            '<transport type="TCP" socket-binding="tcp"><property name="bind_port">1</property></transport>'
            '<socket-protocol type="MPING" socket-binding="udp"/>'
            '<socket-protocol type="FD_SOCK2" socket-binding="fd"/>'),
            "offset=100")
        self.has(stack["TCP"], bind_addr="127.0.0.1", bind_port=7700, port_range=0)
        self.has(stack["MPING"], bind_addr="10.0.0.1", mcast_addr="230.0.0.4", mcast_port=45688, ip_ttl=2)
        self.has(stack["FD_SOCK"], start_port=57700, offset=0)
        self.assertIn("Ignored (the socket binding decides): TCP(bind_port)", stack["notes"])
        self.refused("the port is 77600", wildfly(), "port=57600", "offset=20000")
        self.refused("socket binding none is not in this file", wildfly(TCP.replace('"tcp"', '"none"')))

    def test_fixed_ports_mappings_and_listed_hosts(self):
        stack = self.check(wildfly(
            '<transport type="UDP" socket-binding="x"/>'
            '<socket-discovery-protocol type="TCPPING" socket-bindings="a b"/>',
            '<socket-binding name="x" port="9" fixed-port="true"><client-mapping destination-address="out" '
            'destination-port="19"/></socket-binding>'
            '<outbound-socket-binding name="a"><remote-destination host="one" port="1"/></outbound-socket-binding>'
            '<outbound-socket-binding name="b"><local-destination socket-binding-ref="tcp"/>'
            '</outbound-socket-binding>'),
            "offset=100")
        self.has(stack["UDP"], bind_port=9, external_addr="out", external_port=19, ip_mcast=False)
        self.has(stack["TCPPING"], initial_hosts="one[1],localhost[7700]", port_range=0)

    def test_interfaces(self):
        for criterion, address in (('<nic name="eth0.1"/><up/>', r"match-interface:eth0\.1"),
                                   ("<loopback/>", "LOOPBACK"),
                                   ('<subnet-match value="10.1.5.0/23"/>', r"match-address:10\.1\.(4|5)\.\d+")):
            self.has(self.check(wildfly(interface=criterion))["TCP"], bind_addr=address)
        self.assertIn("private stands for every address", self.check(wildfly(interface="<any-address/>"))["notes"])
        self.refused("interface private", wildfly(interface="<not><loopback/></not>"))
        self.assertIn("set jboss.bind.address.private", self.check(wildfly(interface=""))["notes"])
        self.has(self.check(wildfly(interface=""), "jboss.bind.address.private=h")["TCP"], bind_addr="h")

    def test_expressions(self):
        def location(text, *defines, **options):
            top = ('<system-properties><property name="own" value="${later}"/><property name="later" value="b"/>'
                   '</system-properties>')
            file = wildfly(TCP + with_property("FILE_PING", "location", text), top=top)
            return self.check(file, *defines, **options)["FILE_PING"]["location"]
        self.assertEqual(location("${covey.none,covey.some-dir:x}", env={"COVEY_SOME_DIR": "d"}), "d")
        self.assertEqual(location("${a.${own}:x}${/}$$", "a.b=c", "own=lost"), "c/$")
        self.assertEqual(location("a$$b"), "a$$b")
        self.assertEqual(location("\n <![CDATA[it's / <!-- so]]>\n"), "it's / <!-- so")
        self.refused("cannot decrypt ${VAULT", wildfly(TCP + with_property("AUTH", "auth_value", "${VAULT::a::b::1}")))

    def test_choosing_a_stack(self):
        text = wildfly(stacks='<stack name="u"><transport type="UDP" socket-binding="udp"/></stack>',
                       channels='<channel name="other" stack="u"/>')
        self.assertIn("TCP", self.check(text))
        for selector in ("#u", "#other"):
            self.has(self.check(text, selector=selector)["UDP"], mcast_port=45688)
        self.refused("there are s, u", text, selector="#none")
        old = re.sub("<channels.*</channels>|</?stacks>", "", text)
        old = old.replace('jgroups:9.0"', 'jgroups:1.1" default-stack="u"')
        self.has(self.check(old)["UDP"], port_range=50)
        self.refused("no jgroups subsystem", '<server xmlns="urn:jboss:domain:20.0"><profile/></server>')

    def test_safety_works_or_is_refused(self):
        def auth(reference, token="digest-token"):
            return wildfly(f'{TCP}<auth-protocol type="AUTH"><{token}><shared-secret-reference {reference}/></{token}>'
                           '</auth-protocol>')
        self.assertIn("AUTH", self.check(auth(f'clear-text="{SECRET}"')))
        self.refused("no credential store", auth('store="s" alias="a"'))
        self.refused("no masked password", auth('clear-text="MASK-abc;12345678;100"'))
        self.refused("cipher-token", auth(f'clear-text="{SECRET}"', "cipher-token"))
        self.refused("key-store", wildfly(TCP + '<encrypt-protocol type="SYM_ENCRYPT" key-store="k" key-alias="a"/>'))
        self.refused("ssl-context", wildfly(TCP.replace("/>", '><ssl-context client="c" server="s"/></transport>')))
        self.refused("SASL", wildfly(TCP + '<sasl mech="DIGEST-MD5"/>'))
        self.refused("AUTH in a fork", wildfly(channels='<channel name="c" stack="s"><fork name="f">'
                                                        '<protocol type="AUTH"/></fork></channel>'), selector="#c")

    def test_data_sources(self):
        def text(protocol, url="jdbc:postgresql://db/a", login="<user-name>u</user-name><password>p</password>"):
            return wildfly(TCP + protocol, profile=f"""<subsystem xmlns="urn:jboss:domain:datasources:7.0"><datasources>
              <datasource jndi-name="java:jboss/DS" pool-name="DS"><connection-url>{url}</connection-url>
              <connection-property name="sslmode">require</connection-property>
              <security>{login}</security></datasource></datasources></subsystem>""")
        named = '<jdbc-protocol type="JDBC_PING" data-source="DS"/>'
        for protocol in (named, with_property("JDBC_PING", "datasource_jndi_name", "java:jboss/DS")):
            self.has(self.check(text(protocol))["JDBC_PING"], connection_url="jdbc:postgresql://db/a?sslmode=require",
                     connection_username="u", connection_password="****")
        self.refused("DS is not PostgreSQL", text(named, url="jdbc:h2:mem:a"))
        self.refused("${covey.none} is not set", text(named, url="${covey.none}"))
        self.refused("security-domain", text(named, login="<security-domain>d</security-domain>"))
        self.refused("DS is not in this file", wildfly(TCP + named))

    def test_a_domain(self):
        def domain(*groups):
            servers = "".join(f'<server-group name="{name}" profile="{profile}">'
                              f'<socket-binding-group ref="more" port-offset="{offset}"/></server-group>'
                              for name, profile, offset in groups)
            return f"""<domain xmlns="urn:jboss:domain:20.0"><profiles><profile name="plain"/>
              <profile name="ha">{subsystem(TCP)}</profile><profile name="full" includes="ha"/></profiles>
              <socket-binding-groups><socket-binding-group name="ha-sockets">{BINDINGS}</socket-binding-group>
              <socket-binding-group name="more" includes="ha-sockets"/></socket-binding-groups>
              <server-groups>{servers}</server-groups></domain>"""
        one, two = ("one", "full", 100), ("two", "full", 200)
        for groups, selector, port in (([one, ("web", "plain", 1)], "", 7700), ([one], "#s", 7700),
                                       ([one], "#ha/s", 7600), ([one, two], "#two", 7800),
                                       ([], "#full/more", 7600)):
            self.has(self.check(domain(*groups), selector=selector)["TCP"], bind_port=port)
        self.refused("several profiles", domain())
        self.refused("several server groups", domain(one, two))
        self.refused("which socket bindings", domain(), selector="#full")
        self.refused("hx is no server group", domain(one), selector="#hx/s")


class Variables(EmbeddedTest):
    def test_an_error_names_the_variable_that_caused_it(self):
        for text in ("TCP:DNS_PING(dns_query=${covey.none})", "TCP(start_port=${covey.none};end_port=9)",
                     "TUNNEL(router_host=${covey.none};router_port=1)", "UDP:RAFT(members=${covey.none})",
                     '<config><include file="a${covey.none}"/></config>'):
            self.refused("${covey.none} is not set", text)
        self.refused("${query} is empty", "TCP:DNS_PING(dns_query=${query})", "query=")

    def test_scripts_in_a_nodes_stack_are_named(self):
        for key in ("property_string=$s{ 'UDP' }$", "property_string=TCP(bind_port=$s{7800+1}$)",
                    "jgroups.bind_port=$s{7800+1}$"):
            self.assertIn("JPPF's scripts are not run", self.covey("config", "check", "-D", key, status=2).stderr)

    def test_a_nodes_keys_count_as_variables_of_the_file(self):
        self.write("file.xml", wildfly())
        self.covey("config", "check", "--strict", "-D", "property_string=file.xml#s", "-D", "offset=1")

    def test_the_files_in_the_manual_resolve(self):
        files = re.findall(r"```xml\n(<(?:infinispan|server).*?)```", (DOCS / "stacks.md").read_text(), re.DOTALL)
        self.assertEqual(len(files), 2)
        for text in files:
            self.assertIn("TCPPING", self.check(text))


class Running(SystemTest):
    def two_sites(self, text):
        """Starts two members of lon and one of nyc from one file."""
        stack = self.write("conf/file.xml", text)
        lon, nyc, bridge = free_port(3), free_port(3), free_port(3)

        def start(name, port):
            return self.member(name, stack, "-D", f"site={name[:3]}", "-D", f"port={port}", "-D", f"bridge={bridge}")
        first = start("lon1", lon)
        self.wait_for_group(first)
        second, far = start("lon2", lon), start("nyc1", nyc)
        self.wait_for_group(first, second)
        for member in (second, far):
            member.wait_for_sites("lon", "nyc")
        second.send("hello")
        far.wait_for_message("hello", "lon2@lon")
        self.assertNotIn(SECRET, self.covey("stack", "check", stack, "-D", "site=lon", "-D", "bridge=1").stdout)

    def test_a_listed_site_can_be_taken_offline_before_it_has_been_up(self):
        own = '<stack name="s"><SHARED_LOOPBACK/><relay.RELAY2 site="lon"/><remote-sites default-stack="far">'
        files = (infinispan(f'<stack name="far"><SHARED_LOOPBACK/></stack>{own}<remote-site name="lon"/>'
                            '<remote-site name="nyc"/></remote-sites></stack>'),
                 wildfly('<transport type="SHARED_LOOPBACK"/><relay site="lon"><remote-site name="nyc" channel="wan"/>'
                         '</relay>', stacks='<stack name="far"><transport type="SHARED_LOOPBACK"/></stack>',
                         channels='<channel name="wan" stack="far"/>'))
        for text in files:
            done = self.covey("member", "--json", "--commands", "--stack", self.write("file.xml", text),
                              input='{"op":"take_site_offline","site":"nyc","id":1}\n{"op":"leave"}\n')
            self.assertIn('{"event":"done","id":1}', done.stdout)

    def test_sites_from_infinispans_file(self):
        def on(port):
            return (f'<TCP bind_addr="127.0.0.1" bind_port="${{{port}}}" port_range="2"/><AUTH auth_value="{SECRET}"/>'
                    f'<TCPPING initial_hosts="127.0.0.1[${{{port}}}]" port_range="2" stack.combine="REPLACE" '
                    'stack.position="MPING"/><FD_SOCK2 offset="0"/><MERGE3 min_interval="100" max_interval="200"/>'
                    '<pbcast.GMS join_timeout="200"/>')
        self.two_sites(infinispan(
            extending(on("bridge"), name="bridge") +
            extending(on("port") + '<relay.RELAY2 site="${site}"/><remote-sites default-stack="bridge">'
                                   '<remote-site name="lon"/><remote-site name="nyc"/></remote-sites>')))

    def test_sites_from_wildflys_file(self):
        def on(binding, port):
            return (f'<transport type="TCP" socket-binding="{binding}">'
                    '<property name="port_range">2</property></transport>'
                    f'<protocol type="TCPPING"><property name="initial_hosts">127.0.0.1[${{{port}}}]</property>'
                    '<property name="port_range">2</property></protocol>' + with_property("AUTH", "auth_value", SECRET))
        self.two_sites(wildfly(
            on("tcp", "port") + '<relay site="${site}"><remote-site name="a" channel="wan"/>'
                                '<remote-site name="b" channel="wan"/></relay>',
            '<socket-binding name="bridge" interface="private" port="${bridge}"/>',
            stacks=f'<stack name="far">{on("bridge", "bridge")}</stack>', channels='<channel name="wan" stack="far"/>'))
