"""What a soak run does to its cluster."""

import random
import signal
import time

from audit import Fault
from cluster import Cluster

PATIENCE = 120


def strike(cluster: Cluster, kind: str, lease: float, chance: random.Random) -> list[Fault]:
    """Makes one fault and repairs it."""
    began = time.time()
    targets = cluster.nodes if kind == "kill-all" else [chance.choice(cluster.nodes)]
    if kind == "store" and cluster.pair:
        cluster.pair.fail_over()
        cluster.wait_until_ready(PATIENCE)
        return [Fault("failover", "PostgreSQL", began, time.time())]
    if kind == "store" and cluster.postgres:
        chance.choice((cluster.postgres.crash, cluster.postgres.stop))()
        time.sleep(chance.uniform(0, 1.2) * lease)
        cluster.postgres.start()
        return [Fault(kind, "PostgreSQL", began, time.time())]
    if kind == "freeze":
        targets[0].process.send_signal(signal.SIGSTOP)
        time.sleep(chance.uniform(0.5, 1.7) * lease)
        targets[0].process.send_signal(signal.SIGCONT)
    elif kind == "drain":
        targets[0].process.terminate()
        targets[0].process.wait(PATIENCE)
        targets[0].start()
        return []
    else:
        for node in targets:
            node.kill()
        time.sleep(1.5 * lease if kind == "kill" else 0)
        for node in targets:
            node.start()
    # A node that wakes may lose its lease a moment later, before it has renewed it.
    return [Fault(kind, node.name, began, time.time() + 1) for node in targets]
