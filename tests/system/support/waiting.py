"""Waiting on conditions."""

import time

# Seconds. Only a failing test waits this long, so it is generous enough for a loaded machine.
PATIENCE = 60


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the first true result of condition(), or fails with `what` as the thing that never came."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}")
        time.sleep(0.02)
    return result
