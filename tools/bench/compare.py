#!/usr/bin/env python3
"""Runs the same work on Covey and on the peers that you name, in turns, and prints one JSON line per work.

Each figure is the median of the runs. A peer's ratio says how many times as fast as it Covey was. Each of a peer's
variants is tried once, and the fastest is the one compared. With every peer, the whole takes under six minutes.
"""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import jgroups
from aeron import Aeron
from drivers import Group, Product, Work
from processes import BUILT_COVEY, Failure, between, checked_covey, enter_own_network, output_of, script
from zeromq import ZeroMQ

WORKS = {"udp-1000": Work("udp", 1000, 1), "udp-100": Work("udp", 100, 1),
         "tcp-1000": Work("tcp", 1000, 1), "tcp-100": Work("tcp", 100, 1),
         "tcp-1000-three-senders": Work("tcp", 1000, 3), "rtt": Work("tcp", 100, 0)}
DEFAULT_WORKS = ["udp-1000", "udp-100", "tcp-1000", "tcp-100", "rtt"]

Figures = dict[str, float]


@dataclass
class Side:
    """One side of a comparison: a function that makes a run of so many seconds, and facts for the output."""
    run: Callable[[float], Figures]
    facts: dict[str, Any]
    runs: list[Figures] = field(default_factory=list)

    def summary(self, main_figure: str) -> dict[str, Any]:
        medians = {key: round(median(run[key] for run in self.runs), 1) for key in self.runs[0]}
        return self.facts | medians | {"runs": [run[main_figure] for run in self.runs]}


def covey_side(options: argparse.Namespace, program: str, work: Work) -> Side:
    words = ["multicast", "--senders", work.senders, "--mtu", options.mtu] if work.senders else ["rtt"]
    command = [program, "bench", *words, "--transport", work.transport, "--size", work.size, "--json"]

    def run(seconds: float) -> Figures:
        figures = json.loads(output_of([*command, "--seconds", seconds], "a benchmark failed"))
        return {key: value for key, value in figures.items() if key.endswith(("_per_second", "_us"))}
    return Side(run, link_facts(work, options.mtu))


def link_facts(work: Work, datagram_bytes: int | None) -> dict[str, Any]:
    return {"transport": work.transport, "datagram_bytes": datagram_bytes if work.transport == "udp" else None}


def measure(group: Group, work: Work, seconds: float) -> Figures:
    if work.senders:
        return {"messages_per_second": round(group.flood(seconds, work.senders))}
    return dict(zip(("median_us", "p99_us"), group.ping(seconds)))


def variant_side(options: argparse.Namespace, product: Product, work: Work, variant: str,
                 kept: contextlib.ExitStack) -> Side:
    """A group that must stay warm is started now, and lives as long as `kept`."""
    facts = link_facts(work, product.datagram_bytes) | {"variant": variant}
    if warm := kept.enter_context(product.group(work, variant)) if product.has_jit else None:
        measure(warm, work, options.warm_up)

    def run(seconds: float) -> Figures:
        with contextlib.nullcontext(warm) if warm else product.group(work, variant) as group:
            if not warm:
                # `covey bench multicast` warms up for as long.
                measure(group, work, min(seconds / 4, 1))
            figures = measure(group, work, seconds)
            facts.update(version=group.version, reordered=group.reordered)
            return figures
    return Side(run, facts)


def fastest_side(options: argparse.Namespace, name: str, product: Product, work: Work,
                 kept: contextlib.ExitStack) -> Side:
    """Tries each variant once. At most two groups live at a time, and only the fastest stays in `kept`."""
    variants = product.variants(work)
    if not work.senders:
        return variant_side(options, product, work, variants[0], kept)
    best = None
    tried: Figures = {}
    for variant in variants:
        with contextlib.ExitStack() as trial:
            try:
                side = variant_side(options, product, work, variant, trial)
                tried[variant] = side.run(options.seconds)["messages_per_second"]
            except Failure as failure:
                print(f"compare: {name}, {variant} is left out: {failure}", file=sys.stderr)
                continue
            if tried[variant] == max(tried.values()):
                best = side
                kept.close()
                kept.push(trial.pop_all())
    if not best:
        raise Failure(f"no variant of {name} finished the work")
    if product.has_jit:
        # One warm-up is enough to rank the variants, but on few cores the rate still rises after it.
        best.run(options.warm_up)
    best.facts["tried"] = tried
    return best


