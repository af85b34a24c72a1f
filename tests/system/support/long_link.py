"""A link with delay and loss, for kernels without netem. As a program, it relays between tun or tap devices."""

import collections
import fcntl
import os
import random
import select
import struct
import sys
import time

_TUNSETIFF, _TUN, _TAP, _NO_PACKET_INFO = 0x400454CA, 1, 2, 0x1000


def _start(test, namespace, kind, round_trip, loss, *devices):
    relay = test.start(__file__, kind, round_trip / 2, loss, *devices, program=sys.executable, name="link",
                       host=namespace)
    relay.wait_for_log("ready")


def stretch(test, network, far_hosts, round_trip, loss):
    """Puts these hosts at the far end of a link that loses the share `loss` of the packets each way."""
    _start(test, network.switch, "tap", round_trip, loss, "near", "far")
    network.switch.ip("link add beyond type bridge mcast_snooping 0", "link set beyond up",
                      "link set near master switch txqueuelen 10000 up",
                      "link set far master beyond txqueuelen 10000 up",
                      *(f"link set {host.port} master beyond" for host in far_hosts))


def stretch_loopback(test, host, round_trip, mtu):
    """Sends all of the host's TCP to 127.0.0.1 over such a link, without loss."""
    _start(test, host, "tun", round_trip, 0, "detour")
    host.sysctl("ipv4.conf.detour.route_localnet", "ipv4.conf.detour.accept_local")
    host.ip(f"link set detour mtu {mtu} txqueuelen 10000 up", "route add 127.0.0.1 dev detour src 127.0.0.1 table 5",
            "rule add pref 10 iif lo ipproto tcp lookup 5", "rule add pref 20 lookup local", "rule del pref 0")


def _open(name, kind):
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", name.encode(), kind | _NO_PACKET_INFO))
    return device


def _relay(exits, delay, loss):
    in_flight = collections.deque()
    while True:
        wait = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
        for device in select.select(exits, [], [], wait)[0]:
            try:
                for _ in range(64):
                    packet = os.read(device, 65536)
                    if random.random() >= loss:
                        in_flight.append((time.monotonic() + delay, exits[device], packet))
            except BlockingIOError:
                pass
        now = time.monotonic()
        while in_flight and in_flight[0][0] <= now:
            try:
                os.write(*in_flight.popleft()[1:])
            except OSError:  # The other device is not up yet.
                pass


if __name__ == "__main__":
    opened = [_open(name, _TAP if sys.argv[1] == "tap" else _TUN) for name in sys.argv[4:]]
    print("ready", file=sys.stderr, flush=True)
    _relay(dict(zip(opened, reversed(opened))), float(sys.argv[2]), float(sys.argv[3]))
