"""What real processes see of the map, the counters and a lock is linearizable, whatever happens to them."""

import unittest

from support import histories
from support.linearizability import find_violation, read_history


class Histories(histories.HistoryTest):
    longest_fault = 1

    def test_through_partitions_freezes_kills_and_restarts(self):
        self.begin("udp")
        for fault in histories.FAULTS:
            self.inflict(fault)
        history = self.history()
        self.assertEqual({each.kind for each in history}, {"put", "cas", "get", "add", "count", "lock"})
        self.assertIsNone(find_violation(history))

    def test_a_stale_read_is_caught(self):
        self.begin("tcp", "stale")
        self.wait_for_operations(500)
        self.assertEqual(find_violation(self.history()).kind, "get")


class Checker(unittest.TestCase):
    def violation(self, text):
        found = find_violation(read_history(text.split(";")))
        return found and found.begin

    def test_a_read_may_be_old_only_while_the_write_runs(self):
        write = "begin a 1 put k x; end a 5 ok;"
        self.assertIsNone(self.violation(write + "begin b 4 get k; end b 7 none"))
        self.assertEqual(self.violation(write + "begin b 6 get k; end b 7 none"), 6)

    def test_a_value_that_was_read_does_not_go_back(self):
        self.assertEqual(self.violation("begin a 1 put k x; end a 9 ok;"
                                        "begin b 2 get k; end b 3 x; begin c 4 get k; end c 5 none"), 4)

    def test_a_write_without_an_end_takes_effect_once_or_never(self):
        reads = "begin a 1 add c; begin b 2 count c; end b 3 0; begin c 4 count c; end c 5 "
        self.assertEqual([self.violation(reads + count) for count in "012"], [None, None, 4])

    def test_a_failed_write_takes_no_effect(self):
        self.assertEqual(self.violation("begin a 1 put k x; end a 2 failed; begin b 3 get k; end b 4 x"), 3)

    def test_only_one_of_two_swaps_succeeds(self):
        swaps = "begin a 1 cas k none x; end a 4 yes; begin b 2 cas k none y; end b 5 "
        self.assertEqual([self.violation(swaps + result) for result in ("no", "yes")], [None, 2])

    def test_holders_of_the_lock_neither_overlap_nor_have_falling_tokens(self):
        first = "begin a 1 lock l; end a 9 7 2 4; begin b 3 lock l; end b 9 "
        self.assertEqual([self.violation(first + hold) for hold in ("8 5 6", "8 4 6", "6 5 6")], [None, 3, 1])
