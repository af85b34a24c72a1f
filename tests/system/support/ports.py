"""Ports that no other test, in this process or another, is given."""

import random
import socket

# Below the range that the kernel hands to outgoing connections.
_FIRST, _LAST = 10000, 32000
_claims = []


def _claim(port):
    """An abstract socket's name is a lock that ends with this process."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0covey-test-port-{port}")
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(socket.AF_INET, kind) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        claim.close()
        return False
    _claims.append(claim)
    return True


def free_port(count=1):
    """The first of `count` consecutive ports that are free for both TCP and UDP."""
    for _ in range(200):
        first = random.SystemRandom().randrange(_FIRST, _LAST - count)
        if all(_claim(port) for port in range(first, first + count)):
            return first
    raise AssertionError(f"found no {count} free ports")
