"""What the dashboard says of a cluster, in a real browser."""

import datetime

from support import wait_until
from support.agents import AgentTest
from support.dashboard import (CANCEL, CONFIRM, FAILURE, FAULT, PROGRESS, SUCCESS, DashboardTest, button, cell, fact,
                               tank)

MEMORY = "jppf.node.throttling.memory.threshold"


class Nodes(DashboardTest):
    def test_work_spreads_and_each_view_is_listed_once(self):
        browser = self.browser
        self.define("work", "a")
        self.settings |= {"MaxThreads": 2, "node.site": "north"}
        one, two = self.cluster("one", "two")
        self.visit(one)
        browser.wait_for_texts(".node h3", ["one", "two"])
        browser.wait_for(".site h2", "Site north")
        browser.wait_for("#problems", "All clear" if self.shared_store else "knows only its own halted instances")
        with self.holding("a"):
            one.submit_many("work", 30)
            for name in ("one", "two"):
                browser.wait_for(f'.node[aria-label="{name}"]', "2 of 2 threads")
            browser.wait_for(f"{tank('one', 4)} .pips i")
            browser.wait_for("#handoffs .flow", "to two")
            browser.wait_for("#load .trace")
        self.assertEqual(two.stop(), 0)
        browser.wait_for_texts("#views li p:first-of-type", ["two left", "two joined", "one joined"])
        browser.wait_for_texts("#active .muted", ["of 1 node"])

    def test_a_dead_node_and_its_stuck_work_show_on_every_other_node(self):
        browser = self.browser
        self.define("work", "a", mandatoryNode="three")
        self.settings["QueueDepth.4"] = 2000
        one, two, three = self.cluster("one", "two", "three")
        three.api("queues/4/pause", b"", on="*")
        # With the memory store, instances die with the node to which they were submitted.
        (three if self.shared_store else one).submit_many("work", 1097)
        three.kill()
        for node in (one, two):
            self.visit(node)
            browser.wait_for("#problems .grave", "1,097 instances of work cannot run")
            browser.wait_for("#problems .grave", "three is missing")
            browser.wait_for(".node.missing", "1,097 instances pinned to it")
            self.assertEqual(browser.texts("#active > :not(h2)"), ["2", "of 3 nodes"])
        status = self.covey("status", "--node", two.url).stdout
        self.assertRegex(status, r"three +missing .*, at .*; 1097 stuck")
        self.assertIn("stuck: 1097 of work: step a must run on three, which is missing", status)
        self.assertNotIn("no running node is named", status)

        browser.click(button("Forget three"))
        self.confirm("stays stuck")
        browser.wait_for_texts(".node h3", ["one", "two"])
        self.assertEqual(browser.texts("#stuck strong"), ["1,097"])
        self.joining_node("three")
        browser.wait_for_texts("#stuck strong", ["0"])

    def test_tuning_gives_each_nodes_real_result(self):
        browser = self.browser
        # The frozen node must stay in the view, with its lease.
        self.settings |= {"MaxThreads": 2, "node.lease": "60s"}
        one, two, three = self.cluster("one", "two", "three")
        self.visit(one)
        browser.click(button("Tune one"))
        browser.fill("dialog [name=MaxThreads]", "7")
        browser.click("dialog [name=all]")
        three.kill()
        one.wait_until(lambda: "three" not in one.states(), "the death to be known")
        self.freeze(two)
        with browser.intercepting("POST", "settings"):
            browser.click(CONFIRM)
            browser.wait_for(PROGRESS, "Tune one")
            browser.click(CANCEL)
        browser.wait_for(FAILURE)
        self.assertRegex(browser.texts(FAILURE)[0], r"Changed: one\nNot changed: three(, | .*\nNot changed: )two ")
        two.thaw()
        self.wait_for_cluster(one, two)
        # This order comes after the one that failed, which must have had no effect.
        one.api("settings", b'{"settings":{"DistributionThreshold":33}}', on="two")
        self.assertEqual([two.api("settings")["settings"][key] for key in ("MaxThreads", "DistributionThreshold")],
                         ["2", "33"])
        self.assertEqual(one.api("settings")["settings"]["MaxThreads"], "7")

    def test_tuning_shows_what_is_in_force_and_the_expected_wait_follows(self):
        browser = self.browser
        self.define("work", "a", mandatoryNode="two")
        self.settings["MaxThreads"] = 1
        one = self.joining_node("one", 20)
        two = self.joining_node("two", settings={"DistributionThreshold": 35, "node.memoryLimit": "1m",
                                                 "jppf.node.throttling.check.period": "50ms"})
        self.wait_for_cluster(one, two)
        self.visit(one)
        with self.holding("a"):
            two.submit_many("work", 5)
            browser.wait_for("#waiting", "up to")
            browser.click(tank("two", 4))
            browser.wait_for("#waiting", "no end in sight: paused")
            browser.wait_for("#problems", "4 waiting in queue 4, which is paused on two")
            self.assertRegex(self.covey("status", "--node", one.url).stdout, r"two +active +1/1 +4 +paused")
            browser.click(tank("two", 4))
            browser.wait_for("#waiting", "up to")

            browser.click(button("Tune two"))
            browser.wait_for_texts("dialog small",
                                   ["In force: 1", "In force: 35%", "In force: off", "When it is on: 90%"])
            browser.click(CONFIRM)
            browser.wait_for(FAULT, "Enter a value")
            browser.fill(f'dialog [name="{MEMORY}"]', "50")
            browser.click(CONFIRM)
            browser.wait_for(SUCCESS, "Changed two.")
            browser.wait_for("#waiting", "no end in sight: throttled")

            browser.click(button("Tune two"))
            browser.wait_for_texts("dialog small", ["In force: 1", "In force: 35%", "In force: on", "In force: 50%"])
            browser.choose(f'dialog [name="{MEMORY}.active"]', "false")
            browser.click(CONFIRM)
            browser.wait_for("#waiting", "up to")

    def test_a_second_press_undoes_a_pause_that_is_still_under_way(self):
        browser = self.browser
        self.define_agent("sweep", 1)
        node = self.lone_node("one")
        for address, first, second, pattern in [("", tank("one", 2), tank("one", 2), "queues/2/"),
                                                ("agents", button("Pause agent sweep"), button("Resume agent sweep"),
                                                 "agents/sweep/")]:
            self.visit(node, address)
            with browser.intercepting("POST", pattern) as answered:
                browser.click(first)
                answered(1)
                browser.click(second)
            browser.wait_for(SUCCESS, "Resumed")
        self.assertFalse(node.api("status")["nodes"][0]["queues"][1]["paused"])
        self.assertFalse(node.api("agents/sweep")["paused"])

    def test_retries_and_an_exception_to_a_pause_are_named(self):
        self.settings |= {"process.patient.steps": "again", "step.again.command": "false", "step.again.retries": 1,
                          "step.again.retryDelay": "1h"}
        node = self.lone_node("one")
        node.submit("patient")
        node.api("queues/5/pause", b"", on="*")
        node.api("queues/5/resume", b"")
        self.visit(node)
        self.browser.wait_for("#problems", "1 instance of patient will be tried again")
        self.browser.wait_for("#waiting", "1 more wait")
        self.browser.wait_for("#problems", "The queue 5 is paused, except on one")

    def test_nothing_is_all_clear_while_it_cannot_be_read(self):
        browser = self.browser
        node = self.lone_node("one")
        self.visit(node)
        browser.wait_for("#problems", "All clear")
        with browser.intercepting("GET", "instances/count", lose=True):
            browser.wait_for("#problems .grave", "Nothing current is known of halted instances")
            self.assertEqual(browser.texts("#parked strong"), ["?"])
        browser.wait_for("#problems", "All clear")
        node.kill()
        browser.wait_for("#outage", "one does not answer. What you see is from")
        self.assertEqual(browser.texts("#connection"), ["Unreachable"])
        self.assertEqual(browser.texts("#problems .clear"), [])
        self.lone_node("one", {"store.url": "memory"})
        browser.wait_for_texts("#outage", [])

    def test_a_closed_queue_and_its_instances_say_until_when(self):
        self.define("purge", "sweep", queue=2)
        day = f"{datetime.date.today() + datetime.timedelta(days=4):%A}"
        node = self.lone_node("one", {"queue.2.windows.accept": day})
        number = node.submit("purge")
        closed = f"queue 2 is closed until {day} 00:00"
        self.visit(node)
        self.browser.wait_for(".node .reason", closed)
        self.browser.wait_for("#waiting", " days")
        self.assertEqual(len(self.browser.texts(".tank.closed")), 1)
        self.go("instances")
        self.browser.wait_for("#instances", closed)
        self.go(f"instances/{number}")
        self.browser.wait_for("#diagnosis", closed)


