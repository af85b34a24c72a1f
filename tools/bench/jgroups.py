"""JGroups on loopback, tuned for throughput."""

import uuid
from pathlib import Path

from drivers import Group, Work
from processes import MULTICAST_ADDRESS, Failure, free_ports, output_of

JVM_OPTIONS = ["-Xms1g", "-Xmn600m", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"]
DATAGRAM_BYTES = 64000
VARIANTS = ["NAKACK2", "NAKACK4", "NAKACK2+BATCH2", "NAKACK4+BATCH2"]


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
        layers = [f'UDP {common} mcast_addr="{MULTICAST_ADDRESS}" mcast_port="{ports[0]}" ip_ttl="0"', "PING"]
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


class JGroups:
    datagram_bytes: int | None = DATAGRAM_BYTES
    has_jit = True

    def __init__(self, jar: Path, variants: list[str] | None, folder: Path) -> None:
        if not jar.is_file():
            raise Failure(f"--jgroups: {jar} is no file")
        output_of(["javac", "-cp", jar, "-d", folder, Path(__file__).with_name("JGroupsMember.java")],
                  f"--jgroups needs a JDK and the jar of JGroups 5.5, and the driver did not compile against {jar}")
        self._command = ["java", *JVM_OPTIONS, "-cp", f"{jar}:{folder}", "JGroupsMember"]
        self._variants = variants
        self._folder = folder

    def variants(self, work: Work) -> list[str]:
        if not work.senders:
            return ["NAKACK2"]
        # BATCH2 gains on small messages only, and each trial costs a warm-up.
        return self._variants or [name for name in VARIANTS if ("BATCH2" in name) == (work.size < 1000)]

    def group(self, work: Work, variant: str) -> Group:
        cluster, ports = uuid.uuid4().hex, free_ports(work.members)
        stacks = [self._folder / f"{cluster}-{index}.xml" for index in range(work.members)]
        for index, stack in enumerate(stacks):
            stack.write_text(stack_xml(work.transport, variant, ports, index))
        # A variant that reorders messages still competes, and the output says that it did.
        return Group([[*self._command, stack, cluster, work.members, work.size] for stack in stacks], may_reorder=True)
