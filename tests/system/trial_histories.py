"""Long histories through random faults, on UDP and TCP. `tools/test-long histories` runs it.

If COVEY_HISTORIES names a folder, each history is also written there as JSON, for another checker.
"""

import dataclasses
import json
import os
from pathlib import Path

from support import histories
from support.linearizability import find_violation

FAULT_COUNT = int(os.environ.get("COVEY_TRIAL_FAULTS", 40))


class LongHistories(histories.HistoryTest):
    longest_fault = 6

    def check(self, transport):
        self.begin(transport)
        for _ in range(FAULT_COUNT):
            self.inflict(self.dice.choice(histories.FAULTS))
        history = self.history()
        if folder := os.environ.get("COVEY_HISTORIES"):
            Path(folder, f"{transport}.json").write_text(json.dumps([dataclasses.asdict(each) for each in history]))
        print(f"{len(history)} operations, {sum(each.end is None for each in history)} of them without a known result")
        self.assertIsNone(find_violation(history))

    def test_udp(self):
        self.check("udp")

    def test_tcp(self):
        self.check("tcp")
