"""Calls to a node's HTTP API, for the tests that look at more than the answer's body."""

import http.client
import json
import socket
import subprocess
import urllib.parse

from .nodes import NodeTest
from .waiting import PATIENCE

SUBMIT = "/api/v1/instances?process=work"
BATCH = "/api/v1/batches?process=work"


def address(node):
    return "127.0.0.1", urllib.parse.urlsplit(node.url).port


def call(node, method, path, body=None, headers=None):
    """The reply, with its bytes as `body`."""
    connection = http.client.HTTPConnection(*address(node), timeout=PATIENCE)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply
    finally:
        connection.close()


def reply_on(line):
    """Reads a whole reply from a socket."""
    reply = http.client.HTTPResponse(line)
    reply.begin()
    reply.body = reply.read()
    return reply


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class HttpTest(NodeTest):
    """Its nodes have the process `work`."""

    def setUp(self):
        super().setUp()
        self.define("work", "a")

    def refused(self, reply, status, words):
        self.assertEqual(reply.status, status, reply.body)
        self.assertIn(words, json.loads(reply.body)["error"])

    def connect(self, node, first=b""):
        """A socket that has sent these bytes, and is closed when the test ends."""
        line = self.enterContext(socket.create_connection(address(node), PATIENCE))
        line.sendall(first)
        return line

    def make_certificate(self, name):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-subj", "/CN=covey", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key",
                        "-out", f"{name}.pem"], cwd=self.folder, check=True, capture_output=True)