def compare(options: argparse.Namespace, products: dict[str, Product], work: Work) -> dict[str, Any]:
    sides = {"covey": covey_side(options, options.covey, work)}
    if options.released:
        sides["released"] = covey_side(options, options.released, work)
    with contextlib.ExitStack() as groups:
        for name, product in products.items():
            if product.variants(work):
                sides[name] = fastest_side(options, name, product, work, groups.enter_context(contextlib.ExitStack()))
        for _ in range(options.runs):
            for side in sides.values():
                side.runs.append(side.run(options.seconds))
    figure = "messages_per_second" if work.senders else "median_us"
    peers = {name: side.summary(figure) for name, side in sides.items()}
    covey = peers.pop("covey")
    for peer in peers.values():
        peer["ratio"] = round(covey[figure] / peer[figure] if work.senders else peer[figure] / covey[figure], 2)
    return asdict(work) | {"covey": covey, "peers": peers}


def named_products(options: argparse.Namespace, folder: Path) -> dict[str, Product]:
    products: dict[str, Product] = {}
    if options.jgroups:
        products["jgroups"] = jgroups.JGroups(options.jgroups, options.variant, folder)
    if options.aeron:
        products["aeron"] = Aeron(options.aeron, folder)
    if options.zeromq:
        products["zeromq"] = ZeroMQ(folder)
    for name, product in products.items():
        if not any(product.variants(WORKS[work]) for work in options.work):
            raise Failure(f"--{name} does none of the chosen works")
    return products


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", default=BUILT_COVEY, metavar="PATH", help="by default, the one in build/bin")
    peers = parser.add_argument_group("peers")
    peers.add_argument("--released", metavar="PATH", help="another covey program")
    peers.add_argument("--jgroups", type=Path, metavar="JAR", help="the jar of JGroups 5.5; needs a JDK")
    peers.add_argument("--aeron", type=Path, metavar="PREFIX",
                       help="where Aeron's C client and driver are installed; on UDP, with one sender")
    peers.add_argument("--zeromq", action="store_true", help="the system's libzmq; on TCP, with one sender")
    parser.add_argument("--work", action="append", choices=WORKS, help="by default, all but that with three senders")
    parser.add_argument("--variant", action="append", choices=jgroups.VARIANTS,
                        help="of JGroups; by default, those with BATCH2 at 100 B and those without at 1000 B")
    parser.add_argument("--mtu", type=between(576, 65535, int), default=1400, help="Covey's datagram size (1400)")
    parser.add_argument("--runs", type=between(1, 99, int), default=3, help="of each side (3)")
    parser.add_argument("--seconds", type=between(0.01, 600), default=1, help="of each run (1)")
    parser.add_argument("--warm-up", type=between(0.01, 600), default=10,
                        help="seconds for JGroups' JIT compiler, before a variant's trial and again if it wins (10)")
    options = parser.parse_args()
    if options.variant and not options.jgroups:
        parser.error("--variant needs --jgroups")
    if options.released == "":
        parser.error("--released needs a path")
    options.work = options.work or DEFAULT_WORKS
    return options


def main() -> None:
    options = parse_options()
    with script("compare") as folder:
        checked_covey(options.covey, "--covey")
        if options.released:
            checked_covey(options.released, "--released")
        products = named_products(options, folder)
        enter_own_network()
        for work in options.work:
            print(json.dumps({"work": work} | compare(options, products, WORKS[work])), flush=True)


if __name__ == "__main__":
    main()
