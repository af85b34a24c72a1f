"""A properties folder in Sterling's layout is checked and run as it is."""

from support import SystemTest, free_port, wait_until

OLD_LAYERS = ("MERGE2(min_interval=500;max_interval=1000):FD_SOCK:VERIFY_SUSPECT(timeout=1500):\\\n"
              "  pbcast.NAKACK(gc_lag=50;retransmit_timeout=300,600,1200):pbcast.STABLE(desired_avg_gossip=20000):\\\n"
              "  FRAG(frag_size=8096;down_thread=false):pbcast.GMS(join_timeout=300;shun=false;print_local_addr=true)")

FILES = {
    "jgroups_cluster.properties.in": f"""# Load factors
property_string=UDP(bind_addr=&HOST_ADDR;;mcast_addr=239.255.166.17;mcast_port=&GROUP_PORT;;ip_ttl=0;\\
  mcast_send_buf_size=150000):PING(timeout=2000;num_initial_members=3):{OLD_LAYERS}
distribution_property_string=TCP(bind_addr=&HOST_ADDR;;start_port=&WORK_PORT;):\\
  TCPPING(initial_hosts=&HOST_ADDR;[&FIRST_WORK_PORT;];port_range=1;up_thread=true):{OLD_LAYERS}
lock.protocolStack=UDP(mcast_port=&LOCK_PORT;):PING
dynamic.cluster.enable=false
dynamic.cluster.property_string=<config><TCP bind_addr="&HOST_ADDR;" bind_port="&LOAD_PORT;"/>\\
  <TCPPING initial_hosts="&HOST_ADDR;[&FIRST_LOAD_PORT;]"/><pbcast.GMS join_timeout="300"/></config>
""",
    "noapp.properties": """! Größe der Warteschlangen
SchedulingPolicyName=com.sterlingcommerce.woodstock.workflow.queue.FairShareSchedulingPolicy
MaxThreads = 8
MaxPoolSize.4 : 4
MinPoolSize.4 1
ResourceAllocation.4=50
AE_ExecuteCycle.4=100
DistributionOnWeight=false
MemCacheSize=1024
""",
    "noapp.properties_platform_ifcresources_ext.in": "multicastBasePort=&GROUP_PORT;\nMULTICAST_INTERVAL=6000\n",
    "jdbc.properties": "oraclePool.password=hidden\noraclePool.url=jdbc:oracle:thin:@db:1521:SI\n",
    "customer_overrides.properties": """noapp.MaxThreads=6
noapp.DistributionOnWeight=true   # by cost
noapp.DistributionThreshold=25%
""",
}


class SterlingFolder(SystemTest):
    def setUp(self):
        super().setUp()
        self.ports = free_port(7)

    def install(self, name, number=0, encode=str.encode):
        sandbox = {"HOST_ADDR": "127.0.0.1", "GROUP_PORT": self.ports, "WORK_PORT": self.ports + 1 + number,
                   "FIRST_WORK_PORT": self.ports + 1, "LOAD_PORT": self.ports + 3 + number,
                   "FIRST_LOAD_PORT": self.ports + 3}
        self.write(f"{name}/sandbox.cfg", encode("".join(f"{key}={value}\n" for key, value in sandbox.items())))
        for file, text in FILES.items():
            self.write(f"{name}/{file}", encode(text))
        return ["--config", name, f"-Dnode.name=node{number}", f"-Dnode.basePort={self.ports + 5 + number}"]

    def test_each_key_is_accounted_for(self):
        arguments = self.install("properties")
        checked = self.covey_json("config", "check", *arguments)
        expected = {"MaxThreads": 6, "DistributionOnWeight": True, "DistributionThreshold": 25, "MaxPoolSize.4": 4,
                    "MinPoolSize.4": 1, "MULTICAST_INTERVAL": 6000}
        self.assertEqual({key: checked["settings"][key] for key in expected}, expected)
        notes = "\n".join(checked["notes"])
        self.assertRegex(notes, r"noapp.properties:3: MaxThreads is ignored: overridden at \S*customer_overrides")
        self.assertRegex(notes, r"noapp.properties:9: MemCacheSize is ignored")
        self.assertRegex(notes, r"lock.protocolStack is ignored: locks are kept in the store")
        self.assertNotIn("hidden", str(checked))

    def test_a_wrong_key_is_named_with_its_file_and_line(self):
        arguments = self.install("properties")
        self.write("properties/customer_overrides.properties", "# tuning\nnoapp.MaxThreads=lots\n")
        done = self.covey("config", "check", *arguments, status=2)
        self.assertIn("customer_overrides.properties:2: noapp.MaxThreads is wrong", done.stdout + done.stderr)

    def test_a_variable_that_no_stack_takes_is_ignored(self):
        def notes(*keys):
            return str(self.covey_json("config", "check", "-Djgroups.dns.dns_query=a", *keys)["notes"])
        self.assertIn("jgroups.dns.dns_query is ignored", notes())
        self.assertNotIn("is ignored", notes("-Dproperty_string=TCP(bind_port=1):DNS_PING"))

    def test_a_host_with_a_remark_is_refused(self):
        done = self.covey("config", "check", "-Dnode.host=127.0.0.1 # ours", status=2)
        self.assertIn("neither an address", done.stdout)

    def test_the_settings_are_the_same_however_the_files_were_saved(self):
        def settings(name, encode):
            return self.covey_json("config", "check", *self.install(name, encode=encode))["settings"]
        plain = settings("plain", str.encode)
        for name, encode in (("notepad", lambda text: text.replace("\n", " \r\n").encode("utf-8-sig")),
                             ("powershell", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
                             ("java", lambda text: text.rstrip().encode("latin-1"))):
            self.assertEqual(settings(name, encode), plain, name)

    def expect_cluster(self, *keys):
        for number in range(2):
            self.start("node", *self.install(f"node{number}", number), *keys)

        def both_active():
            url = f"http://127.0.0.1:{self.ports + 5}"
            return self.covey("status", "--json", "--node", url, status=None).stdout.count('"active"') == 2
        wait_until(both_active, "two active nodes")

    def test_two_nodes_form_a_cluster(self):
        self.expect_cluster()

    def test_two_nodes_form_a_cluster_on_the_dynamic_stack(self):
        self.expect_cluster("-Djgroups_cluster.dynamic.cluster.enable=true")
