"""Hosts in network namespaces, on a switch that can drop their packets. Nothing here reaches the real network."""

import itertools
import os
import shutil
import subprocess
import unittest

_PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"


def _tool(name):
    return shutil.which(name, path=_PATH) or name


class _Namespace:
    """Lives as long as a process that waits for this one, so a killed test leaves nothing behind."""

    def __init__(self):
        self._keeper = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo ready; exec cat"], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        answer = self._keeper.stdout.readline().strip()
        if answer != "ready":
            self.close()
            raise unittest.SkipTest(f"this user may not make network namespaces: {answer}")
        self.pid = self._keeper.pid
        self.prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def ip(self, *commands):
        """Runs lines of `ip -batch` inside."""
        self._feed([_tool("ip"), "-batch", "-"], commands)

    def nft(self, *commands):
        self._feed([_tool("nft"), "-f", "-"], commands)

    def sysctl(self, *switches):
        """Turns on settings under net., such as "ipv4.ip_forward"."""
        self._feed(["tee", *(f"/proc/sys/net/{name.replace('.', '/')}" for name in switches)], ["1"])

    def _feed(self, words, lines):
        subprocess.run([*self.prefix, *words], input="\n".join(lines) + "\n", text=True, check=True,
                       stdout=subprocess.DEVNULL)

    def close(self):
        self._keeper.communicate()


class Host(_Namespace):
    """A machine with `lo`, and `eth0` at `address` and `address6`. Pass it as `host=` to run something on it."""

    def __init__(self, switch, number):
        super().__init__()
        self.address, self.address6 = f"198.18.0.{number}", f"fd00:c0::{number}"
        self.port = f"port{number}"
        switch.ip(f"link add {self.port} type veth peer name eth0 netns {self.pid}",
                  f"link set {self.port} master switch up")
        self.ip("link set lo up", "link set eth0 up", f"address add {self.address}/24 dev eth0",
                f"address add {self.address6}/64 dev eth0 nodad", "route add 224.0.0.0/4 dev eth0")


class Network:
    def __init__(self, size):
        for name in ("unshare", "nsenter", "ip", "nft"):
            if not shutil.which(name, path=_PATH):
                raise unittest.SkipTest(f"{name} is not installed")
        self.switch = _Namespace()
        self.switch.ip("link add switch type bridge mcast_snooping 0", "link set switch up")
        self.switch.nft("add table bridge faults",
                        "add chain bridge faults between { type filter hook forward priority 0; }")
        self.hosts = [Host(self.switch, number + 1) for number in range(size)]

    def drop(self, source=None, target=None, percent=100, match=""):
        """Drops IP packets one way, from or to any host if none is named. `match` is nft's: "tcp dport 7800"."""
        words = ["add rule bridge faults between ether type != arp", match]
        if source:
            words.append(f"iifname {source.port}")
        if target:
            words.append(f"oifname {target.port}")
        if percent < 100:
            words.append(f"numgen random mod 100 < {percent}")
        self.switch.nft(" ".join([*words, "drop"]))

    def partition(self, *sides):
        """Cuts each list of hosts off from the other lists."""
        for one, other in itertools.permutations(sides, 2):
            sources, targets = (", ".join(host.port for host in side) for side in (one, other))
            self.drop(match=f"iifname {{ {sources} }} oifname {{ {targets} }}")

    def heal(self):
        self.switch.nft("flush chain bridge faults between")

    def close(self):
        for namespace in (*self.hosts, self.switch):
            namespace.close()
