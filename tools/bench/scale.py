#!/usr/bin/env python3
"""Starts a large group of processes on loopback, and prints one JSON line for each system: Covey on UDP multicast,
Covey on TCP, and serf where it is installed.

It times agreement from the first start, measures the idle group, and then times the removal of a killed member and of
a frozen one. Traffic is counted only where the script may make a network namespace, as root may. If a step fails, the
line has an "error" in place of the remaining figures, and the exit status is 1.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from processes import (BUILT_COVEY, MULTICAST_ADDRESS, Failure, Processes, between, checked_covey, cpu_seconds,
                       enter_own_network, free_ports, output_of, script)
from watched import CoveyMember, Member, SerfAgent

SYSTEMS = ["covey-udp", "covey-tcp", "serf"]
INITIAL_HOSTS = 3
POLL_SECONDS = 0.05


def covey_stack(system: str, ports: list[int], index: int) -> str:
    """The layers that are not written are added with their defaults, which makes this the preset on loopback."""
    if system == "covey-udp":
        return f"UDP(bind_addr=127.0.0.1;mcast_addr={MULTICAST_ADDRESS};mcast_port={ports[0]};ip_ttl=0):PING:FD_SOCK"
    hosts = ",".join(f"127.0.0.1[{port}]" for port in ports[:INITIAL_HOSTS])
    return (f"TCP(bind_addr=127.0.0.1;bind_port={ports[index]};port_range=0)"
            f":TCPPING(initial_hosts={hosts};port_range=0):FD_SOCK")


def new_member(options: argparse.Namespace, system: str, processes: Processes, ports: list[int], index: int,
               folder: Path) -> Member:
    name = f"member{index + 1}"
    if system != "serf":
        return CoveyMember(processes, name, [options.covey, "member", "--json", "--cluster", folder.name,
                                             "--name", name, "--stack", covey_stack(system, ports, index)], folder)
    # An agent that starts before all the initial hosts would otherwise wait 30 s to ask again.
    return SerfAgent(processes, name, [options.serf, "agent", f"-node={name}", f"-bind=127.0.0.1:{ports[index]}",
                                       "-rpc-addr=127.0.0.1:0", "-profile=lan", "-retry-interval=1s",
                                       *(f"-retry-join=127.0.0.1:{port}" for port in ports[:INITIAL_HOSTS])], folder)


def begin_all(members: list[Member], stagger: float) -> float:
    """Returns the time of day of the first start."""
    start = time.time()
    for index, member in enumerate(members):
        if (early := start + index * stagger - time.time()) > 0:
            time.sleep(early)
        member.begin()
    return start


def seconds_to_agree(members: list[Member], since: float, timeout: float, event: str) -> float:
    """Waits until each member's view is exactly these members. The time is that of the last one's output."""
    names = {member.name for member in members}
    behind = members[0]
    while True:
        # Only one member that is behind is read until it has caught up, which keeps the watching cheap.
        if behind.view() == names:
            if not (found := next((member for member in members if member.view() != names), None)):
                return round(max(0, max(member.changed_at for member in members) - since), 3)
            behind = found
        for member in members:
            member.check_running()
        if time.time() > since + timeout:
            agreeing = sum(member.view() == names for member in members)
            raise Failure(f"{timeout:g} s after {event}, {agreeing} of {len(members)} members had the right view")
        time.sleep(POLL_SECONDS)


def traffic() -> dict[str, int]:
    """This network namespace's counters. A multicast is sent once, and received once by each socket that reads it."""
    loopback = Path("/proc/self/net/dev").read_text().partition("lo:")[2].split()
    rows = [line.split() for line in Path("/proc/self/net/snmp").read_text().splitlines()]
    counters = {keys[0] + key: value for keys, values in zip(rows[::2], rows[1::2]) for key, value in zip(keys, values)}
    return {"bytes_sent": int(loopback[8]), "packets_sent": int(loopback[9]),
            "packets_received": int(counters["Udp:InDatagrams"]) + int(counters["Tcp:InSegs"])}


