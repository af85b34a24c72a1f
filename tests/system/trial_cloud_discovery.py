"""KUBE_PING and the example manifests on a real API server, and S3_PING on SeaweedFS.

`tools/test-long cloud` runs it, in a network namespace that has only loopback.
"""

import contextlib
import json
import re
import secrets
import time
from pathlib import Path

from support import SystemTest, free_port, wait_until
from support.cloud import forget_cloud_variables, make_certificate
from support.cloud_servers import ApiServer, S3Server, output
from support.pods import Pod
from support.postgres import PrivatePostgres

MANIFESTS = Path(__file__).resolve().parents[2] / "examples/kubernetes"


def setUpModule():
    forget_cloud_variables()


@contextlib.contextmanager
def timed(what):
    start = time.monotonic()
    yield
    print(f"\n  {what}: {time.monotonic() - start:.1f} s", end="", flush=True)


class Trial(SystemTest):
    def expect_group(self, members):
        self.wait_for_group(*members)
        word = secrets.token_hex(4)
        members[0].send(word)
        for member in members:
            member.wait_for_message(word)

    def restart_each(self, members, start):
        for number in range(len(members)):
            members[number].kill()
            with timed(f"member {number} killed, and back in the group"):
                members[number] = start(number)
                self.expect_group(members)
            self.assertNotIn([members[number].name], members[number].views())

    def restart_server(self, server, members, start):
        """The group carries on without the server, and a member that restarts meanwhile waits for it."""
        server.kill()
        members[0].kill()
        members[0] = start(0)
        members[0].wait_for_log("cannot reach")
        self.expect_group(members[1:])
        with timed("the server killed, and ready again"):
            server.start()
        with timed("from then until the waiting member is in the group"):
            self.expect_group(members)
        self.assertNotIn([members[0].name], members[0].views())

    def expect_end(self, member, status, words):
        self.assertEqual(member.wait(), status)
        self.assertIn(words, member.log().splitlines()[-1])
        self.assertEqual(member.views(), [])
        print("\n  " + member.log().splitlines()[-1], end="")

    def expect_only_loopback(self):
        for line in output("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp").splitlines():
            self.assertRegex(line.split()[4], r"^127\.")


