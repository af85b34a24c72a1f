"""Steps and jobs that are posted to an HTTP handler."""

import collections
import gzip
import ssl
import subprocess
import threading
from urllib.parse import unquote

from support.agents import AgentTest
from support.handler import Handler
from support.ports import free_port
from support.side_by_side import SideBySide
from support.waiting import PATIENCE, wait_until


def load_tests(loader, *_):
    return SideBySide([*loader.loadTestsFromTestCase(Steps), *loader.loadTestsFromTestCase(Jobs)])


class HandlerTest(AgentTest):
    def setUp(self):
        super().setUp()
        self.handler = self.new_handler()
        self.handler.start()

    def new_handler(self, tls=None):
        handler = Handler(tls)
        self.addCleanup(handler.stop)
        return handler

    def hang(self):
        """Makes the handler answer nothing until the test ends."""
        ended = threading.Event()
        self.addCleanup(ended.set)
        self.handler.answer = lambda _: ended.wait(2 * PATIENCE) and None

    def sent(self, header):
        return [request.headers[header] for request in self.handler.requests]


class Steps(HandlerTest):
    def setUp(self):
        super().setUp()
        self.settings = {key: value for key, value in self.settings.items() if not key.startswith("agent.")}
        self.settings["process.work.steps"] = "post"
        self.step(url=self.handler.url, retryDelay="10ms")

    def step(self, **keys):
        self.settings |= {f"step.post.{key}": value for key, value in keys.items()}

    def wait_for_warning(self, node, words):
        node.wait_until(lambda: any(words in text for text in node.api("status")["warnings"]), words)

    def halted(self, node, document):
        number = node.submit("work", document)
        node.wait_for_state("halted", number)
        return node.instance(number)

    def test_the_answer_is_the_next_document(self):
        self.settings |= {"process.work.steps": "post,post,post", "MaxThreads": 1}
        self.step(contentType="text/plain")
        answers = iter([(200, b"one"), (204, b""), (201, gzip.compress(b"three"), ("Content-Encoding", "gzip"))])
        self.handler.answer = lambda _: next(answers)
        node = self.lone_node("a")
        number = node.submit("work")
        node.wait_for_state("completed", number)
        self.assertEqual(node.result(number), "three")
        self.assertEqual([request.body for request in self.handler.requests], [b"in", b"one", b"one"])
        first = self.handler.requests[0].headers
        self.assertEqual([first[f"Covey-{name}"] for name in ("Node", "Instance", "Attempt", "Process", "Step")],
                         ["a", str(number), "1", "work", "post"])
        self.assertEqual(first["Content-Type"], "text/plain")
        self.assertEqual(len(set(self.sent("Idempotency-Key"))), 3)

    def test_each_status_has_its_meaning(self):
        self.step(retries=2)
        self.handler.answer = lambda request: (int(request.body), b"no stock\nat Shop.take", ("Location", "/other"))
        node = self.lone_node("a")
        for status, attempts in {500: 3, 502: 3, 403: 3, 404: 3, 409: 3, 400: 1, 422: 1, 303: 1, 307: 1}.items():
            self.handler.requests.clear()
            instance = self.halted(node, str(status))
            self.assertEqual(self.sent("Covey-Attempt"), ["1", "2", "3"][:attempts], status)
            self.assertEqual(len(set(self.sent("Idempotency-Key"))), 1)
            self.assertIn(f"answered {status}: " + ("no stock" if status >= 400 else "redirects"), instance["error"])
            self.assertIn("at Shop.take", str(instance["history"]))

    def test_a_request_that_may_have_arrived_is_not_sent_again(self):
        self.settings |= {"process.work.steps": "post,post", "MaxThreads": 1}
        node = self.lone_node("a")
        for last_words in (None, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"):
            self.handler.requests.clear()
            self.handler.answer = lambda request: (200, b"second") if request.body == b"first" else last_words
            self.assertIn("may have done the work", self.halted(node, "first")["error"])
            self.assertEqual([request.body for request in self.handler.requests], [b"first", b"second"])

    def test_a_handler_that_is_down_costs_no_attempt(self):
        node = self.lone_node("a")
        node.wait_for_state("completed", node.submit("work"))
        self.handler.stop()
        numbers = [node.submit("work")]
        self.wait_for_warning(node, f"{self.handler.url} cannot be reached")
        numbers += node.submit_many("work", 5)
        self.handler.start()
        node.wait_for_state("completed", *numbers)
        self.assertEqual(self.sent("Covey-Attempt"), ["1"] * 7)

    def test_retry_after_is_kept_to(self):
        answers = iter([(503, b"", ("Retry-After", "4")), (200, b"")])
        self.handler.answer = lambda _: next(answers)
        node = self.lone_node("a")
        number = node.submit("work")
        self.wait_for_warning(node, f"answered 503, first for instance {number}")
        node.wait_for_state("completed", number)
        first, second = self.handler.requests
        self.assertGreaterEqual(second.time - first.time, 4)
        self.assertEqual(node.outcomes(number), ["a post ok"])

    def test_a_call_ends_at_its_timeout_or_with_its_instance(self):
        self.hang()
        self.settings |= {"MaxThreads": 1, "process.long.steps": "long", "step.long.url": self.handler.url,
                          "step.long.timeout": "0"}
        self.step(timeout="1s")
        node = self.lone_node("a")
        number = node.submit("long")
        wait_until(lambda: self.handler.requests, "the request")
        node.api(f"instances/{number}/terminate", b"")
        self.assertIn("timed out", self.halted(node, "in")["error"])

    def test_secrets_reach_the_handler_and_nothing_else(self):
        self.handler.answer = lambda request: (
            400, f"{request.headers} {request.path} {request.path.split('?')[0]}".encode())
        self.step(url=self.handler.url + "/${HOOK}?code=hunter4", authorization="Bearer ${file:token}")
        self.write("token", "hunter2\n")
        keys = [f"-D{key}={value}" for key, value in self.settings.items()] + ["-DHOOK=hunter3"]
        self.assertNotIn("hunter", self.covey("config", "check", "--json", *keys).stdout)
        node = self.lone_node("a", {"HOOK": "hunter3"})
        self.assertIn("Bearer ***", str(self.halted(node, "in")))
        self.assertEqual(self.sent("Authorization"), ["Bearer hunter2"])
        self.assertEqual(self.handler.requests[0].path, "/run/hunter3?code=hunter4")
        self.assertNotIn("hunter", node.log())
        for file in self.folder.glob("covey.db*"):
            self.assertNotIn(b"hunter", file.read_bytes())

    def test_another_document_after_a_restart_has_another_idempotency_key(self):
        self.settings["process.work.steps"] = "post,post"
        answers = iter([(200, b"old price"), (422, b""), (200, b"new price"), (200, b"")])
        self.handler.answer = lambda _: next(answers)
        node = self.lone_node("a")
        number = self.halted(node, "in")["id"]
        node.api(f"instances/{number}/restart", b"")
        node.wait_for_state("completed", number)
        first, second, first_again, second_again = self.sent("Idempotency-Key")
        self.assertEqual(first, first_again)
        self.assertNotEqual(second, second_again)

    def test_a_refused_login_makes_work_wait(self):
        self.handler.answer = lambda _: (401, b"")
        node = self.lone_node("a")
        number = node.submit("work")
        self.wait_for_warning(node, "authorization key is wrong or missing")
        self.assertEqual(node.outcomes(number), [])

    def test_proxy_variables_are_not_used(self):
        proxy = f"http://127.0.0.1:{free_port()}"
        start = self.start
        self.start = lambda *words, **options: start(
            *words, env={"http_proxy": proxy, "ALL_PROXY": proxy, "no_proxy": "", "NO_PROXY": ""}, **options)
        node = self.lone_node("a")
        node.wait_for_state("completed", node.submit("work"))

    def test_https_needs_a_trusted_certificate_for_the_right_name(self):
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
                       " subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem".split(),
                       cwd=self.folder, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "ca.pem", self.folder / "key.pem")
        self.handler = self.new_handler(tls)
        self.handler.start()
        self.step(url=self.handler.url, caFile="ca.pem")
        self.settings |= {"process.untrusted.steps": "untrusted", "step.untrusted.url": self.handler.url + "/2",
                          "process.misnamed.steps": "misnamed", "step.misnamed.caFile": "ca.pem",
                          "step.misnamed.url": self.handler.url.replace("127.0.0.1", "localhost")}
        node = self.lone_node("a")
        for _ in range(2):
            node.wait_for_state("completed", node.submit("work"))
            self.handler.stop()
            self.handler.start()
        node.submit("untrusted")
        self.wait_for_warning(node, "certificate problem")
        node.submit("misnamed")
        self.wait_for_warning(node, "host name 'localhost'")
        self.assertEqual(len(self.handler.requests), 2)

    def test_a_step_that_is_taken_out_is_still_posted_for_its_instances(self):
        self.define("work", "first")
        self.settings["process.work.steps"] = "first,post"
        self.step(contentType="text/plain")
        self.handler.answer = lambda _: (400, b"")
        node = self.lone_node("a")
        number = self.halted(node, "in")["id"]
        node.stop()
        self.settings = {key: value for key, value in self.settings.items() if not key.startswith("step.post.")}
        self.handler.answer = lambda _: (200, b"done")
        node = self.lone_node("a", {"process.work.steps": "first"})
        node.api(f"instances/{number}/resume", b"")
        node.wait_for_state("completed", number)
        self.assertEqual(self.sent("Content-Type"), ["text/plain"] * 2)
        self.assertEqual(len(set(self.sent("Idempotency-Key"))), 1)

    def test_wrong_keys_are_refused(self):
        for key, value, words in [("url", "localhost:8080/run", "write http://"), ("url", "ftp://h/", "write http://"),
                                  ("url", "http://me:hunter2@h/", "authorization key"), ("command", "true", "only one"),
                                  ("caFile", "ca.pem", "https://"), ("authorization", "hunter2\nX: y", "one line")]:
            done = self.covey("config", "check", "-Dprocess.p.steps=s", "-Dstep.s.url=http://h/",
                              f"-Dstep.s.{key}={value}", status=2)
            self.assertIn(words, done.stderr)
            self.assertNotIn("hunter2", done.stdout + done.stderr)


