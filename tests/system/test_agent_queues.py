"""One contract, kept by each of an agent's queues."""

import collections
import functools
import os
import re
import subprocess
import tempfile
import unittest
from unittest import mock

from support.agents import ALL_ORDERS, COUNT_RUN, NEW_ORDERS, AgentTest
from support.handler import Handler
from support.ports import free_port
from support.postgres import PrivatePostgres
from support.waiting import wait_until

from private_broker import PrivateBroker  # support.postgres has put tools/ on the path.


@functools.cache
def shared_broker(more):
    """The broker, its port for TLS, and its certificate, which is for the name localhost."""
    folder = unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix="covey-test-"))
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost",
                    "-keyout", "key.pem", "-out", "cert.pem"], cwd=folder, capture_output=True, check=True)
    port = free_port()
    tls = (f"listeners.ssl.1 = 127.0.0.1:{port}\n"
           f"ssl_options.certfile = {folder}/cert.pem\nssl_options.keyfile = {folder}/key.pem\n")
    return unittest.enterModuleContext(PrivateBroker(tls + more)), port, f"{folder}/cert.pem"


def post_message(broker, queue, body):
    """As another application would: text becomes a JMS TextMessage. Proton is a module of Debian's own Python."""
    script = ("import proton, proton.utils\n"
              f"connection = proton.utils.BlockingConnection({broker.url!r}, timeout=30, allow_insecure_mechs=True)\n"
              f"connection.create_sender({queue!r}).send(proton.Message({body!r}, inferred=True))\n"
              "connection.close()")
    subprocess.run(["/usr/bin/python3", "-"], input=script, text=True, check=True, timeout=60)


def setUpModule():
    shared_broker(QueueOnBroker.configuration)  # It starts while the first classes run.


class Contract:
    def keys(self):
        return collections.Counter(job.key for job in self.jobs())

    def test_every_record_runs_once_and_a_bad_one_fails_alone_until_it_is_replayed(self):
        self.orders(1600)
        self.sql("UPDATE orders SET allowed = 0 WHERE id IN (7, 1500)")
        self.agent(executeJob_sql=COUNT_RUN, threads=2, numRecordsToBuffer=400)
        _, other = self.holder_first(self.cluster("a", "b"))

        self.assertIn("agent failed work", self.command(other, "trigger", "--wait", status=1).stderr)
        self.assertEqual(self.run_counts(), {0: 2, 1: 1598})
        status = other.api("agents/work")
        self.assertEqual([status[field] for field in ("done", "pending", "failed", "dead_letters")], [1598, 0, 2, 2])
        letters = other.api("agents/work/dead-letters")["dead_letters"]
        self.assertEqual([(letter["key"], letter["attempts"]) for letter in letters], [("1500", 3), ("7", 3)])
        self.assertRegex(letters[0]["error"], r"(?i)^agent\.work\.executeJob\.sql: .*check")

        self.sql("UPDATE orders SET allowed = 9")
        self.command(other, "replay", "7")
        self.wait_for_status(other, lambda status: status["dead_letters"] == 1, "the replay")
        self.assertEqual(self.run_counts(), {0: 1, 1: 1599})
        self.assertEqual(self.run_pass(other)["dead_letters"], 0)
        self.assertEqual(self.run_counts(), {1: 1600})

    def test_a_cancelled_record_is_not_replayed_and_its_dead_letter_can_be_dismissed(self):
        self.orders(4, NEW_ORDERS.replace("WHERE", "WHERE allowed <> 1 AND"))
        self.sql("UPDATE orders SET allowed = 0")
        self.agent(executeJob_sql=COUNT_RUN, maxAttempts=1)
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 4)
        self.sql("UPDATE orders SET allowed = CASE id WHEN 1 THEN 9 ELSE 1 END")
        self.command(node, "replay", "--all")
        self.wait_for_status(node, lambda status: "no longer finds 3" in status["error"], "the replay")
        self.assertEqual(self.run_counts(), {0: 3, 1: 1})
        self.assertEqual(self.command(node, "dismiss", "2").stdout, "work: 1 dismissed\n")
        self.assertIn("no dead letter", self.command(node, "dismiss", "2", status=1).stderr)
        self.assertEqual(node.api("agents/work/dismiss", b'{"all": true}'), {"dismissed": 2})
        self.wait_for_status(node, lambda status: status["dead_letters"] == 0, "the new count")

    def kill_in_mid_pass(self, victim_index):
        self.settings["node.lease"] = "1s"
        self.commands(30)
        self.agent(numRecordsToBuffer=8, maxAttempts=1)
        nodes = self.holder_first(self.cluster("a", "b"))
        with self.gate_shut():
            ticket = self.trigger(nodes[1 - victim_index])
            self.wait_until_busy(*nodes)
            nodes.pop(victim_index).kill()
        status = self.wait_for_pass(nodes[0], ticket)
        self.assertEqual(set(self.keys()), set(range(1, 31)))
        self.assertEqual((status["passes"], status["failed"], status["holder"]), (1, 0, nodes[0].name))

    def test_killing_the_fetcher_misses_no_record(self):
        self.kill_in_mid_pass(0)

    def test_killing_a_worker_misses_no_record(self):
        self.kill_in_mid_pass(1)

    def test_a_pause_holds_every_node_and_a_drained_worker_repeats_nothing(self):
        self.commands(20)
        holder, worker = self.holder_first(self.cluster("a", "b"))
        with self.gate_shut():
            ticket = self.trigger(holder)
            self.wait_until_busy(holder, worker)
            self.command(worker, "pause")
            self.wait_for_status(holder, lambda status: status["paused"], "the pause")
        self.wait_for_status(worker, lambda status: (status["done"], status["pending"]) == (2, 18), "the held pass")
        self.command(holder, "resume")
        self.assertEqual(worker.stop(), 0)
        self.wait_for_pass(holder, ticket)
        self.assertEqual(self.keys(), collections.Counter(range(1, 21)))


