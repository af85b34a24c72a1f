"""What the HTTP server does with requests that are damaged, too large, too slow or too many."""

import concurrent.futures
import contextlib
import gzip
import http.client
import json
import os
import re
import resource
import select
import socket
import ssl
import subprocess
import zlib
from pathlib import Path

from support import PATIENCE, wait_until
from support.builds import sanitized
from support.http import BATCH, SUBMIT, HttpTest, address, call, reply_on

POST = f"POST {SUBMIT} HTTP/1.1\r\nHost: localhost\r\n".encode()
PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
TEXT = b"".join(b"line %d\n" % number for number in range(50000))


def megabytes(node, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{node.pid}/status").read_text())[1]) // 1024


def readable(line):
    poll = select.poll()
    poll.register(line, select.POLLIN)
    return bool(poll.poll(0))


class LimitsTest(HttpTest):
    def paused_node(self, settings=None):
        node = self.lone_node("one", settings)
        node.api("queues/4/pause", b"")
        return node

    def node_with_descriptors(self, count):
        """The limit is the hard one, so the node cannot raise it."""
        self.program = self.write("limited", f'#!/bin/sh\nulimit -n {count}\nexec "{self.program}" "$@"\n', 0o700)
        return self.lone_node("one")

    def document(self, node, reply):
        self.assertEqual(reply.status, 201, reply.body)
        return node.request(f"/api/v1/instances/{json.loads(reply.body)['id']}/document")

    def assert_peak_below(self, node, limit):
        if not sanitized():
            self.assertLess(megabytes(node, "VmHWM"), limit)


class Bodies(LimitsTest):
    def test_a_damaged_compressed_body_is_not_stored(self):
        node = self.lone_node("one")
        packed = gzip.compress(TEXT)
        for body, words in ((packed[:len(packed) // 2], "cut short"), (packed[:-1], "cut short"), (b"", "cut short"),
                            (packed[:-8] + bytes(4) + packed[-4:], "damaged"), (packed + b"more text", "damaged"),
                            (packed + packed[:20], "cut short"), (TEXT, "damaged")):
            with self.subTest(words, size=len(body)):
                self.refused(call(node, "POST", SUBMIT, body, {"Content-Encoding": "gzip"}), 400, words)
        for coding in ("br", "zstd", "gzip, gzip"):
            self.refused(call(node, "POST", SUBMIT, packed, {"Content-Encoding": coding}), 415, "gzip or deflate")
        self.assertEqual(node.instances(), [])

    def test_a_badly_framed_body_is_not_stored(self):
        node = self.lone_node("one")
        for rest in (CHUNKED + b"5\r\nhello world\r\n0\r\n\r\n", CHUNKED + b"5\r\nhello\r\n", CHUNKED + b"x\r\n",
                     CHUNKED + b"5\r\nhello\r\n0\r\n", CHUNKED + b"1" + b"0" * 16 + b"\r\n\r\n",
                     CHUNKED + b"1;" + b"x" * 20000 + b"\r\nx\r\n0\r\n\r\n",
                     CHUNKED + b"0\r\n" + b"A: b\r\n" * 5000 + b"\r\n",
                     b"Content-Length: abc\r\n\r\nhello", b"Content-Length: -5\r\n\r\nhello",
                     b"Content-Length: 4\r\n\r\nhello", b"Content-Length: 6\r\n\r\nhello",
                     b"Content-Length: 5\r\nContent-Length: 4\r\n\r\nhello",
                     b"Content-Length: 5\r\n" + CHUNKED + b"0\r\n\r\n", b"Transfer-Encoding: gzip\r\n\r\n",
                     b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", b"Host: other\r\n\r\n"):
            with self.subTest(rest[:80]):
                line = self.connect(node, POST + rest)
                with contextlib.suppress(OSError):
                    line.shutdown(socket.SHUT_WR)
                self.assertEqual(reply_on(line).status, 400)
        self.assertEqual(node.instances(), [])

    def test_a_submission_must_say_where_it_ends(self):
        node = self.lone_node("one")
        for rest in (b"\r\n", b"\r\nhello"):
            self.refused(reply_on(self.connect(node, POST + rest)), 411, "Content-Length")
        self.assertEqual(node.instances(), [])
        bare = b"POST /api/v1/queues/4/pause HTTP/1.1\r\nHost: localhost\r\n\r\n"
        self.assertEqual(reply_on(self.connect(node, bare)).status, 200)

    def test_a_body_that_would_be_ignored_is_refused(self):
        node = self.paused_node()
        node.submit("work")
        for path in ("instances/terminate?process=work", "instances/1/terminate", "queues/4/resume", "drain"):
            for body in ('{"state":"halted"}', "state=halted"):
                self.refused(call(node, "POST", f"/api/v1/{path}", body), 400, "parameters go in the query")
        self.assertEqual(node.instance(1)["state"], "waiting")
        self.assertEqual(node.api("instances/terminate", b" { }\n", process="work"), {"changed": 1})

    def test_only_a_public_route_does_without_a_host(self):
        node = self.lone_node("one")
        for path, status in ((b"/readyz", 200), (b"/healthz", 200), (b"/api/v1/status", 403)):
            self.assertEqual(reply_on(self.connect(node, b"GET %s HTTP/1.0\r\n\r\n" % path)).status, status)

    def test_a_wrong_method_is_told_the_right_ones(self):
        node = self.lone_node("one")
        for path, allowed in (("drain", "POST"), ("status", "GET, HEAD"), ("settings", "GET, HEAD, POST")):
            reply = call(node, "PUT", f"/api/v1/{path}")
            self.assertEqual((reply.status, reply.headers["Allow"]), (405, allowed))

    def test_a_whole_body_is_stored_however_it_comes(self):
        node = self.paused_node()
        large = TEXT * 40
        for body, coding, expected in ((gzip.compress(TEXT), "gzip", TEXT), (zlib.compress(TEXT), "deflate", TEXT),
                                       (gzip.compress(b"a") + gzip.compress(b"b"), "GZIP", b"ab"),
                                       (gzip.compress(large, 1), "gzip", large),
                                       (iter([TEXT] * 40), "identity", large), (b"", "identity", b"")):
            reply = call(node, "POST", SUBMIT, body, {"Content-Encoding": coding})
            self.assertTrue(self.document(node, reply) == expected, coding)

    def test_a_request_may_arrive_a_byte_at_a_time(self):
        node = self.paused_node()
        for chunks, expected in ((b"2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nContent-Encoding: gzip\r\n\r\n", b"hello"),
                                 (b"0\r\n\r\n", b"")):
            line = self.connect(node)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in POST + CHUNKED + chunks:
                call(node, "GET", "/healthz")  # By its answer, the server has read the byte before.
                line.sendall(bytes([byte]))
            self.assertEqual(self.document(node, reply_on(line)), expected)

    def test_a_caller_who_asks_first_is_told_whether_to_send(self):
        node = self.paused_node({"admin.maxDocumentSize": 10})
        asking = POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        self.assertIn(b" 413 ", self.connect(node, asking % 11).recv(20))
        line = self.connect(node, asking % 5)
        self.assertEqual(line.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        line.sendall(b"hello")
        self.assertEqual(self.document(node, reply_on(line)), b"hello")

    def test_a_get_takes_no_body_and_a_head_gets_none(self):
        node = self.lone_node("one")
        self.refused(call(node, "GET", "/healthz", b"x"), 400, "no body")
        with self.connect(node, b"HEAD /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n").makefile("rb") as answer:
            self.assertRegex(answer.read(), rb"(?s)^HTTP/1.1 200 .*Content-Length: 3\r\n.*\r\n\r\n\Z")


class Memory(LimitsTest):
    def test_a_long_head_is_refused_without_being_held(self):
        node = self.lone_node("one")
        for head, status in ((PROBE + b"X: " + b"a" * 8200 + b"\r\n\r\n", 431), (PROBE + b"X: a\r\n" * 101, 431),
                             (PROBE + (b"X: " + b"a" * 8000 + b"\r\n") * 5, 431), (b"GET /" + b"a" * 40000, 414),
                             (b"GET /" + b"a" * 8200 + b" HTTP/1.1\r\n\r\n", 414)):
            with self.subTest(status, size=len(head)):
                self.assertEqual(reply_on(self.connect(node, head)).status, status)
        largest = PROBE + (b"X: " + b"a" * 8000 + b"\r\n") * 4 + b"\r\n"
        self.assertEqual(reply_on(self.connect(node, largest)).status, 200)
        line = self.connect(node, PROBE + b"X: ")
        with contextlib.suppress(ConnectionError):
            for _ in range(200):
                line.sendall(b"a" * (1 << 20))
        self.assertTrue(node.ready())
        self.assert_peak_below(node, 100)

    def test_deep_or_wide_json_is_refused_before_it_is_built(self):
        node = self.lone_node("one")
        for body, words in ((b'{"documents":' + b"[" * 16_000_000, "nested"),
                            (b'{"documents":[' + b"{}," * 5_000_000 + b"{}]}", "100000 JSON values"),
                            (b'{"documents":[{"text":"a"}]}\0 and more', "NUL")):
            self.refused(call(node, "POST", BATCH, body), 400, words)
        self.assert_peak_below(node, 120)

    def test_a_body_that_unpacks_past_the_limit_takes_no_memory(self):
        node = self.lone_node("one", {"admin.maxDocumentSize": "200M"})
        packed = gzip.compress(bytes(1 << 20)) * 300
        self.refused(call(node, "POST", SUBMIT, packed, {"Content-Encoding": "gzip"}), 413, "over the limit")
        self.assert_peak_below(node, 100)

    def test_the_memory_of_batches_is_given_back(self):
        if sanitized():
            self.skipTest("a sanitizer has an allocator of its own")
        node = self.paused_node()
        body = json.dumps({"documents": [{"text": "x" * 100}] * 10000})
        for _ in range(20):
            self.assertEqual(call(node, "POST", BATCH, body).status, 201)
        node.wait_until(lambda: megabytes(node, "VmRSS") < 120, "the memory to be given back")

    def test_stalled_uploads_hold_bounded_memory_and_hold_up_no_small_one(self):
        node = self.paused_node()
        size = 16 << 20
        sent = {self.connect(node, POST + b"Content-Length: %d\r\n\r\n" % size): 0 for _ in range(40)}
        for line in sent:
            line.setblocking(False)

        def eight_are_nearly_sent():
            for line in sent:
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    sent[line] += line.send(bytes(min(1 << 20, size - 1 - sent[line])))
            return list(sent.values()).count(size - 1) >= 8
        wait_until(eight_are_nearly_sent, "the uploads that have room")
        self.assertEqual(call(node, "POST", SUBMIT, TEXT).status, 201)
        self.assert_peak_below(node, 300)
        for line in sent:
            line.close()
        self.assertEqual(call(node, "POST", SUBMIT, bytes(size)).status, 201)
        self.assertEqual(len(node.instances()), 2)

    def test_chunked_uploads_hold_memory_only_for_what_has_arrived(self):
        node = self.paused_node()
        chunk = b"%x\r\n%s\r\n" % (len(TEXT), TEXT)
        lines = [self.connect(node, POST + CHUNKED + chunk * 3) for _ in range(12)]
        self.assertEqual(call(node, "POST", SUBMIT, TEXT * 4).status, 201)
        for line in lines:
            line.sendall(b"0\r\n\r\n")
        for line in lines:
            self.assertTrue(self.document(node, reply_on(line)) == TEXT * 3)

    def test_bodies_that_need_more_memory_do_not_wait_for_each_other(self):
        node = self.paused_node()
        for count, megabytes_each, chunked in ((30, 6, False), (24, 12, True), (2, 40, True)):
            packed = gzip.compress(bytes(megabytes_each << 20), 0)

            def upload(_):
                return call(node, "POST", SUBMIT, iter([packed]) if chunked else packed, {"Content-Encoding": "gzip"})
            with concurrent.futures.ThreadPoolExecutor(count) as pool:
                self.assertEqual([reply.status for reply in pool.map(upload, range(count))], [201] * count)

    def test_slow_downloads_leave_room_for_lists_and_a_refusal_is_logged_once(self):
        node = self.paused_node({"QueueDepth.4": 20000})
        number = node.submit("work", "x" * (16 << 20))
        node.api("batches", json.dumps({"documents": [{"text": "x", "label": "x" * 900}] * 9999}).encode(),
                 process="work")

        def stalled(path):
            line = self.connect(node, f"GET /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            return int(line.recv(12, socket.MSG_WAITALL)[-3:])
        self.assertEqual([stalled(f"instances/{number}/document") for _ in range(4)], [200] * 4)
        self.assertEqual(len(node.instances()), 10000)
        for _ in range(2):
            wait_until(lambda: stalled("instances?limit=10000") == 503, "a refusal")
        self.assertEqual(node.log().count("refuses requests with 503: too many large answers"), 1)

    def test_slow_readers_hold_bounded_memory_and_the_others_get_their_turn(self):
        node = self.paused_node()
        size = 15 << 20
        number = node.submit("work", "x" * size)
        request = f"GET /api/v1/instances/{number}/document HTTP/1.1\r\nHost: localhost\r\n\r\n"
        lines = [self.connect(node, request.encode()) for _ in range(60)]
        wait_until(lambda: sum(map(readable, lines)) >= 4, "the answers that have room")
        self.assertEqual(len(node.instances()), 1)
        self.assert_peak_below(node, 400)
        for line in lines[:-1]:
            line.close()
        self.assertEqual(len(reply_on(lines[-1]).body), size)


class Connections(LimitsTest):
    def test_idle_connections_give_way_and_leave_descriptors_for_steps(self):
        node = self.node_with_descriptors(256)
        idle = [self.connect(node) for _ in range(400)]
        self.assertEqual(call(node, "GET", "/healthz").status, 200)
        oldest = reply_on(idle[0])
        self.refused(oldest, 503, "too many connections")
        node.wait_for_state("completed", *node.submit_many("work", 20))
        self.assertEqual(node.log().count("at its limit of 64 connections"), 1)

    def test_slow_uploads_do_not_keep_out_a_probe(self):
        node = self.node_with_descriptors(256)
        slow = [self.connect(node, POST + b"Content-Length: 1000\r\n\r\nx") for _ in range(200)]
        self.assertEqual(call(node, "GET", "/healthz").status, 200)
        self.assertEqual(node.instances(), [])
        self.refused(reply_on(slow[0]), 503, "too many connections")

    def test_a_trickle_is_cut_off(self):
        node = self.lone_node("one")
        silent = self.connect(node)
        lines = [self.connect(node, PROBE + b"Slow: "), self.connect(node, POST + b"Content-Length: 99999\r\n\r\n")]

        def both_are_answered():
            for line in lines:
                with contextlib.suppress(ConnectionError):
                    line.sendall(b"" if readable(line) else b"x")
            return all(map(readable, lines))
        wait_until(both_are_answered, "the refusals")
        for line in lines:
            self.refused(reply_on(line), 408, "too slowly")
        self.assertEqual(silent.recv(1), b"")

    def test_readers_who_stop_are_cut_off_and_their_memory_goes_to_the_next(self):
        node = self.paused_node()
        size = 15 << 20
        path = f"/api/v1/instances/{node.submit('work', 'x' * size)}/document"
        stalled = [self.connect(node, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()) for _ in range(4)]
        wait_until(lambda: all(map(readable, stalled)), "the answers to begin")
        line = self.connect(node, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        line.settimeout(3 * PATIENCE)
        self.assertEqual(len(reply_on(line).body), size)

    def test_a_reader_may_pause_for_longer_than_a_sender(self):
        node = self.paused_node()
        path = f"/api/v1/instances/{node.submit('work', 'x' * (15 << 20))}/document"
        reader = self.connect(node, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        wait_until(lambda: readable(reader), "the answer to begin")
        for _ in range(2):
            self.assertEqual(reply_on(self.connect(node, PROBE)).status, 408)
        self.assertEqual(len(reply_on(reader).body), 15 << 20)

    def test_the_tool_needs_no_node_while_its_pipe_is_blocked(self):
        node = self.paused_node()
        number = node.submit("work", "x" * (15 << 20))
        words = [self.program, "process", "result", "--latest", "--node", node.url, str(number)]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as tool:
            first = tool.stdout.read(1)
            node.kill()
            self.assertEqual(len(first + tool.stdout.read()), 15 << 20)
        self.assertEqual(tool.returncode, 0)

    def test_the_tool_repeats_a_submission_that_a_limit_refused(self):
        node = self.node_with_descriptors(256)
        node.api("settings", b'{"settings": {"QueueDepth.4": 1}}')
        node.api("queues/4/pause", b"")
        node.submit("work")
        self.assertTrue(json.loads(call(node, "POST", SUBMIT + "&patience=0", b"x").body)["repeatable"])
        patient = POST.replace(b"work", b"work&patience=300000") + b"Content-Length: 1\r\n\r\nx"
        lines = [self.connect(node, patient) for _ in range(33)]
        node.wait_for_log("too many requests of this kind")
        tool = self.start("submit", "--node", node.url, "work", self.write("file", "from the tool"))
        self.assertIn("too many requests", self.covey("submit", "--node", node.url, "--patience", "2s", "work", "file",
                                                      status=1).stderr)
        node.api("settings", b'{"settings": {"QueueDepth.4": 100}}')
        self.assertEqual(tool.wait(), 0)
        self.assertEqual(sorted(reply_on(line).status for line in lines), [201] * 32 + [503])
        self.assertEqual(len(node.instances()), 34)

    def test_out_of_descriptors_it_still_answers_and_asks_submitters_to_retry(self):
        if sanitized():
            self.skipTest("the sanitizer's own checks need descriptors")
        node = self.lone_node("one")
        node.wait_for_state("completed", node.submit("work"))
        limits = resource.prlimit(node.pid, resource.RLIMIT_NOFILE)
        # The limit applies to a descriptor's number, so the free ones below it are filled with connections.
        folder = f"/proc/{node.pid}/fd"
        resource.prlimit(node.pid, resource.RLIMIT_NOFILE, (max(map(int, os.listdir(folder))) + 1, limits[1]))

        def refusal():
            for _ in range(10):
                self.connect(node)
            reply = call(node, "POST", SUBMIT + "&patience=0", b"x")
            return reply if b"out of file descriptors" in reply.body else None
        reply = wait_until(refusal, "a refusal")
        self.assertEqual((reply.status, reply.headers["Retry-After"]), (503, "1"))
        self.assertEqual(call(node, "GET", "/healthz").status, 200)
        self.assertEqual(node.api("status")["node"], "one")
        self.assertIn("out of file descriptors", node.log())
        resource.prlimit(node.pid, resource.RLIMIT_NOFILE, limits)
        node.wait_until(lambda: call(node, "POST", SUBMIT, b"x").status == 201, "a submission")

    def test_tls_carries_large_documents_and_refusals_past_stalled_handshakes(self):
        self.make_certificate("own")
        node = self.launch("one", {"admin.tls.certificateFile": "own.pem", "admin.tls.keyFile": "own.key",
                                   "admin.maxDocumentSize": len(TEXT) * 4})
        node.wait_for_log("is ready")
        for _ in range(100):
            self.connect(node, b"\x16\x03\x01")
        context = ssl.create_default_context(cafile=self.folder / "own.pem")

        def secure(method, path, body=None):
            with contextlib.closing(http.client.HTTPSConnection(*address(node), timeout=PATIENCE,
                                                                context=context)) as connection:
                connection.request(method, path, body)
                reply = connection.getresponse()
                return reply.status, reply.read()
        self.assertEqual(secure("POST", "/api/v1/queues/4/pause")[0], 200)
        number = json.loads(secure("POST", SUBMIT, TEXT * 4)[1])["id"]
        self.assertTrue(secure("GET", f"/api/v1/instances/{number}/document") == (200, TEXT * 4))
        self.assertEqual(secure("POST", SUBMIT, TEXT * 20)[0], 413)
        self.assertEqual(node.stop(), 0)
