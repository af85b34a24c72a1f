#!/usr/bin/env python3
"""Measures how fast a Python member receives multicasts from a `covey member`, over TCP on loopback.

It uses the package of the ordinary build, unless one is installed. The receiver leads the group, which costs a
little more, and checks each message's place and size.
"""

import argparse
import asyncio
import resource
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO

from processes import BUILT_COVEY, Processes

sys.path.append(str(Path(__file__).resolve().parents[2] / "build/python"))
import covey.aio  # noqa: E402


class Tally:
    def __init__(self, size: int) -> None:
        self.size, self.count = size, 0
        self.started = self.seconds = 0.0
        self.ended = threading.Event()

    def take(self, message: covey.Message) -> bool:
        """True at the last message, which is empty."""
        data = message.data
        if not self.count:
            self.started = time.monotonic()
        if len(data) == self.size and data[0] == 48 + self.count % 64:
            self.count += 1
            return False
        self.seconds = 0 if data else time.monotonic() - self.started
        self.ended.set()
        return True


def feed(sender: IO[bytes], size: int, seconds: float) -> None:
    """Writes lines that are made of "0" to "o" in turn, and then an empty one."""
    block = b"".join(bytes([48 + place]) * size + b"\n" for place in range(64)) * (10_000 // size + 1)
    sender.write(block)  # It is read once the sender has joined.
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sender.write(block)
    sender.write(b"\n")
    sender.flush()


def by_iterator(stack: str, tally: Tally) -> None:
    with covey.Channel(stack, cluster="bench") as channel:
        for event in channel:
            if isinstance(event, covey.Message) and tally.take(event):
                return


def by_handler(stack: str, tally: Tally) -> None:
    with covey.Channel(stack, cluster="bench", on_message=tally.take):
        tally.ended.wait()


def by_asyncio(stack: str, tally: Tally) -> None:
    async def receive() -> None:
        async with covey.aio.Channel(stack, cluster="bench") as channel:
            async for event in channel:
                if isinstance(event, covey.Message) and tally.take(event):
                    return
    asyncio.run(receive())


def new_stack() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=9):"
            f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=9):FD_SOCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100, help="bytes in a message (100)")
    parser.add_argument("--seconds", type=float, default=3, help="length of each run (3)")
    parser.add_argument("--covey", default=BUILT_COVEY, help="the tool that sends")
    options = parser.parse_args()
    if not 1 <= options.size <= 1 << 20 or not options.seconds > 0:
        parser.error("--size must be from 1 to 1048576, and --seconds positive")
    for name, receive in (("iterator", by_iterator), ("handler", by_handler), ("asyncio", by_asyncio)):
        stack, tally = new_stack(), Tally(options.size)
        with Processes() as processes:
            sender = processes.start([options.covey, "member", "--stack", stack, "--cluster", "bench", "--join-only"],
                                     stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            threading.Thread(target=feed, args=(sender.stdin, options.size, options.seconds), daemon=True).start()
            before = time.process_time()
            receive(stack, tally)
            processor = time.process_time() - before
        if not tally.seconds:
            sys.exit(f"{name}: message {tally.count} was lost, out of order or of another size")
        print(f"{name:8} {tally.count / tally.seconds:12,.0f} messages/s of {options.size} B, "
              f"{processor / tally.count * 1e9:,.0f} ns of the receiving process's CPU each", flush=True)
    print(f"peak resident memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
