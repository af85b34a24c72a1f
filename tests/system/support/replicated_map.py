"""The example map, as a process that answers each line with one."""

from pathlib import Path

from .processes import COVEY

MAP = Path(COVEY).with_name("example_replicated_map")


def ask(process, line):
    """Types a line to the example map, and gives its answer."""
    process.wait_until(process.lines, "its start")
    count = len(process.lines())
    process.write(line + "\n")
    return process.wait_until(lambda: process.lines()[count:], f"an answer to {line}")[0]