class Agents(DashboardTest, AgentTest):
    def test_dead_letters_are_counted_explained_replayed_and_dismissed(self):
        browser = self.browser
        self.commands(12)
        bad = [self.write(f"bad-{key}", "") for key in range(1, 10)]
        node = self.node("one")
        self.visit(node, "agents")
        browser.click(button("Trigger agent work"))
        browser.wait_for_texts(cell("agents", "Dead letters"), ["9"])
        wait_until(lambda: browser.texts(cell("agents", "Jobs a second")) != ["0"], "a rate")
        browser.wait_for("#agents .split .longest")
        self.go("overview")
        browser.wait_for("#problems .grave", "Agent work has 9 dead letters")
        browser.click("#problems a")
        browser.wait_for(cell("letters", "Reason"), "order 7 is bad")

        bad[0].unlink()
        browser.click(button("Replay dead letter 1"))
        browser.wait_for_texts(fact("Dead letters"), ["8"])
        self.assertEqual(browser.texts(fact("Failed in the latest pass")), ["0"])
        self.assertIn(1, [job.key for job in self.jobs()])
        browser.click(button("Dismiss dead letter 2"))
        self.confirm("its job is not run")
        browser.wait_for_texts(cell("letters", "Key"), list("3456789"))
        browser.click(button("Dismiss all dead letters of work"))
        self.confirm()
        browser.wait_for_texts(fact("Dead letters"), ["0"])
        browser.wait_for_texts(fact("Jobs a second"), ["0"])

    def test_pending_jobs_are_still_pending_after_a_restart(self):
        if not self.shared_store:
            self.skipTest("a memory store's pass ends with its node")
        self.commands(40)
        node = self.node("one")
        with self.gate_shut():
            self.trigger(node)
            self.wait_for_status(node, lambda status: status["pending"] == 40, "the jobs to be pending")
            node.api("agents/work/pause", b"")
            node.kill()
            node = self.node("one")
            node.wait_for_log("this node has the lock")
            self.visit(node, "agents")
            self.browser.wait_for_texts(cell("agents", "Pending"), ["40"])
        self.browser.click(button("Resume agent work"))
        self.browser.wait_for_texts(cell("agents", "Done in the latest pass"), ["40"])
        self.browser.wait_for_texts(cell("agents", "Pending"), ["0"])