class GroupQueue(Contract, AgentTest):
    def test_a_drained_lock_holder_hands_the_pass_over_and_repeats_nothing(self):
        self.commands(30)
        holder, other = self.holder_first(self.cluster("a", "b"))
        with self.gate_shut():
            ticket = self.trigger(other)
            self.wait_until_busy(holder, other)
            self.command(holder, "pause")
            self.wait_for_status(other, lambda status: status["paused"], "the pause")
        self.assertEqual(holder.stop(), 0)
        self.command(other, "resume")
        self.assertEqual(self.wait_for_pass(other, ticket)["done"], 30)
        self.assertEqual(self.keys(), collections.Counter(range(1, 31)))

    def test_a_frozen_lock_holder_is_replaced_and_hands_nothing_out_when_it_wakes(self):
        self.settings["node.lease"] = "1s"
        self.commands(20)
        holder, other = self.holder_first(self.cluster("a", "b"))
        with self.gate_shut():
            ticket = self.trigger(other)
            self.wait_until_busy(holder, other)
            self.freeze(holder)
        self.wait_for_pass(other, ticket)
        holder.thaw()
        holder.wait_for_log("the lock has passed to another node")
        self.assertEqual(set(self.keys()), set(range(1, 21)))
        # Each node had begun one under each lock that was lost. A busy machine can cost a further lock.
        lost = sum(node.log().count("the lock has passed") for node in (holder, other))
        self.assertLessEqual(len(self.jobs("started")), 20 + 2 * lost)


class GroupQueueOnMemoryStore(Contract, AgentTest):
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = "memory"


class StoreContract(Contract):
    def test_work_and_completion_are_one_transaction_whoever_dies(self):
        self.settings["node.lease"] = "1s"
        self.orders(20000, ALL_ORDERS)
        self.agent(executeJob_sql=COUNT_RUN, threads=2, batchSize=50, numRecordsToBuffer=1000)
        holder, other = self.holder_first(self.cluster("a", "b"))
        ticket = self.trigger(other)
        wait_until(lambda: 1 in self.run_counts(), "the first jobs")
        holder.kill()
        self.wait_for_pass(other, ticket)
        self.assertEqual(self.run_counts(), {1: 20000})


class StoreQueueOnSqlite(StoreContract, AgentTest):
    def setUp(self):
        super().setUp()
        self.settings["store.url"] = self.database
        self.agent(queue="store")

    def test_a_job_that_kills_its_node_is_parked_and_its_neighbours_finish(self):
        self.commands(5)
        killer = self.write("killer", '#!/bin/sh\n[ "$COVEY_KEY" = 3 ] && kill -9 "$PPID"\nexec ./job\n', 0o700)
        self.settings["node.lease"] = "500ms"
        self.agent(executeJob_command=killer, triggerOnStart="true")
        for _ in range(4):
            self.assertEqual(self.launch("a").wait(), -9)
        node = self.node("a")
        self.wait_for_status(node, lambda status: status["state"] == "idle" and status["failed"] == 1, "the parking")
        self.assertLessEqual({1, 2, 4, 5}, set(self.keys()))
        self.assertIn("its node was lost", self.command(node, "failed").stdout)


