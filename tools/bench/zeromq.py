"""ZeroMQ's publish and subscribe sockets, on TCP over loopback."""

from pathlib import Path

from drivers import Group, Work, compile_driver
from processes import free_ports

# The high-water mark is how many messages may wait in each queue. The first is the stock one.
HIGH_WATER_MARKS = {f"hwm={count}": count for count in (1000, 10_000, 100_000)}


class ZeroMQ:
    datagram_bytes: int | None = None
    has_jit = False

    def __init__(self, folder: Path) -> None:
        self._driver = compile_driver("zeromq_member.cpp", folder, ["-lzmq"],
                                      "--zeromq needs libzmq and its header (Debian's libzmq3-dev)")

    def variants(self, work: Work) -> list[str]:
        return list(HIGH_WATER_MARKS) if (work.transport, work.senders) == ("tcp", 1) else []

    def group(self, work: Work, variant: str) -> Group:
        endpoint = f"tcp://127.0.0.1:{free_ports(1)[0]}"
        return Group([self._driver, rank, work.size, endpoint, work.members - 1, HIGH_WATER_MARKS[variant]]
                     for rank in range(work.members))
