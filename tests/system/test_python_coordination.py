"""Locks, counters and the map from Python."""

import concurrent.futures
import threading
import time

from support import PATIENCE, wait_until
from support.python import PythonTest, covey, next_of


class Sum:
    name = "sum"

    def __init__(self):
        self.total = 0

    def apply(self, command):
        self.total += int(command)
        return str(self.total)

    def query(self, question):
        return self.snapshot()

    def snapshot(self):
        return str(self.total)

    def restore(self, snapshot):
        self.total = int(snapshot)


class Coordination(PythonTest):
    def setUp(self):
        super().setUp()
        self.add_raft()

    def test_counters_the_map_and_a_watch_with_a_cpp_voter(self):
        self.peer("A")
        group = covey.Coordination(self.join("B"))
        self.assertEqual((group.add("orders", 5), group.compare_and_set("orders", 5, 2**62)), (5, True))
        self.assertEqual(group.count("orders"), 2**62)
        self.assertRaises(covey.Refused, group.add, "orders", 2**62)
        group.put("a/colour", "blue")
        with group.watch("a/") as watch:
            self.assertEqual([group.compare_and_swap("a/\udcff", None, b"\0") for _ in range(2)], [True, False])
            self.assertEqual(group.list("a/"), {"a/colour": b"blue", "a/\udcff": b"\0"})
            self.assertEqual((group.remove("a/colour"), group.get("a/colour")), (True, None))
            first = watch.receive(PATIENCE)
            self.assertEqual((first.reset, [change.value for change in first.changes]), (True, [b"blue"]))
            next_of(watch, covey.MapUpdate, lambda update: update.changes[-1].value is None)
        self.assertEqual(group.voters(), (covey.Voter("A", admitted=True, present=True, leader=True),))
        self.assertRaises(covey.Refused, group.remove_voter, "nobody")

    def test_nothing_that_has_ended_can_begin_another_block(self):
        channel = self.join("A")
        group = covey.Coordination(channel)
        node = covey.Node(self.node_settings({}))
        for thing, error in ((group.lock("printer"), covey.LockLost), (group.watch(), covey.Closed),
                             (channel, covey.Closed), (node, covey.Closed)):
            with thing:
                pass
            with self.assertRaises(error), thing:
                self.fail("the block ran")

    def test_threads_take_turns_with_rising_tokens(self):
        group = covey.Coordination(self.join("A"))

        def turn(_):
            with group.lock("printer") as lock:
                count = int(group.get("count") or 0)
                group.put("count", str(count + 1))
                return count, lock.token
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            counts, tokens = zip(*sorted(threads.map(turn, range(12))))
        self.assertEqual((counts, tokens), (tuple(range(12)), tuple(sorted(set(tokens)))))

    def test_a_held_lock_is_not_given_again(self):
        group = covey.Coordination(self.join("A"))
        with group.lock("printer", value="job 7", lease=600, on_lost=self.fail) as lock:
            self.assertGreater(lock.valid_until, time.monotonic() + 300)
            self.assertEqual(group.holder("printer"), covey.Holder(group._channel.member.id, "A", b"job 7", lock.token))
            self.assertIsNone(group.try_lock("printer"))
            self.assertRaises(covey.Timeout, group.lock, "printer", timeout=0.01)
            self.assertFalse(lock.await_loss(0))
        self.assertFalse(lock.held)
        self.assertIsNone(group.holder("printer"))

    def test_a_block_that_outlasts_its_lock_raises(self):
        voter = self.peer("A")
        channel, lost = self.join("B"), threading.Event()
        with self.assertRaises(covey.LockLost), covey.Coordination(channel).lock("x", lease=2, on_lost=lost.set):
            voter.kill()
            self.assertTrue(lost.wait(PATIENCE))
        self.assertRaises(covey.Unavailable, covey.Coordination(channel, 0.05).get, "key")

    def test_a_lock_that_is_not_kept_is_given_up_with_a_warning(self):
        group = covey.Coordination(self.join("A"))
        with self.assertLogs("covey", "WARNING") as logs:
            group.lock("printer", lease=600)
            wait_until(lambda: group.holder("printer") is None, "the lock's release")
        self.assertIn("the lock printer is given up", "".join(logs.output))

    def test_an_election_passes_to_the_next(self):
        group = covey.Coordination(self.join("A"))
        with group.campaign("boss") as first:
            token = first.receive(PATIENCE).term
            second = self.enterContext(group.campaign("boss"))
            self.assertEqual((first.token, second.leading), (token, False))
        self.assertGreater(second.receive(PATIENCE).term, token)

    def test_a_state_machine_replays_its_log_and_its_exception_fails_the_channel(self):
        with covey.Channel(**self.options("A"), state_machine=Sum()) as channel:
            self.assertEqual([covey.Coordination(channel).execute(text) for text in "34"], [b"3", b"7"])
        group = covey.Coordination(self.join("A", join_only=False, state_machine=Sum()))
        self.assertEqual(group.query(""), b"7")
        watch = group.watch()
        with self.assertLogs("covey"):
            self.assertRaises(covey.Closed, group.execute, "no number")
            self.assertRaisesRegex(covey.Failed, "ValueError", list, watch)