class StoreQueueOnPostgres(StoreContract, AgentTest):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(PrivatePostgres())

    def setUp(self):
        super().setUp()
        self.settings["store.url"] = self.database = self.server.database()
        self.agent(queue="store")

    def test_a_crash_of_the_database_in_mid_pass_repeats_and_fails_nothing(self):
        self.orders(20000)
        self.agent(executeJob_sql=COUNT_RUN, threads=2, batchSize=50, maxAttempts=1, retryDelay="200ms")
        node = self.node("a")
        ticket = self.trigger(node)
        wait_until(lambda: 1 in self.run_counts(), "the first jobs")
        self.server.crash()
        try:
            self.wait_for_status(node, lambda status: status["error"], "a report of the outage")
        finally:
            self.server.start()
        self.assertEqual(self.wait_for_pass(node, ticket)["failed"], 0)
        self.assertEqual(self.run_counts(), {1: 20000})


class QueueOnBroker(Contract, AgentTest):
    configuration = ""
    queue_prefix = "/amq/queue/"

    def setUp(self):
        super().setUp()
        self.broker, self.tls_port, self.certificate = shared_broker(self.configuration)
        self.broker.wait()
        self.agent(queue=self.broker.url)

    def traced_node(self, name, settings=None):
        """Proton logs each frame of this node."""
        with mock.patch.dict(os.environ, PN_TRACE_FRM="1"):
            return self.node(name, settings)

    def check_loss_of_the_queued_jobs(self, verb):
        self.commands(20)
        self.agent(queue=f"{self.broker.url}/{verb}")
        node = self.node("a")
        with self.gate_shut():
            ticket = self.trigger(node)
            self.wait_until_busy(node)
            self.broker.control(verb, verb)
        self.assertEqual(self.wait_for_pass(node, ticket)["error"], "")
        self.assertEqual(self.keys(), collections.Counter(range(1, 21)))
        self.assertIn("posted again", node.log())

    def test_the_jobs_of_a_purged_queue_are_posted_again(self):
        self.check_loss_of_the_queued_jobs("purge_queue")

    def test_the_jobs_of_a_deleted_queue_are_posted_again(self):
        self.check_loss_of_the_queued_jobs("delete_queue")

    def test_a_throttled_node_does_not_release_a_message_again_and_again(self):
        self.commands(1)
        self.write("bad-1", "")
        self.agent(queue=f"{self.broker.url}/throttled", threads=32)
        throttle = "jppf.node.throttling.memory.threshold.active"
        node = self.traced_node("a", {"node.memoryLimit": "1M"})
        with self.gate_shut():
            ticket = self.trigger(node)
            self.wait_until_busy(node)
            self.covey("config", "set", "--node", node.url, f"{throttle}=true")
            node.wait_until(lambda: node.states()["a"] == "throttled", "the throttling")
        wait_until(lambda: "throttled\t1\n" in self.broker.control("list_queues", "name", "messages_ready"),
                   "the retry to wait in the queue")
        (self.folder / "bad-1").unlink()
        self.covey("config", "set", "--node", node.url, f"{throttle}=false")
        self.assertEqual(self.wait_for_pass(node, ticket)["done"], 1)
        self.assertNotRegex(node.log(), "-> @disposition.*@released")
        self.assertRegex(node.log(), r'-> @attach.*role=true.*capabilities=:"?queue')

    def test_a_job_that_kills_its_workers_is_parked_and_its_neighbours_finish(self):
        self.commands(5)
        killer = self.write("killer", '#!/bin/sh\n[ "$COVEY_KEY" = 3 ] && kill -9 "$PPID"\nexec ./job\n', 0o700)
        self.agent(executeJob_command=killer)
        holder, = self.holder_first([self.node("a", {"agent.work.threads": 0})])
        ticket = self.trigger(holder)
        for number in range(4):
            self.assertEqual(self.launch(f"b{number}").wait(), -9)
        self.node("c")
        self.assertEqual(self.wait_for_pass(holder, ticket)["failed"], 1)
        self.assertLessEqual({1, 2, 4, 5}, set(self.keys()))
        self.assertRegex(self.command(holder, "failed").stdout, r"\n3 .*its node was lost")

    def test_a_job_that_kills_the_only_node_is_parked_and_its_neighbours_finish(self):
        self.commands(5)
        killer = self.write("killer", '#!/bin/sh\n[ "$COVEY_KEY" = 3 ] && kill -9 "$PPID"\nexec ./job\n', 0o700)
        self.settings["node.lease"] = "500ms"
        self.agent(executeJob_command=killer, triggerOnStart="true")
        for _ in range(10):
            node = self.launch("a")
            wait_until(lambda: not node.running() or "pass 1 ended" in node.log(), "a crash, or the end of the pass")
            if node.running():
                break
        self.assertLessEqual({1, 2, 4, 5}, set(self.keys()))
        self.assertRegex(self.command(node, "failed").stdout, r"\n3 .*its node was lost")

    def test_each_form_of_address_reaches_the_same_queue(self):
        self.commands(2)
        for path in ("forms", "/queue/forms", "/amq/queue/forms", "/queues/forms", "queues/forms"):
            node = self.node("a", {"agent.work.queue": f"{self.broker.url}/{path}"})
            self.assertEqual(self.run_pass(node)["done"], 2)
            self.assertEqual(node.stop(), 0)
        self.assertEqual(self.broker.control("list_queues", "name").count("forms"), 1)

    def test_a_virtual_host_is_named_in_the_url_also_with_tls(self):
        self.commands(2)
        self.enterContext(mock.patch.dict(os.environ, SSL_CERT_FILE=self.certificate))
        self.agent(queue=f"amqps://covey:{self.broker.password}@localhost:{self.tls_port}/orders?vhost=east")
        node = self.node("a")
        self.wait_for_status(node, lambda status: "virtual host east" in status["error"], "the refusal")
        self.broker.control("add_vhost", "east")
        self.broker.control("set_permissions", "--vhost", "east", "covey", ".*", ".*", ".*")
        self.wait_for_status(node, lambda status: not status["error"], "the end of the error")
        self.assertEqual(self.run_pass(node)["done"], 2)
        self.assertEqual(self.broker.control("list_queues", "--vhost", "east", "name").split(), ["orders"])

    def test_a_restart_of_the_broker_in_mid_pass_misses_no_record_persistent_or_not(self):
        self.commands(20)
        kept = {key: value for key, value in self.settings.items() if key.startswith("agent.work.")}
        self.settings |= {key.replace(".work.", ".fleeting."): value for key, value in kept.items()}
        self.settings |= {"agent.fleeting.persistent": "false", "agent.fleeting.firstKey": 20,
                          "agent.work.getJobs.sql": "SELECT id FROM orders WHERE id > :last_key AND id <= 20"}
        self.sql("INSERT INTO orders(id) SELECT id + 20 FROM orders")
        node = self.node("a")
        with self.gate_shut():
            self.trigger(node)
            node.api("agents/fleeting/trigger", b"")
            wait_until(lambda: [agent["pending"] for agent in node.api("agents")["agents"]] == [20, 20], "the posts")
            wait_until(lambda: len(self.jobs("started")) == 2, "a job of each agent")
            # A quorum queue does not outlive a crash just after it was made.
            wait_until(lambda: self.broker.control("list_queues", "messages_ready").split().count("19") == 2,
                       "the broker's own count")
            self.broker.crash()
        try:
            self.wait_for_status(node, lambda status: "broker 127.0.0.1" in status["error"], "a report of the outage")
        finally:
            self.broker.start()
        self.broker.wait()
        wait_until(lambda: all(agent["served"] == 1 for agent in node.api("agents")["agents"]), "both passes")
        self.assertEqual(self.keys(), collections.Counter(range(1, 41)))

    def test_messages_of_others_are_left_in_the_queue_and_stop_the_agent(self):
        self.commands(3)
        self.agent(queue=self.broker.url + "/shared")
        owner = self.node("owner", {"agent.work.threads": 0})
        ticket = self.trigger(owner)
        self.wait_for_status(owner, lambda status: status["pending"] == 3, "the messages")
        elsewhere = {"store.url": "sqlite:other.db", "agent.work.database": "sqlite:other.db",
                     "agent.work.getJobs.sql": "SELECT i FROM (SELECT 9 AS i) WHERE i > :last_key + 0"}
        intruder = self.node("intruder", elsewhere)
        self.assertIn("not this agent's", self.command(intruder, "trigger", "--wait", status=1).stderr)
        self.assertEqual(self.jobs("started"), [])
        # The three come back to the head of the queue, before the intruder's own.
        worker = self.node("worker", {"agent.work.batchSize": 1})
        wait_until(lambda: len(self.jobs()) == 3, "the owner's jobs")
        self.wait_for_pass(owner, ticket)
        self.assertEqual(sorted((job.key, job.node) for job in self.jobs()), [(key, "worker") for key in (1, 2, 3)])
        worker.stop()
        self.command(intruder, "trigger", "--wait")

    def test_a_getjobs_message_of_another_application_triggers_a_pass(self):
        self.commands(6)
        self.agent(queue=self.broker.url + "/triggered")
        nodes = self.cluster("a", "b")
        self.run_pass(nodes[0])  # Now the broker may deliver to either node.
        sterling = '<Message><AgentDetails><MessageXml Action="Get"/></AgentDetails></Message>'
        for ticket, body in enumerate(["getJobs", b"getJobs", sterling], start=2):
            post_message(self.broker, self.queue_prefix + "triggered", body)
            self.assertEqual(self.wait_for_pass(nodes[1], ticket)["error"], "")
        self.assertEqual(set(self.keys().values()), {4})

    def test_a_handler_gets_one_idempotency_key_a_pass_and_may_put_one_job_off(self):
        handler = Handler()
        handler.start()
        self.addCleanup(handler.stop)
        self.orders(9)
        self.agent(queue=self.broker.url + "/handled", executeJob_url=handler.url)
        handler.answer = lambda request: (503 if request.headers["Covey-Key"] == "4" else 200, b"")
        node = self.node("a")
        ticket = self.trigger(node)
        self.wait_for_status(node, lambda status: status["done"] == 8, "the other jobs")
        handler.answer = lambda _: (200, b"")
        self.wait_for_pass(node, ticket)
        self.run_pass(node)
        self.assertEqual(len({request.headers["Idempotency-Key"] for request in handler.requests}), 18)

    def test_an_aborted_pass_keeps_its_dead_letters(self):
        self.commands(3)
        self.agent(queue=self.broker.url + "/taken", maxAttempts=1)
        self.write("bad-1", "")
        node = self.node("a")
        self.assertEqual(self.run_pass(node)["dead_letters"], 1)
        other = self.node("other", {"store.url": "sqlite:other.db", "agent.work.database": "sqlite:other.db",
                                    "agent.work.getJobs.sql": "SELECT i FROM (SELECT 9 AS i) WHERE i > :last_key + 0",
                                    "agent.work.threads": 0})
        self.trigger(other)
        self.wait_for_status(other, lambda status: status["pending"] == 1, "the foreign message")
        status = self.run_pass(node)
        self.assertIn("not this agent's", status["error"])
        self.assertEqual(status["dead_letters"], 1)

    def test_without_bulk_sending_and_pooling_each_job_has_a_session_after_the_last_has_ended(self):
        self.orders(30)
        self.agent(executeJob_sql=COUNT_RUN, numRecordsToBuffer=12)
        self.settings |= {"yfs.yfs.jms.session.disable.pooling": "Y", "yfs.agent.bulk.sender.enabled": "N"}
        poster = self.traced_node("a", {"agent.work.threads": 0})
        self.holder_first([poster])
        self.node("b")
        self.command(poster, "trigger", "--wait")
        self.assertEqual(self.run_counts(), {1: 30})
        # The sender's links are those that ask for the capability that Artemis needs.
        frames = re.findall(r'(?<=-> @)open|(?<=-> @)attach(?=.*role=false.*capabilities=:"?queue)|(?<=<- @)end',
                            poster.log())
        # The lock holder may receive the first job while it still waits for a trigger, and then posts it again.
        self.assertIn(frames.count("attach"), (30, 31))
        self.assertNotIn("attach attach", " ".join(frames))

    def test_tls_needs_a_trusted_certificate_for_the_brokers_name(self):
        def node_with(name, host):
            self.agent(queue=f"amqps://covey:{self.broker.password}@{host}:{self.tls_port}")
            return self.node(name)
        self.commands(3)
        refused = [node_with("untrusting", "localhost")]
        self.enterContext(mock.patch.dict(os.environ, SSL_CERT_FILE=self.certificate))
        refused.append(node_with("misnaming", "127.0.0.1"))
        for node in refused:
            node.wait_for_log("certificate verify failed")
            self.assertEqual(node.stop(), 0)
        self.assertEqual(self.run_pass(node_with("a", "localhost"))["done"], 3)

    def test_a_wrong_password_is_reported_and_not_shown(self):
        self.commands(1)
        self.agent(queue=self.broker.url.replace(self.broker.password, "hunter2"))
        node = self.node("a")
        status = self.wait_for_status(node, lambda status: status["error"], "the refusal")
        self.assertRegex(status["error"], "(?i)authentication failed")
        self.assertNotIn("hunter2", node.log() + str(status))
