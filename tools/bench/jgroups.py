"""A group of JGroups processes on loopback, tuned for throughput."""

import contextlib
import select
import socket
import subprocess
import uuid
from pathlib import Path

JVM_OPTIONS = ["-Xms1g", "-Xmn600m", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"]
DATAGRAM_BYTES = 64000
PATIENCE = 30
VARIANTS = ["NAKACK2", "NAKACK4", "NAKACK2+BATCH2", "NAKACK4+BATCH2"]


class Failure(Exception):
    """JGroups did not finish the work correctly."""


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
    return ports


def stack_xml(transport: str, variant: str, ports: list[int], index: int) -> str:
    """The layers and sizes of JGroups' stock stacks, with a deep bundler queue and without statistics."""
    common = (f'bind_addr="127.0.0.1" stats="false" diag.enabled="false" bundler_type="pd" bundler.capacity="200000" '
              f'bundler.max_size="{DATAGRAM_BYTES}" bundler.use_single_sender_thread="true" '
              f'bundler.use_ringbuffer="true" message_processing_policy="max" thread_pool.max_threads="200"')
    if transport == "tcp":
        hosts = ",".join(f"127.0.0.1[{port}]" for port in ports)
        layers = [f'TCP {common} bind_port="{ports[index]}" port_range="0" tcp_nodelay="true" recv_buf_size="0" '
                  f'send_buf_size="0" buffered_input_stream_size="65536" buffered_output_stream_size="65536"',
                  f'TCPPING initial_hosts="{hosts}" port_range="0"']
        repair, window, credits = 'use_mcast_xmit="false"', 8192, "2M"
    else:
        layers = [f'UDP {common} mcast_addr="239.255.76.68" mcast_port="{ports[0]}" ip_ttl="0"', "PING"]
        repair, window, credits = 'xmit_interval="500"', 6000, "4M"
    layers += ["MERGE3", "FD_ALL3", "VERIFY_SUSPECT2"]
    membership = ['pbcast.GMS print_local_addr="false" join_timeout="500"']
    batching = ["BATCH2"] if "BATCH2" in variant else []
    if "NAKACK4" in variant:
        layers += [f'NAKACK4 {repair} capacity="{window}"', "UNICAST4", *membership, *batching]
    else:
        layers += [f"pbcast.NAKACK2 {repair}", "UNICAST3", 'pbcast.STABLE max_bytes="4M"', *membership, *batching,
                   *(f'{name} max_credits="{credits}" min_threshold="0.4"' for name in ("MFC", "UFC"))]
    layers.append('FRAG2 frag_size="60K"')
    return "<config>\n" + "".join(f"  <{layer}/>\n" for layer in layers) + "</config>\n"


class Driver:
    """Compiles JGroupsMember.java against the jar, into a scratch folder."""

    def __init__(self, jar: Path, folder: Path) -> None:
        source = Path(__file__).with_name("JGroupsMember.java")
        subprocess.run(["javac", "-cp", jar, "-d", folder, source], check=True)
        self.folder = folder
        self.command = ["java", *JVM_OPTIONS, "-cp", f"{jar}:{folder}", "JGroupsMember"]


class Group:
    def __init__(self, driver: Driver, transport: str, variant: str, members: int, size: int) -> None:
        self.variant = variant
        self.reordered = False
        self._members: list[subprocess.Popen[bytes]] = []
        cluster, ports = uuid.uuid4().hex, free_ports(members)
        try:
            for index in range(members):
                stack = driver.folder / f"{cluster}-{index}.xml"
                stack.write_text(stack_xml(transport, variant, ports, index))
                self._members.append(subprocess.Popen([*driver.command, str(stack), cluster, str(members), str(size)],
                                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
                self._read(self._members[-1])
            for member in self._members:
                self._read(member)
        except BaseException:
            self.close()
            raise

    def flood(self, seconds: float, senders: int) -> float:
        """Messages a second at the slowest member."""
        sent, delivered, wrong, taken = zip(*self._ask(self._members, "flood", seconds, senders))
        # A variant that reorders still competes. A round's last message may then overtake others.
        self.reordered |= any(wrong)
        if min(delivered) < sum(sent) * (0.99 if self.reordered else 1):
            raise Failure(f"sent {sum(sent):.0f}, delivered {delivered}")
        return sum(sent) / max(taken)

    def ping(self, seconds: float) -> list[float]:
        """The median and the 99th percentile of round trips, in microseconds."""
        return self._ask(self._members[:1], "ping", seconds)[0]

    def close(self) -> None:
        for member in self._members:
            member.kill()
        for member in self._members:
            member.communicate()
        self._members = []

    def _ask(self, members: list[subprocess.Popen[bytes]], verb: str, seconds: float,
             senders: int = 0) -> list[list[float]]:
        for member in members:
            assert member.stdin
            member.stdin.write(f"{verb} {seconds} {senders}\n".encode())
        return [[float(word) for word in self._read(member, seconds).split()] for member in members]

    @staticmethod
    def _read(member: subprocess.Popen[bytes], seconds: float = 0) -> bytes:
        assert member.stdout
        if select.select([member.stdout], [], [], seconds + PATIENCE)[0] and (line := member.stdout.readline()):
            return line
        raise Failure("a member ended or stopped answering")
