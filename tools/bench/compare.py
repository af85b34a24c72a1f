#!/usr/bin/env python3
"""Runs the same work on Covey and on JGroups 5.5, in turns, and prints the medians as one JSON line per work.

Each JGroups variant is warmed up and tried once. The fastest is warmed up again, and is the one compared.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import jgroups

# Transport, bytes in a message, senders.
FLOODS = {"tcp-100": ("tcp", 100, 1), "tcp-1000": ("tcp", 1000, 1), "tcp-1000-three-senders": ("tcp", 1000, 3),
          "udp-100": ("udp", 100, 1), "udp-1000": ("udp", 1000, 1)}
WORKS = [*FLOODS, "rtt"]


def covey_bench(options: argparse.Namespace, *words: object) -> dict[str, Any]:
    command = [options.covey, "bench", *words, "--seconds", options.seconds, "--json"]
    return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def compare_flood(options: argparse.Namespace, driver: jgroups.Driver, work: str) -> dict[str, Any]:
    transport, size, senders = FLOODS[work]
    tried: dict[jgroups.Group, float] = {}
    with contextlib.ExitStack() as groups:
        for variant in options.variant or jgroups.VARIANTS:
            group = jgroups.Group(driver, transport, variant, 3, size)
            groups.callback(group.close)
            try:
                group.flood(options.warm_up, senders)
                tried[group] = group.flood(options.seconds, senders)
            except jgroups.Failure as failure:
                print(f"{work}: {variant} is left out: {failure}", file=sys.stderr)
                tried[group] = 0
            best = max(tried, key=tried.__getitem__)
            for loser in tried.keys() - {best}:
                loser.close()
        if not tried[best]:
            raise jgroups.Failure(f"no variant finished {work}")
        best.flood(options.warm_up, senders)
        ours, theirs = [], []
        for _ in range(options.runs):
            ours.append(covey_bench(options, "multicast", "--transport", transport, "--size", size, "--senders",
                                    senders, "--mtu", jgroups.DATAGRAM_BYTES))
            theirs.append(best.flood(options.seconds, senders))
    rate = median(run["messages_per_second"] for run in ours)
    return {"covey": rate, "jgroups": round(median(theirs)), "ratio": round(rate / median(theirs), 2),
            "jgroups_runs": [round(run) for run in theirs],
            "covey_runs": [run["messages_per_second"] for run in ours],
            "sockets": median(run["socket_limit_per_second"] for run in ours), "variant": best.variant,
            "tried": {group.variant: round(trial) for group, trial in tried.items()},
            "reordered": [group.variant for group in tried if group.reordered]}


def compare_rtt(options: argparse.Namespace, driver: jgroups.Driver) -> dict[str, Any]:
    with contextlib.closing(jgroups.Group(driver, "tcp", "NAKACK2", 2, 100)) as group:
        group.ping(options.warm_up)
        runs = [covey_bench(options, "rtt") | dict(zip(("jgroups_median_us", "jgroups_p99_us"),
                                                       group.ping(options.seconds))) for _ in range(options.runs)]
    return {key: round(median(run[key] for run in runs), 1) for key in runs[0] if key.endswith("_us")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jar", type=Path, help="the jar of JGroups 5.5")
    parser.add_argument("--covey", default=Path(__file__).resolve().parents[2] / "build/bin/covey")
    parser.add_argument("--work", action="append", choices=WORKS, help="by default, all")
    parser.add_argument("--variant", action="append", choices=jgroups.VARIANTS, help="by default, all")
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    parser.add_argument("--warm-up", type=float, default=9, help="seconds for the JIT compiler")
    options = parser.parse_args()
    if not options.jar.is_file():
        parser.error(f"{options.jar} is no file")
    try:
        with tempfile.TemporaryDirectory(prefix="covey-bench-") as folder:
            driver = jgroups.Driver(options.jar.resolve(), Path(folder))
            for work in options.work or WORKS:
                result = compare_flood(options, driver, work) if work in FLOODS else compare_rtt(options, driver)
                print(json.dumps({"work": work} | result), flush=True)
    except (jgroups.Failure, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"compare: {failure}")


if __name__ == "__main__":
    main()
