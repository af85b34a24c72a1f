"""A program that embeds a node serves the HTTP API with covey::http, under the rules of `covey node`."""

import urllib.error
from pathlib import Path

from support import COVEY, SystemTest, free_port
from support.nodes import Node

TOKEN = "0123456789abcdef-token"


class EmbeddedApi(SystemTest):
    def example(self, *settings):
        port = free_port(2)
        node = self.start(f"node.basePort={port}", *settings, kind=Node,
                          program=Path(COVEY).with_name("example_embedded_api"))
        node.url = f"http://127.0.0.1:{port}"
        return node

    def test_it_serves_the_api_and_the_dashboard_until_it_is_drained(self):
        node = self.example()
        node.wait_until(node.ready, "readiness")
        self.assertIn(b"<html", node.request("/"))
        number = node.submit("shout", "hello")
        node.wait_for_state("completed", number)
        self.assertEqual(node.result(number), "HELLO")
        # An exception from the node's library must keep its type in the HTTP library.
        with self.assertRaises(urllib.error.HTTPError) as refusal:
            node.submit("whisper")
        with refusal.exception:
            self.assertEqual(refusal.exception.code, 400)
        self.covey("drain", "--node", node.url)
        self.assertEqual(node.wait(), 0)

    def test_it_asks_for_the_nodes_token(self):
        token = self.write("token", TOKEN)
        node = self.example(f"admin.tokenFile={token}")
        node.wait_until(node.ready, "readiness")
        self.assertIn("needs a token", self.covey("status", "--node", node.url, status=2).stderr)
        self.covey("status", "--node", node.url, "--token-file", token)

    def test_it_refuses_unsafe_or_broken_admin_settings(self):
        for settings, words in ((["admin.host=0.0.0.0"], "admin.tokenFile"),
                                (["admin.host=0.0.0.0", f"admin.token={TOKEN}"], "in clear"),
                                (["admin.tls.certificateFile=none", "admin.tls.keyFile=none"], "cannot read")):
            with self.subTest(settings):
                node = self.example(*settings)
                self.assertEqual(node.wait(), 1)
                self.assertIn(words, node.log())
