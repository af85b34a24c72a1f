"""A real Kubernetes API server and a real S3 server, from the conda-forge environment at $COVEY_CLOUD_SERVERS."""

import json
import os
import secrets
import socket
import subprocess
from pathlib import Path

from .cloud import make_certificate
from .ports import free_port


def program(name):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through tools/test-long"
    return Path(os.environ["COVEY_CLOUD_SERVERS"], "bin", name)


def output(*words, input=None, check=True):
    done = subprocess.run(list(map(str, words)), input=input, capture_output=True, text=True, check=False, timeout=120)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout


class ApiServer:
    """kube-apiserver with RBAC, on etcd. With no controllers and no kubelet, nothing makes or runs pods."""

    def __init__(self, test):
        self._test = test
        self.port, self._etcd_port = free_port(), free_port(2)
        self.certificate, self._key = make_certificate(test.folder, "api")
        self._accounts = make_certificate(test.folder, "accounts")
        self._admin = secrets.token_hex(16)
        test.write("tokens.csv", f"{self._admin},admin,1,system:masters\n")
        self.start()

    def start(self):
        clients, peers = (f"http://127.0.0.1:{self._etcd_port + offset}" for offset in (0, 1))
        self._etcd = self._test.start(
            "--data-dir=etcd", f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}", program=program("etcd"))
        self._server = self._test.start(
            f"--etcd-servers={clients}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={self._key}",
            "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._accounts[0]}",
            f"--service-account-signing-key-file={self._accounts[1]}",
            program=program("kube-apiserver"))
        self._server.wait_for_log("Serving securely")
        self._server.wait_until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", "readiness")

    def kill(self):
        self._server.kill()
        self._etcd.kill()

    def kubectl(self, *words, **options):
        return output(program("kubectl"), "--kubeconfig=/dev/null", f"--cache-dir={self._test.folder}/kubectl",
                      f"--server=https://127.0.0.1:{self.port}", f"--certificate-authority={self.certificate}",
                      f"--token={self._admin}", "--namespace=shop", *words, **options)

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "--output=json"))


class S3Server:
    """SeaweedFS with TLS and the bucket peers. Its users are admin, member and reader, each with `secret`."""

    def __init__(self, test):
        self._test = test
        self._ports = free_port(8)
        self.url = f"https://127.0.0.1:{self._ports}"
        self.certificate, self._key = make_certificate(test.folder, "s3")
        self.secret = secrets.token_urlsafe(24) + "/+"
        rights = {"admin": ["Admin"], "member": ["List:peers", "Write:peers"], "reader": ["List:peers"]}
        test.write("s3.json", json.dumps({"identities": [
            {"name": user, "credentials": [{"accessKey": user, "secretKey": self.secret}], "actions": actions}
            for user, actions in rights.items()]}))
        (test.folder / "weed").mkdir()
        self.start()
        self.request("PUT", "/peers")

    def start(self):
        ports = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        self._server = self._test.start(
            "server", "-dir=weed", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3",
            "-s3.port.iceberg=0", "-s3.config=s3.json", f"-s3.cert.file={self.certificate}",
            f"-s3.key.file={self._key}", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
            *(f"{flag}={self._ports + offset}" for offset, flag in enumerate(ports)), program=program("weed"))
        self._server.wait_until(lambda: "<Buckets" in self.request("GET", "/", check=False), "readiness")

    def kill(self):
        self._server.kill()

    def request(self, method, target, **options):
        return output("curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert", self.certificate,
                      "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"admin:{self.secret}", "--request", method,
                      self.url + target, **options)
