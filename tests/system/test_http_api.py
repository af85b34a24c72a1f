"""The HTTP API: who may call it, its limits, and what it tells a monitor."""

import concurrent.futures
import contextlib
import gzip
import http.client
import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

from support import PATIENCE, free_port, wait_until
from support.http import BATCH, SUBMIT, HttpTest, address, call

TOKEN = "0123456789abcdef-token"


class ApiTest(HttpTest):
    def test_foreign_pages_and_names_are_refused(self):
        node = self.lone_node("one", {"admin.allowedHosts": "Covey.Example.org, other.example.org"})
        port = address(node)[1]
        for origin in ("http://foreign.example", "null", f"http://127.0.0.1:{port + 1}", f"{node.url}.example"):
            with self.subTest(origin):
                self.refused(call(node, "POST", SUBMIT, b"x", {"Origin": origin}), 403, "another origin")
        self.refused(call(node, "GET", "/api/v1/status", None, {"Sec-Fetch-Site": "cross-site"}), 403, "origin")
        for name in ("foreign.example", "127.0.0.1.example", "localhost.example"):
            rebound = {"Host": f"{name}:{port}", "Origin": f"http://{name}:{port}"}
            self.refused(call(node, "POST", SUBMIT, b"x", rebound), 403, "admin.allowedHosts")
        self.refused(call(node, "GET", "/api/v1/drain"), 405, "POST")
        self.assertEqual(node.instances(), [])

        for host in (f"localhost:{port}", f"[::1]:{port}", "covey.example.org"):
            self.assertEqual(call(node, "POST", SUBMIT, b"x", {"Host": host, "Origin": f"http://{host}"}).status, 201)
        linked = call(node, "GET", "/?from=wiki", None, {"Sec-Fetch-Site": "cross-site"})
        self.assertEqual(linked.status, 200)
        self.assertIn("frame-ancestors 'none'", linked.headers["Content-Security-Policy"])

    def test_a_refused_body_is_not_taken_for_a_request(self):
        node = self.lone_node("one")
        inner = f"POST {SUBMIT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n"
        with socket.create_connection(address(node), PATIENCE) as line:
            line.sendall(f"PUT / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(inner)}\r\n\r\n".encode())
            self.assertIn(b" 405 ", line.recv(20))
            try:
                line.sendall(inner.encode())
                while line.recv(4096):
                    pass
            except ConnectionError:
                pass
        self.assertEqual(node.instances(), [])

    def test_a_token_guards_all_but_the_probes_and_the_page(self):
        saved_on_windows = self.write("token", b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
        node = self.lone_node("one", {"admin.tokenFile": saved_on_windows})
        for path in ("/", "/main.js", "/healthz", "/readyz"):
            self.assertEqual(call(node, "GET", path).status, 200)
        for method, path in (("GET", "/metrics"), ("GET", "/api/v1/status"), ("POST", "/api/v1/drain")):
            self.refused(call(node, method, path), 401, "needs a token")
            for wrong in (TOKEN[:-1], TOKEN + "x", TOKEN.upper()):
                self.refused(call(node, method, path, None, {"Authorization": f"Bearer {wrong}"}), 401, "wrong")
        self.assertIn("--token-file", self.covey("status", "--node", node.url, status=2).stderr)
        self.covey("status", "--node", node.url, "--token-file", saved_on_windows)
        blank = self.covey("status", "--node", node.url, "--token-file", self.write("blank", "\n"), status=2)
        self.assertIn("blank holds no token", blank.stderr)

        inline = self.lone_node("two", {"admin.token": TOKEN})
        shown = self.covey("config", "show", env={"COVEY_URL": inline.url, "COVEY_TOKEN": TOKEN}).stdout
        self.assertIn("admin.token=****", shown)
        self.assertNotIn(TOKEN, shown + inline.log() + node.log())

    def test_bad_admin_settings_are_named(self):
        for setting, words in (("admin.host=0.0.0.0", "admin.tokenFile"), ("admin.host=::", "admin.tokenFile"),
                               ("admin.token=short", "16"), ("admin.tls.keyFile=key.pem", "certificateFile")):
            with self.subTest(setting):
                self.assertIn(words, self.covey("config", "check", "-D", setting, status=2).stderr)
        exposed = ("config", "check", "-D", "admin.host=0.0.0.0", "-D", f"admin.token={TOKEN}")
        self.assertIn("would cross the network in clear", self.covey(*exposed, status=2).stderr)
        self.covey(*exposed, "-D", "admin.behindTlsProxy=true")
        for path in (self.write("empty", "\n"), "missing"):
            node = self.launch("one", {"admin.tokenFile": path})
            self.assertEqual(node.wait(), 2)
            self.assertIn("admin.tokenFile", node.log())

    def test_a_known_key_with_other_content_is_a_conflict_that_stores_nothing(self):
        node = self.lone_node("one")
        first = node.submit("work", "1", key="k")
        batch = json.dumps({"documents": [{"text": "new"}, {"text": "2", "key": "k"}]})
        reply = call(node, "POST", BATCH, batch)
        self.refused(reply, 409, "the key 'k'")
        self.assertEqual(json.loads(reply.body)["conflicts"], [{"index": 1, "key": "k", "id": first}])
        self.refused(call(node, "POST", SUBMIT + "&key=k&if_changed=yes", "2"), 400, "if_changed")
        self.assertEqual(len(node.instances()), 1)
        self.assertEqual([call(node, "POST", SUBMIT + "&key=k&if_changed=run", "2").status for _ in "12"], [201, 200])

    def test_two_nodes_cannot_share_a_port(self):
        port = free_port(2)
        self.lone_node("one", {"node.basePort": port})
        second = self.launch("two", {"node.basePort": port})
        self.assertEqual(second.wait(), 1)
        self.assertRegex(second.log(), "already in use.*node.basePort")

    def test_tls(self):
        self.make_certificate("own")
        self.make_certificate("other")
        self.settings["admin.tls.certificateFile"] = "own.pem"
        mismatched = self.launch("one", {"admin.tls.keyFile": "other.key"})
        self.assertEqual(mismatched.wait(), 2)
        self.assertIn("admin.tls.keyFile", mismatched.log())

        node = self.launch("one", {"admin.tls.keyFile": "own.key"})
        secure = node.url.replace("http", "https")
        node.wait_for_log(secure)
        self.covey("submit", "--wait", "--node", secure, "--ca-file", "own.pem", "work", "-", input="in")
        self.assertIn("not trusted", self.covey("status", "--node", secure, "--ca-file", "other.pem", status=1).stderr)
        self.assertIn("https://", self.covey("status", "--node", node.url, status=1).stderr)

    def test_bodies_are_limited_however_they_come(self):
        node = self.lone_node("one", {"admin.maxDocumentSize": 1000})
        self.assertEqual(call(node, "POST", SUBMIT, bytes(1000)).status, 201)
        self.refused(call(node, "POST", SUBMIT, bytes(1001)), 413, "1000 bytes")
        self.refused(call(node, "POST", SUBMIT, bytes(3_000_000)), 413, "1000 bytes")
        self.refused(call(node, "POST", SUBMIT, None, {"Content-Length": str(1 << 40)}), 413, "1000 bytes")
        self.refused(call(node, "POST", SUBMIT, gzip.compress(bytes(10**5)), {"Content-Encoding": "gzip"}), 413, "1000")
        chunks = b"3e8\r\n" + bytes(1000) + b"\r\n1\r\nx\r\n0\r\n\r\n"
        self.refused(call(node, "POST", SUBMIT, chunks, {"Transfer-Encoding": "chunked"}), 413, "1000 bytes")
        self.refused(call(node, "POST", BATCH, json.dumps({"documents": [{"text": "x" * 1001}]})), 413, "1000 bytes")
        self.refused(call(node, "POST", SUBMIT, None, {"Content-Type": "multipart/form-data; boundary=x"}), 415, "form")
        with socket.create_connection(address(node), PATIENCE) as line:
            line.sendall(f"POST {SUBMIT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\nhalf".encode())
            line.shutdown(socket.SHUT_WR)
            line.recv(100)
        self.assertEqual(len(node.instances()), 1)

    def test_wrong_requests_name_their_fault_and_change_nothing(self):
        node = self.lone_node("one")
        for method, path, body, status, words in (
            ("GET", "/api/v1/nothing", None, 404, "nothing"),
            ("POST", "/" + "x" * 8000, None, 404, "nothing"),
            ("GET", "/api/v1/instances/77", None, 404, "no instance 77"),
            ("GET", "/api/v1/instances/%ff", None, 400, "whole number"),
            ("GET", "/api/v1/instances?limit=0", None, 400, "limit"),
            ("GET", "/api/v1/instances?state=done", None, 400, "completed"),
            ("GET", "/api/v1/instances?key=a&key=b", None, 400, "more than once"),
            ("POST", "/api/v1/instances/terminate", None, 400, "all=true"),
            ("POST", "/api/v1/instances/terminate?all=false", None, 400, "all=true"),
            ("POST", "/api/v1/instances/terminate?id=", None, 400, "id is empty"),
            ("POST", "/api/v1/instances/terminate?proces=work", None, 400, "'proces'"),
            ("POST", "/api/v1/instances", "x", 400, "'process'"),
            ("POST", "/api/v1/instances?process=rm", "x", 400, "rm"),
            ("POST", SUBMIT + "&label=%ff%00", "x", 400, "label"),
            ("POST", "/api/v1/queues/10/pause", None, 400, "1 to 9"),
            ("POST", "/api/v1/settings", '{"settings": {"step.a.command": "true"}}', 400, "step.a.command"),
            ("POST", "/api/v1/settings", '{"settings": {"MaxThreads": []}}', 400, "MaxThreads"),
            ("POST", BATCH, "{", 400, "JSON"),
            ("POST", BATCH, '{"documents": ' + "[" * 50000 + "]" * 50000 + "}", 400, "nested"),
            ("POST", BATCH, '{"documents": [{"text": "a"}, {"text": 1}]}', 400, "documents[1]"),
            *(("POST", BATCH, json.dumps({"documents": [{"base64": text}]}), 400, "base64")
              for text in ("a", "=", "====", "a=bc", "ab!d", "abcd-")),
        ):
            with self.subTest(path[:80], body=(body or "")[:80]):
                self.refused(call(node, method, path, body), status, words)
        self.assertEqual(node.instances(), [])

    def test_the_tool_uses_no_proxy_and_reports_an_answer_that_is_cut_short(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.covey("status", "--node", self.lone_node("one").url, env={"http_proxy": url, "no_proxy": ""})
        tool = self.start("process", "result", "--node", url, "1")
        listener.settimeout(PATIENCE)
        with listener.accept()[0] as line:
            self.assertIn(b"/instances/1/result", line.recv(4096))
            line.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nhalf")
        self.assertEqual(tool.wait(), 1)
        self.assertIn("broke off", tool.log())

    def test_a_result_is_whole_bytes_and_never_a_page(self):
        node = self.lone_node("one")
        number = node.submit("work", "<script>")
        node.wait_for_state("completed", number)
        reply = call(node, "GET", f"/api/v1/instances/{number}/result", None, {"Range": "bytes=5-9999"})
        self.assertEqual((reply.status, reply.body), (200, b"<script> a"))
        self.assertEqual(reply.headers["Content-Type"], "application/octet-stream")
        self.assertEqual(reply.headers["X-Content-Type-Options"], "nosniff")

    def test_a_key_keeps_its_equals_signs(self):
        node = self.lone_node("one")
        for key in ("order=17", "invoice=17", "YQ==", "a+b%26c%3D"):
            self.assertEqual(call(node, "POST", f"{SUBMIT}&key={key}", b"x").status, 201)
        self.assertEqual([row["key"] for row in node.instances()], ["order=17", "invoice=17", "YQ==", "a b&c="])

    def test_many_callers_at_once_with_one_key_store_one_instance(self):
        node = self.lone_node("one")
        with concurrent.futures.ThreadPoolExecutor(100) as pool:
            replies = list(pool.map(lambda _: call(node, "POST", SUBMIT + "&key=k", b"x"), range(100)))
        self.assertEqual(sorted(reply.status for reply in replies), [200] * 99 + [201])
        self.assertEqual(len({json.loads(reply.body)["id"] for reply in replies}), 1)

    def test_submitters_at_a_full_queue_leave_room_for_the_operator(self):
        node = self.lone_node("one", {"QueueDepth.4": 1})
        node.api("queues/4/pause", b"")
        node.submit("work")
        with concurrent.futures.ThreadPoolExecutor(70) as pool:
            calls = [pool.submit(call, node, "POST", SUBMIT + "&patience=300000", b"x") for _ in range(70)]
            node.wait_until(lambda: sum(each.done() for each in calls) >= 38, "the refusal of the surplus")
            self.assertTrue(node.ready())
            node.api("settings", b'{"settings": {"QueueDepth.4": 100}}')
        self.assertEqual(sorted(each.result().status for each in calls), [201] * 32 + [503] * 38)

    def test_large_bodies_take_turns(self):
        node = self.lone_node("one", {"store.url": "memory"})
        node.api("queues/4/pause", b"")
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            statuses = pool.map(lambda _: call(node, "POST", SUBMIT, bytes(17 << 20)).status, range(6))
        self.assertEqual(list(statuses), [201] * 6)

    def test_the_sample_configuration_holds_with_every_line_in_use(self):
        sample = (Path(__file__).parents[2] / "tools/service/node.properties").read_text()
        sample = sample.replace("/etc/covey/", f"{self.folder}/")
        self.write("token", TOKEN)
        self.write("tokens", f"ann viewer {TOKEN}-2")
        self.write("cluster.key", TOKEN * 2)
        self.make_certificate("admin")
        for text in (sample, re.sub(r"(?m)^#(?=\w|  )", "", sample)):
            checked = self.covey_json("config", "check", "--config", self.write("node.properties", text))
            self.assertNotIn("is ignored", str(checked["notes"]))
        self.assertIn("TCPPING", checked["settings"]["property_string"])

    def test_metrics_pass_promtool_and_count_the_work(self):
        self.settings |= {"process.bad.steps": "no", "step.no.command": "false", "node.site": 'a"b'}
        self.define_agent("sweep", 5)
        node = self.lone_node("one")
        node.wait_for_state("completed", *node.submit_many("work", 3))
        node.wait_for_state("halted", node.submit("bad"))
        expected = {'covey_scheduler_events_total{event="completed"} 3', 'covey_instances_parked{state="halted"} 1',
                    'covey_cluster_nodes{state="active"} 1', 'covey_queue_waiting{queue="9"} 0', "covey_ready 1",
                    r'covey_node_info{node="one",site="a\"b"} 1', 'covey_agent_jobs_total{agent="sweep"} 5'}
        node.wait_until(lambda: expected <= set(node.request("/metrics").decode().splitlines()), "the figures")
        metrics = node.request("/metrics")
        self.assertIn(b'covey_layer_events_total{channel="load"', metrics)
        if not shutil.which("promtool"):
            self.skipTest("the figures hold, but checking their form needs promtool, of Debian's package prometheus")
        checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True, check=False)
        self.assertEqual((checked.returncode, checked.stderr + checked.stdout), (0, b""))

    def test_a_draining_node_is_healthy_but_not_ready(self):
        node = self.lone_node("one")
        with self.holding("a"):
            node.submit("work")
            self.wait_for_runs("a", 1)
            self.assertEqual(call(node, "POST", "/api/v1/drain").status, 202)
            node.wait_until(lambda: call(node, "GET", "/readyz").status == 503, "the end of readiness")
            self.assertEqual(call(node, "GET", "/healthz").status, 200)
            self.refused(call(node, "POST", SUBMIT, b"x"), 503, "takes no more work")
        self.assertEqual(node.wait(), 0)

    def test_an_exit_lets_a_request_finish_but_does_not_wait_for_a_trickle(self):
        node = self.lone_node("one")
        prompt, in_headers, in_body = (self.enterContext(socket.create_connection(address(node), PATIENCE))
                                       for _ in range(3))
        prompt.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n")
        in_headers.sendall(b"GET / HTTP/1.1\r\nSlow: ")
        in_body.sendall(f"POST {SUBMIT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n".encode())
        self.assertEqual(call(node, "POST", "/api/v1/drain").status, 202)
        node.wait_for_log("stopped")
        prompt.sendall(b"\r\n")
        reply = http.client.HTTPResponse(prompt)
        reply.begin()
        self.assertEqual(reply.read(), b"ok\n")

        def has_exited():
            for line in (in_headers, in_body):
                with contextlib.suppress(ConnectionError):
                    line.sendall(b"x")
            return not node.running()
        wait_until(has_exited, "the node's exit")
        self.assertEqual(node.wait(), 0)

    def test_the_log_can_be_json(self):
        node = self.start("node", "--log-format", "json", "-D", 'node.name=a"b', "-D", f"node.basePort={free_port(2)}",
                          "-D", f"multicastBasePort={free_port()}")
        node.wait_for_log(r'a\"b')
        self.assertEqual(node.stop(), 0)
        for line in map(json.loads, node.log().splitlines()):
            self.assertEqual(set(line), {"time", "level", "message"})
            self.assertRegex(line["time"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")
        self.assertIn("text or json", self.covey("node", env={"COVEY_LOG_FORMAT": "xml"}, status=2).stderr)
