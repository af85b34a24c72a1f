"""Agents that are pinned to nodes or kept to time windows, and what their dead letters hold."""

import datetime

from support.agents import AgentTest


def window_in(hours):
    """An hour-long window that opens so many hours from now, in UTC, and its opening time."""
    start = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=hours)
    return f"{start:%H:%M}-{start + datetime.timedelta(hours=1):%H:%M}", f"{start:%A %H:%M}"


class AgentPlacement(AgentTest):
    def check_throttled(self, node, opening):
        self.trigger(node)
        status = self.wait_for_status(node, lambda status: status["state"] == "throttled", "the throttled state")
        self.assertIn(f"closed until {opening}", status["throttled"])
        self.assertIn(f"closed until {opening}", self.command(node, "status").stdout)
        self.assertEqual(self.jobs("started"), [])

    def test_an_agents_window_holds_up_that_agent_alone(self):
        self.commands(3)
        self.settings |= {"agent.other.getJobs.command": "true", "agent.other.executeJob.command": "true"}
        window, opening = window_in(3)
        self.agent(windows_accept=window, windows_zone="UTC")
        node = self.node("a")
        self.check_throttled(node, opening)
        self.covey("agent", "trigger", "--wait", "--node", node.url, "other")

    def test_a_node_that_only_fetches_keeps_to_the_window_while_it_is_alone(self):
        self.commands(3)
        window, opening = window_in(3)
        self.agent(windows_accept=window, windows_zone="UTC", threads=0, triggerOnStart="true")
        node = self.node("a")
        self.check_throttled(node, opening)
        self.assertEqual(node.api("agents/work")["passes"], 0)

    def test_an_agent_on_a_throttled_node_says_until_when(self):
        self.commands(3)
        window, opening = window_in(3)
        self.settings |= {"jppf.node.throttling.windows.accept": window, "jppf.node.throttling.windows.zone": "UTC"}
        self.check_throttled(self.node("a"), opening)

    def test_a_pinned_agent_runs_on_its_site_and_a_misspelt_node_is_named(self):
        self.commands(6)
        self.agent(nodes="Alpha, site:lon")
        nodes = [self.node("alpha"), self.node("bravo", {"node.site": "lon"})]
        self.wait_for_cluster(*nodes)
        self.assertEqual(self.run_pass(nodes[0])["holder"], "bravo")
        self.assertEqual({job.node for job in self.jobs()}, {"bravo"})
        for node in nodes:
            node.wait_until(lambda: "did you mean 'alpha'" in str(node.api("status")["warnings"]), "the warning")

    def test_a_dead_letter_keeps_the_whole_error_output_up_to_the_limit(self):
        self.orders(2)
        script = '#!/bin/sh\nprintf "first \\377 cause\\n" >&2\nseq $((COVEY_KEY == 1 ? 500 : 9000)) >&2\nexit 3\n'
        self.agent(executeJob_command=self.write("job", script, 0o700), maxAttempts=1)
        node = self.node("a")
        self.run_pass(node)
        whole, cut = (letter["error"] for letter in node.api("agents/work/dead-letters")["dead_letters"])
        self.assertRegex(whole, r"^\S+ exited with 3: 500\nfirst . cause\n1\n2\n")
        self.assertTrue(cut.endswith("\n8999\n9000"))
        self.assertAlmostEqual(len(cut), 16384, delta=200)
        self.assertIn("cause", self.command(node, "failed").stdout)
