"""Overlaps tests that spend their time waiting, as for a lease to run out."""

import concurrent.futures
import unittest


class SideBySide(unittest.TestSuite):
    """Runs four of its tests at a time. They must have no class or module fixtures."""

    def run(self, result, debug=False):
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda test: test(result), self))
        return result
