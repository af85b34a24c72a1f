"""Small stand-ins, on 127.0.0.1, for Kubernetes' pods API and for S3."""

import hashlib
import hmac
import json
import os
import re
import ssl
import subprocess
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from .handler import Handler


def forget_cloud_variables():
    """So that no test is led to the cluster, bucket or keys of whoever runs it."""
    for name in list(os.environ):
        if re.match("AWS_|JGROUPS_AWS_|KUBE|OPENSHIFT_|SA_TOKEN_FILE", name):
            del os.environ[name]


def make_certificate(folder, name, subject="/CN=covey", names="IP:127.0.0.1"):
    """A certificate that signs itself. Returns its file and its key's."""
    pair = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", subject, "-addext", f"subjectAltName={names}", "-out", pair[0], "-keyout", pair[1]],
                   check=True, capture_output=True)
    return pair


def server_tls(certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def pod(address="127.0.0.1", phase="Running", ready=True):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return {"status": status | ({"podIP": address, "podIPs": [{"ip": address}]} if address else {})}


class MockPods(Handler):
    """Gives `pods` of the namespace shop, one on each page, to callers with `token`."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.token, self.labels, self.pods = "first-token", None, [pod()]
        self.answer = self.list

    def list(self, request):
        address = urlsplit(request.path)
        query = dict(parse_qsl(address.query))
        if request.headers["Authorization"] != (self.token and f"Bearer {self.token}"):
            return 401, json.dumps({"message": f"Unauthorized: {request.headers['Authorization']}"}).encode()
        if address.path != "/api/v1/namespaces/shop/pods":
            return 403, json.dumps({"message": "pods is forbidden"}).encode()
        pods = self.pods if query.get("labelSelector") == self.labels else []
        start = int(query.get("continue", "+/=0").removeprefix("+/="))
        more = {"continue": f"+/={start + 1}"} if start + 1 < len(pods) else {}
        return 200, json.dumps({"kind": "PodList", "metadata": more, "items": pods[start:start + 1]}).encode()


class MockBucket(Handler):
    """The bucket peers, with one key on each page. It checks signatures as Amazon's specification says."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.secret, self.region, self.session_token = "right/secret+key", "us-east-1", None
        self.keys, self.writable = set(), True
        self.answer = self.serve

    @staticmethod
    def error(status, code, message=""):
        return status, f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>".encode()

    def signed(self, request):
        address, headers = urlsplit(request.path), request.headers
        names, signature = re.search(r"SignedHeaders=(.*), *Signature=(\w+)", headers["Authorization"]).groups()
        names = sorted(names.split(";"))
        needed = {"host", "x-amz-content-sha256"} | {name.lower() for name in headers if "x-amz-" in name.lower()}
        query = sorted((quote(name, ""), quote(value, "")) for name, value in parse_qsl(address.query, True))
        canonical = "\n".join([request.method, quote(unquote(address.path)), "&".join(map("=".join, query)),
                               *(f"{name}:{headers[name]}" for name in names), "", ";".join(names),
                               hashlib.sha256(request.body).hexdigest()])
        scope = [headers["x-amz-date"][:8], self.region, "s3", "aws4_request"]
        text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope),
                          hashlib.sha256(canonical.encode()).hexdigest()])
        key = f"AWS4{self.secret}".encode()
        for part in (*scope, text):
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex() == signature and needed <= set(names)

    def serve(self, request):
        if not self.signed(request) or request.headers["x-amz-security-token"] != self.session_token:
            return self.error(403, "SignatureDoesNotMatch", f"with {request.headers['x-amz-security-token']}")
        address = urlsplit(request.path)
        in_host = "/peers" if request.headers["Host"].startswith("peers.") else ""
        _, bucket, key = unquote(in_host + address.path).split("/", 2)
        if bucket != "peers":
            return self.error(404, "NoSuchBucket")
        if request.method == "GET":
            return self.list(dict(parse_qsl(address.query)))
        if not self.writable:
            return self.error(403, "AccessDenied")
        self.keys = self.keys | {key} if request.method == "PUT" else self.keys - {key}
        return 200, b""

    def list(self, query):
        after = query.get("continuation-token", "").removeprefix("+/=")
        keys = [escape(key) for key in sorted(self.keys) if key.startswith(query["prefix"]) and key > after]
        body = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys[:1])
        if len(keys) > 1:
            body += f"<IsTruncated>true</IsTruncated><NextContinuationToken>+/={keys[0]}</NextContinuationToken>"
        return 200, f"<ListBucketResult>{body}</ListBucketResult>".encode()
