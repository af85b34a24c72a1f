"""Agents whose jobs a command finds."""

from support.agents import AgentTest
from support.side_by_side import SideBySide
from support.waiting import wait_until

NUMBERS = 'seq $((COVEY_LAST_KEY + 1)) 25 | head -n "$COVEY_LIMIT" | sed "s/.*/&\\titem &/"'
ALL_ITEMS = [f"{key}:item {key}" for key in range(1, 26)]


def load_tests(loader, *_):
    return SideBySide(loader.loadTestsFromTestCase(GetJobsCommand))


class GetJobsCommand(AgentTest):
    def setUp(self):
        super().setUp()
        job = self.write("job", '#!/bin/sh\n[ ! -e "bad-$COVEY_KEY" ] && echo "$COVEY_KEY:$(cat)" >> finished\n', 0o700)
        self.agent(getJobs_command="./fetch", executeJob_command=job, numRecordsToBuffer=10)

    def fetch(self, script):
        self.write("new-fetch", f"#!/bin/sh\n{script}\n", 0o700).rename(self.folder / "fetch")

    def finished(self):
        return (self.folder / "finished").read_text().splitlines()

    def test_an_id_with_dots_works_in_commands_routes_and_metrics(self):
        self.fetch(NUMBERS)
        self.settings = {key.replace("agent.work.", "agent.SCHEDULE.0001."): value
                         for key, value in self.settings.items()} | {"agent.SCHEDULE.0001.queue": "store"}
        node = self.node("a")
        self.covey("agent", "trigger", "--wait", "--node", node.url, "SCHEDULE.0001")
        self.assertEqual(self.finished(), ALL_ITEMS)
        self.assertEqual(node.api("agents/SCHEDULE.0001")["done"], 25)
        self.assertIn('agent="SCHEDULE.0001"', node.request("/metrics").decode())

    def test_its_data_reaches_sql(self):
        self.fetch(NUMBERS)
        self.sql("CREATE TABLE seen(line text)")
        self.agent(database=self.database, executeJob_command="",
                   executeJob_sql="INSERT INTO seen VALUES (:key || ':' || :data)")
        self.run_pass(self.node("a"))
        self.assertEqual([line for line, in self.sql("SELECT line FROM seen")], ALL_ITEMS)

    def test_lines_beyond_the_limit_are_not_lost(self):
        self.write("claimed", "".join(item.replace(":", "\t") + "\r\n" for item in ALL_ITEMS))
        self.fetch("cat claimed; : > claimed")
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.finished(), ALL_ITEMS)

    def test_output_counts_only_if_the_command_ends_well(self):
        self.fetch("")
        node = self.node("a")
        for script, words in [("echo 1; printf 2; echo no luck >&2; exit 3", "exited with 3: no luck"),
                              ("printf '1\\n1\\n'", "must be unique"), ("printf '\\tdata'", "empty"),
                              ("yes | head -n 1000001", "more than 1000000 jobs")]:
            self.fetch(script)
            self.assertIn(words, self.run_pass(node)["error"])
        self.assertEqual(self.finished(), [])

    def test_a_command_that_hangs_is_killed(self):
        self.fetch("echo 1; exec flock -s held sleep 600")
        self.agent(getJobs_timeout="300ms")
        self.assertIn("getJobs.timeout", self.run_pass(self.node("a"))["error"])
        self.assertEqual(self.finished(), [])
        lock = self.start("held", "true", program="flock")
        wait_until(lambda: not lock.running(), "the command's end")

    def test_a_pass_waits_for_a_missing_program(self):
        keys = [f"-D{key}={value}" for key, value in self.settings.items()]
        self.assertIn("getJobs.command is wrong: ./fetch does not exist",
                      self.covey("config", "check", *keys, status=2).stderr)
        node = self.node("a")
        ticket = self.trigger(node)
        self.wait_for_status(node, lambda status: "getJobs waits" in status["error"], "the reason")
        self.fetch(NUMBERS)
        self.assertEqual(self.wait_for_pass(node, ticket)["done"], 25)

    def test_a_replay_needs_the_promise_that_it_only_reads(self):
        self.fetch(NUMBERS)
        bad = self.write("bad-7", "")
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 1)
        bad.unlink()
        self.assertIn("getJobs.onlyReads=true", self.command(node, "replay", "--all", status=2).stderr)
        node.stop()
        node = self.node("a", {"agent.work.getJobs.onlyReads": "true"})
        self.command(node, "replay", "--all")
        self.wait_for_status(node, lambda status: status["dead_letters"] == 0, "the replay")
        self.assertCountEqual(self.finished(), ALL_ITEMS)
