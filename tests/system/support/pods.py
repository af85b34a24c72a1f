"""Does a kubelet's part for the example manifests, without containers."""

import base64
import json
import os
import shutil
import socket
import ssl
import subprocess
import urllib.request

from .member import Member
from .processes import COVEY

_UNVERIFIED = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                          urllib.request.HTTPSHandler(context=ssl._create_unverified_context()))


class Pod:
    """A pod of a workload's template, at a loopback address. Its process has a private /run, with its volumes."""

    def __init__(self, test, api, workload, name, address):
        self._test, self._api, self.name, self.address = test, api, name, address
        self._root = test.folder / "pods" / name
        template = api.get(*workload)["spec"]["template"]
        self._spec, self._container = template["spec"], template["spec"]["containers"][0]
        api.kubectl("create", "--filename=-", input=json.dumps(
            {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": name}, "spec": self._spec}))
        api.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "--patch", json.dumps(
            {"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}}))
        self._mount_volumes()
        self.renew_token()

    def _put(self, folder, files):
        """Fills a folder as the pod's fsGroup would get it."""
        folder = self._root / folder.removeprefix("/run/")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.chown(folder, self._spec["securityContext"]["runAsUser"])
        for name, content in files.items():
            (folder / name).write_bytes(content)
            shutil.chown(folder / name, group=self._spec["securityContext"]["fsGroup"])
            (folder / name).chmod(0o440)

    def _mount_volumes(self):
        volumes = {volume["name"]: volume for volume in self._spec["volumes"]}
        for mount in self._container["volumeMounts"]:
            volume, files = volumes[mount["name"]], {}
            if "secret" in volume:
                data = self._api.get("secret", volume["secret"]["secretName"])["data"]
                files = {name: base64.b64decode(text) for name, text in data.items()}
            if "configMap" in volume:
                data = self._api.get("configmap", volume["configMap"]["name"])["data"]
                files = {name: text.encode() for name, text in data.items()}
            if mount["mountPath"].startswith("/run/"):
                self._put(mount["mountPath"], files)
        self._put("/run/bin", {})
        shutil.copy(COVEY, self._root / "bin/covey")

    def renew_token(self):
        token = self._api.kubectl("create", "token", self._spec["serviceAccountName"], "--bound-object-kind=Pod",
                                  f"--bound-object-name={self.name}")
        self._put("/run/secrets/kubernetes.io/serviceaccount",
                  {"token": token.encode(), "namespace": b"shop", "ca.crt": self._api.certificate.read_bytes()})

    def start(self, *more_arguments, **more_variables):
        fields = {"metadata.name": self.name, "metadata.namespace": "shop", "status.podIP": self.address}
        env = {entry["name"]: entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
               for entry in self._container["env"]}
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self._api.port),
                "PATH": "/run/bin:" + os.environ["PATH"], "HOME": "/run", **more_variables}
        user = self._spec["securityContext"]
        self.process = self._test.start(
            "--mount", "sh", "-c", 'mount --no-mtab --bind "$0" /run && cd /run && exec "$@"', self._root, "setpriv",
            f"--reuid={user['runAsUser']}", f"--regid={user['fsGroup']}", "--clear-groups", "--no-new-privs",
            *self._container["args"], *more_arguments, program="unshare", name=self.name, env=env, kind=Member)
        return self.process

    def probe(self, kind):
        """Whether the startup, readiness or liveness probe passes."""
        probe = self._container[f"{kind}Probe"]
        ports = {port["name"]: port["containerPort"] for port in self._container["ports"]}
        if "exec" in probe:
            enter = ["nsenter", f"--mount=/proc/{self.process.pid}/ns/mnt"]
            return subprocess.run([*enter, *probe["exec"]["command"]], check=False).returncode == 0
        try:
            if get := probe.get("httpGet"):
                _UNVERIFIED.open(f"{get['scheme']}://{self.address}:{ports[get['port']]}{get['path']}", None, 5).close()
            else:
                socket.create_connection((self.address, ports[probe["tcpSocket"]["port"]]), 5).close()
        except OSError:
            return False
        return True