class Jobs(HandlerTest):
    def jobs_are(self, lines):
        self.write("list", lines)
        self.agent(getJobs_command="sh -c '[ \"$COVEY_LAST_KEY\" != 0 ] || cat list'", executeJob_url=self.handler.url)

    def test_each_job_is_posted_once_over_few_connections(self):
        self.jobs_are("".join(f"{key}\tdata {key}\n" for key in range(1, 201)))
        self.assertEqual(self.run_pass(self.node("a"))["done"], 200)
        self.assertEqual([(request.headers["Covey-Key"], request.body.decode()) for request in self.handler.requests],
                         [(str(key), f"data {key}") for key in range(1, 201)])
        self.assertEqual(len(set(self.sent("Idempotency-Key"))), 200)
        self.assertLess(len({request.client for request in self.handler.requests}), 20)
        wait_until(lambda: self.handler.open_connections() == 0, "idle connections to be closed")

    def test_text_stays_text_in_a_header(self):
        key = "Köln +50%"
        self.jobs_are(key)
        self.agent(parameter_note="a\r\nX-Other: b", parameter_none="")
        self.run_pass(self.node("a"))
        request, = self.handler.requests
        self.assertEqual(unquote(request.headers["Covey-Key"]), key)
        self.assertEqual(unquote(request.headers["Covey-Parameter-note"]), "a\r\nX-Other: b")
        self.assertEqual((request.headers["Covey-Parameter-none"], request.headers["X-Other"]), ("", None))

    def test_a_final_refusal_is_not_tried_again_on_any_queue(self):
        self.jobs_are("200\n422\n500\n")
        self.handler.answer = lambda request: (int(request.headers["Covey-Key"]), b"why")
        for queue in ("group", "store"):
            self.handler.requests.clear()
            node = self.node("a", {"agent.work.queue": queue})
            self.assertEqual(self.run_pass(node)["failed"], 2)
            self.assertEqual(collections.Counter(self.sent("Covey-Key")), {"200": 1, "422": 1, "500": 3})
            self.assertIn("answered 422: why", self.command(node, "failed").stdout)
            node.stop()

    def test_jobs_wait_for_a_handler_that_is_down_or_busy(self):
        self.jobs_are("1\n2\n")
        self.agent(maxAttempts=1)
        self.handler.stop()
        node = self.node("a")
        ticket = self.trigger(node)
        self.wait_for_status(node, lambda status: "cannot be reached" in status["error"], "the reason")
        answers = iter([(429, b"", ("Retry-After", "2")), (200, b""), (200, b"")])
        self.handler.answer = lambda _: next(answers)
        self.handler.start()
        self.assertEqual(self.wait_for_pass(node, ticket)["done"], 2)
        self.assertGreaterEqual(self.handler.requests[1].time - self.handler.requests[0].time, 2)

    def test_the_idempotency_key_lasts_for_one_pass(self):
        self.jobs_are("1\n")
        self.handler.answer = lambda request: (500 if request.headers["Covey-Attempt"] == "1" else 200, b"")
        for settings in ({}, {"agent.work.queue": "store"}, {"store.url": "memory"}, {"store.url": "memory"}):
            node = self.node("a", settings)
            self.run_pass(node)
            self.run_pass(node)
            node.stop()
        keys = self.sent("Idempotency-Key")
        self.assertEqual((keys[::2], len(set(keys))), (keys[1::2], 8))

    def test_the_idempotency_key_outlasts_the_lock_holder(self):
        self.jobs_are("1\n")
        self.handler.answer = lambda _: (503, b"")
        node = self.node("a")
        ticket = self.trigger(node)
        wait_until(lambda: self.handler.requests, "the request")
        node.stop()
        self.handler.answer = lambda _: (200, b"")
        self.wait_for_pass(self.node("b"), ticket)
        self.assertEqual((set(self.sent("Covey-Node")), len(set(self.sent("Idempotency-Key")))), ({"a", "b"}, 1))

    def test_a_job_that_is_always_put_off_holds_up_no_other(self):
        self.jobs_are("".join(f"{key}\n" for key in range(1, 61)))
        self.agent(maxAttempts=1)
        for queue in ("group", "store"):
            self.handler.answer = lambda request: (503 if request.headers["Covey-Key"] == "30" else 200, b"")
            node = self.node("a", {"agent.work.queue": queue})
            ticket = self.trigger(node)
            self.wait_for_status(node, lambda status: status["done"] == 59 and "first for job 30" in status["error"],
                                 "the other jobs")
            self.handler.answer = lambda _: (200, b"")
            self.assertEqual(self.wait_for_pass(node, ticket)["done"], 60)
            node.stop()

    def test_every_node_says_why_a_pinned_agent_waits(self):
        self.jobs_are("1\n")
        self.agent(nodes="b")
        self.handler.stop()
        node, _ = self.cluster("a", "b")
        self.trigger(node)
        self.wait_for_status(node, lambda status: "b cannot run jobs" in status["error"], "the reason")

    def test_an_answer_that_is_late_or_too_long_fails_the_job(self):
        self.jobs_are("late\nlong\n")
        self.agent(maxAttempts=1, executeJob_timeout="2s")
        self.hang()
        late = self.handler.answer
        self.handler.answer = lambda request: (200, b"x" * (17 << 20)) if "long" in str(request.headers) else late(0)
        node = self.node("a")
        self.run_pass(node)
        self.assertRegex(self.command(node, "failed").stdout, "(?s)timed out.*more than 16777216 bytes")
