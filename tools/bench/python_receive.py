#!/usr/bin/env python3
"""Measures how fast a Python member receives multicasts from another process, on loopback.

It uses the package of the ordinary build, unless one is installed. The sender is in Python too, and numbers its
messages; the receiver checks each one's number and size.
"""

import argparse
import asyncio
import resource
import socket
import sys
import threading
import time
from pathlib import Path

from processes import Processes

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
        if len(data) == self.size and data[0] == self.count & 255:
            self.count += 1
            return False
        self.seconds = 0 if data else time.monotonic() - self.started
        self.ended.set()
        return True


def send(stack: str, size: int, seconds: float) -> None:
    messages = [bytes([number]) * size for number in range(256)]
    with covey.Channel(stack, cluster="bench", join_only=True, linger=30, on_event=lambda event: None) as channel:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for message in messages:
                channel.multicast(message, loopback=False)
        channel.multicast(b"", loopback=False)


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
    parser.add_argument("--send", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.size < 1 or not options.seconds > 0:
        parser.error("--size and --seconds must be positive")
    if options.send:
        return send(options.send, options.size, options.seconds)
    for name, receive in (("iterator", by_iterator), ("handler", by_handler), ("asyncio", by_asyncio)):
        stack, tally = new_stack(), Tally(options.size)
        with Processes() as processes:
            processes.start([sys.executable, __file__, "--send", stack, *sys.argv[1:]])
            receive(stack, tally)
        if not tally.seconds:
            sys.exit(f"{name}: message {tally.count} was lost, out of order or of another size")
        print(f"{name:8} {tally.count / tally.seconds:12,.0f} messages/s of {options.size} B", flush=True)
    print(f"peak resident memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