class Kubernetes(Trial):
    def setUp(self):
        super().setUp()
        self.api = ApiServer(self)
        self.api.kubectl("create", "namespace", "shop")
        self.api.kubectl("label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted")
        self.apply(MANIFESTS)

    def apply(self, path):
        self.api.kubectl("apply", "--validate=strict", "--warnings-as-errors", "--filename", path)

    def pods(self, *workload):
        return [Pod(self, self.api, workload, f"{workload[1]}-{number}", f"127.0.0.{number + 11}")
                for number in range(3)]

    def member_pods(self):
        self.api.kubectl("create", "secret", "generic", "covey-members", f"--from-literal=key={secrets.token_hex(32)}")
        return self.pods("deployment", "covey-members")

    def add_pending_pods(self, count):
        """They have the members' labels and earlier names, and so fill the first pages."""
        template = self.api.get("deployment", "covey-members")["spec"]["template"]
        items = [{"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": f"a{number}"},
                  "spec": template["spec"]} for number in range(count)]
        self.api.kubectl("create", "--filename=-",
                         input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def test_members_meet_and_recover(self):
        pods = self.member_pods()
        with timed("three members, started together"):
            members = [pod.start() for pod in pods]
            self.expect_group(members)
        self.expect_only_loopback()
        for pod in pods:
            self.assertTrue(pod.probe("readiness") and pod.probe("liveness"))
        self.assertEqual([member.log() for member in members if "warning" in member.log()], [])
        self.restart_server(self.api, members, lambda number: pods[number].start())

        # A new account voids the old one's tokens.
        self.api.kubectl("delete", "serviceaccount", "covey")
        self.apply(MANIFESTS / "rbac.yaml")
        coordinator, = (member for member in members if member.name == members[0].view()[0])
        coordinator.wait_until(lambda: coordinator.log().count("works again") == coordinator.log().count("tried again"),
                               "an end of the outage")
        coordinator.wait_for_log("answered 401")
        for pod in pods:
            pod.renew_token()
        coordinator.wait_until(lambda: re.search("(?s)answered 401.*works again", coordinator.log()), "the new token")

        self.add_pending_pods(210)
        self.restart_each(members, lambda number: pods[number].start())
        self.assertEqual(members[2].stop(), 0)
        self.expect_group(members[:2])
        self.assertIn([{"name": members[2].name, "reason": "left"}],
                      [event.get("left") for event in members[0].events()])

    def test_members_that_cannot_see_their_pods_found_no_group(self):
        pods = self.member_pods()
        astray = pods[0].start(STACK="TCP(bind_addr=${POD_IP};bind_port=7800):KUBE_PING(labels=app=misspelt)")
        astray.wait_for_log("no pod in namespace shop")
        self.assertFalse(pods[0].probe("readiness"))
        self.assertTrue(pods[0].probe("liveness"))
        self.expect_end(astray, 1, "check namespace, labels and bind_addr")
        self.api.kubectl("delete", "rolebinding", "covey-discovery")
        self.expect_end(pods[1].start(), 2, 'cannot list resource "pods"')

    def test_nodes_meet_work_and_drain(self):
        certificate, key = make_certificate(self.folder, "nodes", names="IP:127.0.0.11")
        token = self.write("token", secrets.token_hex(24))
        store = self.enterContext(PrivatePostgres()).database()
        self.api.kubectl("create", "secret", "generic", "covey-nodes", f"--from-literal=store-url={store}",
                         f"--from-file={token}", f"--from-file=tls.crt={certificate}", f"--from-file=tls.key={key}")
        pods = self.pods("statefulset", "covey-node")
        client = ["--node", "https://127.0.0.11:7700", "--ca-file", certificate]
        env = {"COVEY_TOKEN_FILE": str(token)}

        def start(pod):
            # The pods share one network here, so none may listen on all of its addresses.
            pod.start("-D", f"admin.host={pod.address}")

        def expect_cluster():
            for pod in pods:
                pod.process.wait_until(lambda: all(map(pod.probe, ("startup", "readiness", "liveness"))), "its probes")
            wait_until(lambda: [node["state"] for node in self.covey_json("status", *client, env=env)["nodes"]]
                       == ["active"] * 3, "three active nodes")

        with timed("three nodes, started together"):
            for pod in pods:
                start(pod)
            expect_cluster()
        for pod in pods:
            with timed(f"{pod.name} drained, and active again"):
                self.assertEqual(pod.process.stop(), 0)
                start(pod)
                expect_cluster()
            self.covey("submit", *client, "--wait", "checksum", self.write("document", pod.name), env=env)


class S3(Trial):
    def setUp(self):
        super().setUp()
        self.server = S3Server(self)

    def start_member(self, number, more=""):
        stack = (f"TCP(bind_addr=127.0.0.1;bind_port={free_port()}):aws.S3_PING(endpoint={self.server.url};"
                 f"ca_file={self.server.certificate};bucket_name=peers;bucket_prefix=a b+ü;stale_after=4s;"
                 f"{more}):FD_SOCK")
        return self.member(f"m{number}", stack,
                           env={"AWS_ACCESS_KEY_ID": "member", "AWS_SECRET_ACCESS_KEY": self.server.secret})

    def entries(self):
        return self.server.request("GET", "/peers?list-type=2&max-keys=2000").count(".covey1</Key>")

    def test_members_meet_and_recover(self):
        with timed("three members, started together"):
            members = [self.start_member(number) for number in range(3)]
            self.expect_group(members)
        self.expect_only_loopback()
        self.restart_server(self.server, members, self.start_member)
        # These fill the first page.
        self.server.request("PUT", "/peers/a%20b%2B%C3%BC/test/0-[1-1010]")
        self.restart_each(members, self.start_member)
        wait_until(lambda: self.entries() == 3, "the removal of stale entries")
        self.assertEqual([member.stop() for member in members], [0, 0, 0])
        self.assertEqual(self.entries(), 0)

    def test_members_that_cannot_use_the_bucket_found_no_group(self):
        cases = [("secret_access_key=wrong", "SignatureDoesNotMatch"), ("access_key=nobody", "InvalidAccessKeyId"),
                 ("access_key=reader", "AccessDenied to PUT"), ("access_key=admin;bucket_name=pears", "NoSuchBucket"),
                 ("ca_file=", "is not trusted")]
        members = [self.start_member(number, more) for number, (more, _) in enumerate(cases)]
        for member, (_, words) in zip(members, cases):
            self.expect_end(member, 2, words)
        self.assertNotIn("pears", self.server.request("GET", "/"))
        self.server.kill()
        self.expect_end(self.start_member(0), 1, "no view within 30 s; cannot reach S3")