def measure_idle(members: list[Member], seconds: float, count_traffic: bool) -> dict[str, Any]:
    def totals() -> tuple[float, float, dict[str, int]]:
        for member in members:
            member.check_running()
        return time.monotonic(), sum(cpu_seconds(member.process) for member in members), traffic()
    start, cpu_before, before = totals()
    time.sleep(seconds)
    end, cpu_after, after = totals()
    rates = {key: round((after[key] - before[key]) / (end - start) / len(members), 1) for key in after}
    return {"idle_cores": round((cpu_after - cpu_before) / (end - start), 4),
            "idle_per_member_per_second": rates if count_traffic else None}


def measure_memory(members: list[Member]) -> dict[str, float]:
    """The proportional size divides shared pages, such as the program's, among the processes that map them."""
    texts = [Path(f"/proc/{member.process.pid}/smaps_rollup").read_text() for member in members]
    return {f"{name}_mb_per_member":
            round(sum(map(int, re.findall(rf"^{key}: +(\d+)", "".join(texts), re.M))) * 1024 / 1e6 / len(members), 1)
            for name, key in (("resident", "Rss"), ("proportional", "Pss"))}


def measure(options: argparse.Namespace, system: str, folder: Path) -> Iterator[dict[str, Any]]:
    """Yields the figures of each step, so that a failure does not lose the earlier ones."""
    own_network = enter_own_network()
    ports = free_ports(options.members)
    with Processes() as processes:
        members = [new_member(options, system, processes, ports, index, folder) for index in range(options.members)]
        start = begin_all(members, options.stagger)
        patience = options.timeout + options.stagger * len(members)
        yield {"agree_seconds": seconds_to_agree(members, start, patience, "the first start")}
        time.sleep(options.settle)
        for member in members:
            member.view()
        settled = [member.changed_at for member in members]
        yield measure_idle(members, options.idle, own_network) | measure_memory(members)
        whole = all(len(member.view()) == len(members) for member in members)
        yield {"idle_undisturbed": whole and settled == [member.changed_at for member in members]}
        for event, number in (("kill", signal.SIGKILL), ("freeze", signal.SIGSTOP)):
            start = time.time()
            members.pop().process.send_signal(number)
            yield {f"{event}_seconds": seconds_to_agree(members, start, options.timeout, f"the {event}")}


def raise_priority() -> None:
    """Lets the script, where it is allowed to, keep its deadlines while the members overload the machine."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, 0, -20)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", default=BUILT_COVEY, metavar="PATH", help="by default, the one in build/bin")
    parser.add_argument("--serf", metavar="PATH", help="by default, the one on the PATH, if any")
    parser.add_argument("--system", action="append", choices=SYSTEMS, help="by default, all that are installed")
    parser.add_argument("--members", type=between(3, 4096, int), default=256, help="how many (256)")
    parser.add_argument("--stagger", type=between(0, 60), default=0, help="seconds from one start to the next (0)")
    parser.add_argument("--settle", type=between(0, 3600), default=10, help="seconds before the group is idle (10)")
    parser.add_argument("--idle", type=between(0.01, 3600), default=10, help="seconds to measure it for (10)")
    parser.add_argument("--timeout", type=between(0.01, 3600), default=120, help="seconds for each agreement (120)")
    options = parser.parse_args()
    if options.serf is not None and options.system and "serf" not in options.system:
        parser.error("--serf is given, but --system leaves serf out")
    if not options.system:
        options.system = SYSTEMS if options.serf is not None or shutil.which("serf") else SYSTEMS[:-1]
    if options.serf is None:
        options.serf = "serf"
    return options


def main() -> None:
    options = parse_options()
    raise_priority()
    failed = False
    with script("scale") as scratch:
        if set(options.system) != {"serf"}:
            checked_covey(options.covey, "--covey")
        if "serf" in options.system and "Agent Protocol" not in output_of([options.serf, "version"], "--serf"):
            raise Failure(f"--serf: {options.serf} is not serf")
        for system in options.system:
            result = {"system": system, "members": options.members, "stagger_seconds": options.stagger}
            try:
                with tempfile.TemporaryDirectory(prefix="scale-", dir=scratch) as folder:
                    for figures in measure(options, system, Path(folder)):
                        result |= figures
            except Failure as failure:
                print(f"scale: {system}: {failure}", file=sys.stderr)
                result["error"], failed = str(failure), True
            print(json.dumps(result), flush=True)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
