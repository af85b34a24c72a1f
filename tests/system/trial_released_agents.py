"""What the released build, at $COVEY_RELEASED, left of its agents' work. `tools/test-long released` runs it."""

import os

from support import COVEY, wait_until
from support.agents import AgentTest

from private_broker import PrivateBroker  # support.postgres has put tools/ on the path.

RELEASED = os.environ["COVEY_RELEASED"]


class Upgrade(AgentTest):
    def setUp(self):
        super().setUp()
        self.settings["node.lease"] = "1s"
        self.commands(30)
        self.agent(maxAttempts=1, numRecordsToBuffer=4, batchSize=1)
        self.program = RELEASED

    def replace(self, old):
        old.kill()
        self.program = COVEY
        return self.node("a")

    def test_a_pass_with_messages_on_a_broker_goes_on_and_keeps_its_dead_letters(self):
        broker = self.enterContext(PrivateBroker())
        broker.wait()
        self.agent(queue=broker.url, numRecordsToBuffer=100)
        self.write("bad-2", "")
        old = self.node("a")
        self.assertEqual(self.run_pass(old)["dead_letters"], 1)
        self.write("finished", "")
        with self.gate_shut():
            ticket = self.trigger(old)
            self.wait_for_status(old, lambda status: status["pending"] == 30, "the messages")
            new = self.replace(old)
        status = self.wait_for_pass(new, ticket)
        self.assertEqual((status["error"], status["dead_letters"]), ("", 1))
        self.assertEqual({job.key for job in self.jobs()}, set(range(1, 31)) - {2})

    def check_replay_goes_on(self, queue):
        self.agent(queue=queue)
        bad = [self.write(f"bad-{key}", "") for key in range(1, 21)]
        old = self.node("a")
        self.assertEqual(self.run_pass(old)["dead_letters"], 20)
        for name in bad:
            os.unlink(name)
        self.write("finished", "")
        with self.gate_shut():
            self.command(old, "replay", "--all")
            self.wait_for_status(old, lambda status: status["state"] == "replaying" and status["pending"] > 4, "jobs")
            new = self.replace(old)
        status = self.wait_for_status(new, lambda status: status["passes"] == 2 and status["state"] == "idle", "idle")
        self.assertEqual((status["error"], status["dead_letters"]), ("", 0))
        self.assertEqual({job.key for job in self.jobs()}, set(range(1, 21)))

    def test_a_replay_on_the_groups_queue_goes_on(self):
        self.check_replay_goes_on("group")

    def test_a_replay_on_the_stores_queue_goes_on(self):
        self.check_replay_goes_on("store")

    def test_a_cron_trigger_goes_on(self):
        self.agent(triggerCron="*/2 * * * * ?")
        old = self.node("a")
        wait_until(lambda: len(self.jobs()) >= 30, "a pass")
        passes = old.api("agents/work")["passes"]
        self.wait_for_status(self.replace(old), lambda status: status["passes"] > passes + 1, "more passes")
