"""Aeron's C client and media driver, on UDP multicast over loopback."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from drivers import Group, Work, compile_driver
from processes import MULTICAST_ADDRESS, free_ports

MTU = 1408
# The media driver reads its settings from the environment. These raise the stock window of 128 KiB and the 4
# datagrams to a system call, and shorten the stock terms of 16 MiB, whose first use is slow.
SETTINGS = {"AERON_MTU_LENGTH": MTU, "AERON_TERM_BUFFER_LENGTH": "4m", "AERON_RCV_INITIAL_WINDOW_LENGTH": "2m",
            "AERON_SOCKET_SO_RCVBUF": "4m", "AERON_SOCKET_SO_SNDBUF": "4m", "AERON_SENDER_IO_VECTOR_CAPACITY": 16,
            "AERON_RECEIVER_IO_VECTOR_CAPACITY": 16, "AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND": 16}


class Aeron:
    datagram_bytes: int | None = MTU
    has_jit = False

    def __init__(self, prefix: Path, folder: Path) -> None:
        prefix = prefix.resolve()
        self._driver = compile_driver(
            "aeron_member.cpp", folder,
            [f"-I{prefix}/include/aeron", f"-I{prefix}/include/aeronmd", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib",
             "-laeron_driver", "-laeron"],
            f"--aeron needs the folder where Aeron's C client and driver are installed, and {prefix} did not serve")

    def variants(self, work: Work) -> list[str]:
        """The media driver's threading modes. Which is fastest depends on the number of cores."""
        return ["INVOKER", "SHARED", "DEDICATED"] if (work.transport, work.senders) == ("udp", 1) else []

    @contextlib.contextmanager
    def group(self, work: Work, variant: str) -> Iterator[Group]:
        # fc=min waits for the slowest receiver, and g: until all have come. Aeron takes a TTL of 0 to mean the
        # system's default, so it is the interface that keeps the datagrams on this host.
        channel = (f"aeron:udp?endpoint={MULTICAST_ADDRESS}:{free_ports(1)[0]}|interface=127.0.0.1"
                   f"|fc=min,g:/{work.members - 1}")
        settings = [f"{name}={value}" for name, value in (SETTINGS | {"AERON_THREADING_MODE": variant}).items()]
        with (tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/dev/shm") as memory,
              Group(["env", *settings, f"AERON_DIR={memory}/{rank}", self._driver, rank, work.size, channel]
                    for rank in range(work.members)) as group):
            yield group
