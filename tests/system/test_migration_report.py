"""Sterling's tuning file and JPPF's includes run a node, and `covey config check` says what is lost."""

from support.nodes import NodeTest

LONE = {"property_string": "SHARED_LOOPBACK:PING:GMS(join_timeout=20ms)"}

# For each of the tuning utility's names for a queue's key: Covey's name, the value written, and the value in force.
QUEUE_NAMES = {
    "MAX_POOL_SIZE": ("MaxPoolSize", "3", 3),
    "MIN_POOL_SIZE": ("MinPoolSize", "1", 1),
    "RESOURCE_ALLOCATION": ("ResourceAllocation", "0", 0),
    "EXEC_CYCLE": ("AE_ExecuteCycle", "1000", 1000),
    "EXEC_CYCLE_TIME": ("AE_ExecuteCycleTime", "1000000000", 10**9),
    "INITIAL_CYCLES": ("InitialCycles", "1", 1),
    "MAX_WAIT_TIME": ("MaxWaitTime", "999999999", 10**9 - 1),
    "QUEUE_DEPTH": ("QueueDepth", "2147483647", 2**31 - 1),
    "RESCHEDULING": ("Rescheduling", "FALSE", False),
    "RESCHEDULING_INTERVAL": ("ReschedulingInterval", "7000", 7000),
    "STEAL_THREADS": ("StealThreads", "true", True),
}
TUNING = """GLOBAL_THREADLIMIT=11
DISTRIBUTION_ON_WEIGHT=true
DISTRIBUTION_THRESHOLD=33
Linux-64.MAX_HEAP=4096
JVM_ARGS_SUFFIX=
""" + "".join(f"NOAPP.{name}_{queue}={row[1]}\n" for name, row in QUEUE_NAMES.items() for queue in range(1, 10))


class MigrationReport(NodeTest):
    def setUp(self):
        super().setUp()
        self.write("conf/tuning.properties", TUNING)

    def check(self, *words, status=0):
        return self.covey("config", "check", "--config", "conf", *words, status=status)

    def start_node(self):
        node = self.launch("a", LONE, config="conf")
        node.wait_until(node.ready, "readiness")
        return node

    def test_the_tuning_names_are_in_force(self):
        checked = self.covey_json("config", "check", "--config", "conf", "--strict")
        expected = {"MaxThreads": 11, "DistributionOnWeight": True, "DistributionThreshold": 33}
        expected |= {f"{key}.{queue}": value for key, _, value in QUEUE_NAMES.values() for queue in range(1, 10)}
        self.assertEqual({key: checked["settings"].get(key) for key in expected}, expected)
        self.assertEqual(checked["summary"],
                         {"honoured": 102, "not_carried_over": 0, "irrelevant": 2, "wrong": 0, "warnings": 0})

    def test_a_wrong_value_is_named_as_it_was_written(self):
        self.write("conf/tuning.properties", "\nNOAPP.EXEC_CYCLE_3=0\n")
        done = self.check(status=2)
        self.assertIn("tuning.properties:2: NOAPP.EXEC_CYCLE_3 is wrong", done.stderr)
        self.assertRegex(done.stdout, r"\ASummary: .* 1 wrong\n")

    def test_the_report_has_its_parts_in_order_and_strict_fails_on_a_loss(self):
        self.write("conf/jdbc.properties", "db2Pool.url=jdbc:db2://db/si\ndb2Pool.password=hidden\n")
        self.write("conf/ui.properties", "".join(f"label{number}=x\n" for number in range(500)))
        text = self.check().stdout
        self.assertRegex(text, r"(?s)\ASummary: 102 honoured, 1 not carried over, 503 irrelevant, 0 wrong\n.*"
                               r"\nHonoured\n.*GLOBAL_THREADLIMIT is honoured: as MaxThreads\n.*"
                               r"\nMatters, but is not carried over\n[^\n]*db2Pool.url[^\n]*\n"
                               r" *Instead: Set store.url.*"
                               r"\nIrrelevant\n.*ui.properties: 500 keys")
        self.assertNotIn("hidden", text)
        self.assertIn("label499", self.check("--all").stdout)
        self.assertIn("not carried over: db2Pool.url", self.check("--strict", status=2).stderr)
        keys = self.covey_json("config", "check", "--config", "conf", "--strict", status=2)["keys"]
        self.assertEqual([(key["key"], "store.url" in key["instead"]) for key in keys
                          if key["kind"] == "not_carried_over"], [("db2Pool.url", True)])
        self.check("--strict", "-Dstore.url=memory")
        self.check("--strict", "-Dnode.ignoreKeys=jdbc.properties")

    def test_a_node_runs_on_them_and_logs_what_is_lost(self):
        self.write("conf/noapp.properties", "".join(f"Unheard{n}=1\n" for n in range(200)) + "JavaPriority.2=9\n")
        self.define("work", "first", "second", queue=2)
        node = self.start_node()
        node.wait_for_state("completed", *node.submit_many("work", 5))
        self.assertRegex(node.log(), "JavaPriority.2 is ignored: .*ResourceAllocation")
        self.assertIn("101 more keys are not carried over", node.log())
        self.assertNotIn("MAX_HEAP", node.log())

        for change in ("MaxPoolSize.2=2", "GLOBAL_THREADLIMIT=12"):
            self.covey("config", "set", "--node", node.url, change)
        shown = self.covey("config", "show", "--node", node.url).stdout
        self.assertRegex(shown, r"(?s)MaxPoolSize\.2\W+2\n.*MaxThreads\W+12\n")
        self.covey("config", "set", "--node", node.url, "DISTRIBUTION_ON_WEIGHT=false", status=2)

    def test_a_reload_reads_included_files_again(self):
        self.write("conf/node.properties", "#!include file conf/processes.conf\n")
        included = self.write("conf/processes.conf", "process.old.steps=s\nstep.s.command=true\n")
        node = self.start_node()
        included.write_text("process.new.steps=s\nstep.s.command=true\nJavaPriority.1=1\n")
        self.write("conf/tuning.properties", TUNING.replace("=11", "=12").replace("=4096", "=8192"))
        self.covey("process", "reload", "--node", node.url)
        node.wait_for_state("completed", node.submit("new"))
        self.assertIn("processes.conf:3: JavaPriority.1 is ignored", node.log())
        self.assertEqual(node.log().count("needs a restart"), 1)
        self.assertIn("MaxThreads has changed", node.log())

        included.unlink()
        self.assertIn("#!include is wrong", self.covey("process", "reload", "--node", node.url, status=2).stderr)
        node.wait_for_state("completed", node.submit("new"))
