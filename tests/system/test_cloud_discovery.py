"""KUBE_PING and S3_PING against stand-ins on 127.0.0.1. trial_cloud_discovery.py has the real servers."""

import os
import ssl
from unittest import mock

from support import SystemTest, free_port, wait_until
from support.cloud import MockBucket, MockPods, forget_cloud_variables, make_certificate, pod, server_tls
from support.nodes import NodeTest


def setUpModule():
    forget_cloud_variables()


class CloudTest(SystemTest):
    def setUp(self):
        super().setUp()
        self.port = free_port(3)
        self.certificate, self.key = make_certificate(self.folder, "server")
        self.tls = server_tls(self.certificate, self.key)

    def serve(self, server):
        server.start()
        self.addCleanup(server.stop)
        return server

    def stack(self, discovery, port=None):
        return (f"TCP(bind_addr=127.0.0.1;bind_port={port or self.port};port_range=2):{discovery}:"
                "MERGE(max_interval=200):GMS(join_timeout=200)")

    def members(self, names, discovery, **options):
        return [self.member(name, self.stack(discovery), **options) for name in names]

    def expect_refusals(self, cases, secrets):
        """Each case is a discovery layer, and words of the error with which a member that has it must end."""
        members = [self.member("A", self.stack(discovery, free_port(3))) for discovery, _ in cases]
        for member, (discovery, words) in zip(members, cases):
            with self.subTest(discovery):
                self.assertEqual(member.wait(), 2)
                self.assertIn(words, member.log().splitlines()[-1])
                self.assertEqual(member.views(), [])
                self.assertNotRegex(member.log(), secrets)

    def expect_waiting(self, server, member, words):
        """The member tries for many times its join_timeout, and founds no group."""
        member.wait_for_log(words)
        began = server.requests[-1].time
        member.wait_until(lambda: server.requests[-1].time > began + 1.5, "more attempts")
        self.assertEqual(member.views(), [])


class Kubernetes(CloudTest):
    def setUp(self):
        super().setUp()
        self.api = self.serve(MockPods(self.tls))
        self.write("account/token", "first-token\n")
        self.write("account/namespace", "shop")

    def ping(self, more=""):
        return (f"KUBE_PING(masterHost=127.0.0.1;masterPort={self.api.port};saTokenFile=account/token;"
                f"caCertFile={self.certificate};port_range=2;list_interval=200;{more})")

    def test_members_meet_on_the_last_page_with_jgroups_variables_though_their_pod_is_not_ready(self):
        self.api.labels = "app=a.b/c,tier in (x, y)"
        self.api.pods = [pod(None, "Pending"), {}, {"status": 7}, pod(ready=False)]
        self.write("account/namespace", "other")
        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.api.port),
               "KUBERNETES_NAMESPACE": "shop", "KUBERNETES_LABELS": self.api.labels, "SA_TOKEN_FILE": "account/token",
               "KUBERNETES_CA_CERTIFICATE_FILE": str(self.certificate), "https_proxy": f"127.0.0.1:{free_port()}"}
        self.wait_for_group(*self.members("ABC", "kubernetes.KUBE_PING(port_range=2)", env=env))

    def test_pods_that_are_not_ready_can_be_left_out(self):
        self.api.pods = [pod(ready=False)]
        members = self.members("AB", self.ping("useNotReadyAddresses=false"))
        for member in members:
            member.wait_for_view(member.name)
        self.api.pods = [pod()]
        self.wait_for_group(*members)

    def test_a_new_token_and_a_new_authority_are_read_without_a_restart(self):
        first, = self.members("A", self.ping())
        first.wait_for_view("A")
        self.api.token = "second-token"
        first.wait_for_log("answered 401")
        self.api.stop()
        self.tls.load_cert_chain(*make_certificate(self.folder, "server"))
        self.api.start()
        self.write("account/token", "second-token")
        first.wait_for_log("discovery works again")
        self.assertNotIn("first-token", first.log())
        self.wait_for_group(first, *self.members("B", self.ping()))

    def test_a_member_founds_no_group_until_its_own_pod_is_listed(self):
        self.api.pods = [pod(phase="Failed")]
        member, = self.members("A", self.ping())
        self.expect_waiting(self.api, member, "no pod in namespace shop has this member's address 127.0.0.1")
        self.api.pods = [pod()]
        member.wait_for_view("A")

    def test_a_group_outlasts_the_server_and_a_newcomer_founds_no_other(self):
        members = self.members("AB", self.ping())
        self.wait_for_group(*members)
        self.api.answer = lambda request: (200, b"<html>a proxy's page</html>")
        late, = self.members("C", self.ping())
        late.wait_for_log("gave no list of pods")
        members[0].send("hello")
        members[1].wait_for_message("hello")
        self.api.answer = self.api.list
        self.wait_for_group(*members, late)
        self.assertEqual(len(late.views()[0]), 3)

    def test_a_member_that_is_refused_ends_with_the_cause(self):
        self.write("account/wrong", "wrong-token")
        self.write("account/broken", "broken-token\r\nX-Header: 1")
        stranger, _ = make_certificate(self.folder, "stranger")
        endless = self.serve(MockPods(self.tls))
        endless.answer = lambda request: (200, b'{"items":[],"metadata":{"continue":"more"}}')
        self.expect_refusals([(self.ping("saTokenFile=account/wrong"), "401 (Unauthorized: Bearer ***)"),
                              (self.ping("saTokenFile=account/broken"), "must be one word"),
                              (self.ping("saTokenFile=account/none"), "cannot read saTokenFile"),
                              (self.ping("namespace=other/../shop"), "a role that may list pods"),
                              (self.ping(f"caCertFile={stranger}"), "is not trusted"),
                              (self.ping("masterHost=localhost"), "is not trusted"),
                              (self.ping("caCertFile=none"), "cannot set up TLS"),
                              (self.ping(f"masterPort={endless.port}"), "narrow them down with labels"),
                              (self.ping("masterHost=127.0.0.1/x"), "must be a name or an address"),
                              ("KUBE_PING", "this is no pod")], r"\w-token")

    def test_a_client_certificate_or_plain_http_sends_no_token_unasked(self):
        certificate, key = make_certificate(self.folder, "client", "/CN=client")
        self.tls.load_verify_locations(certificate)
        self.tls.verify_mode = ssl.CERT_REQUIRED
        plain = self.serve(MockPods())
        self.api.token = plain.token = None
        common = "saTokenFile=;namespace=shop;"
        self.wait_for_group(
            *self.members("A", self.ping(f"{common}clientCertFile={certificate};clientKeyFile={key}")),
            *self.members("B", self.ping(f"{common}masterProtocol=http;masterPort={plain.port}")))
        self.assertTrue(self.api.requests and plain.requests)

    def test_the_doctor_finds_the_group_or_names_what_keeps_it_from_starting(self):
        self.members("A", self.ping())[0].wait_for_view("A")
        doctor = ["doctor", "--cluster", "test", "--wait", "2s", "--stack"]
        self.assertIn("found one group, of 1", self.covey(*doctor, self.stack(self.ping())).stdout)
        findings = self.covey_json(*doctor, self.stack(self.ping("namespace=other")), status=1)["findings"]
        self.assertEqual([finding["verdict"] for finding in findings if "403" in finding["text"]], ["problem"])


class S3(CloudTest):
    def setUp(self):
        super().setUp()
        self.bucket = self.serve(MockBucket(self.tls))

    def ping(self, more=""):
        return (f"aws.S3_PING(endpoint=https://127.0.0.1:{self.bucket.port}/;ca_file={self.certificate};"
                f"bucket_name=peers;access_key=the-id;secret_access_key={self.bucket.secret};list_interval=200;{more})")

    def test_members_meet_and_only_the_entries_of_those_that_are_gone_are_removed(self):
        folder = "a b+ü*/(x)~=/test/"
        strangers = {folder + "0.list", folder + "1_x.covey1", "other/test/127.0.0.1_1.covey1"}
        self.bucket.keys = set(strangers)
        members = self.members("ABC", self.ping("bucket_prefix=/a b+ü*//(x)~=;stale_after=1s;"
                                                "acl_grant_bucket_owner_full_control=true"))
        self.wait_for_group(*members)
        entries = {f"{folder}127.0.0.1_{self.port + offset}.covey1" for offset in range(3)}
        wait_until(lambda: self.bucket.keys == strangers | entries, "three entries")
        members[0].kill()
        self.assertEqual(members[1].stop(), 0)
        wait_until(lambda: len(self.bucket.keys) == 4, "one entry")
        self.assertLess(strangers, self.bucket.keys)
        self.assertEqual({request.headers["x-amz-acl"] for request in self.bucket.requests if request.method == "PUT"},
                         {"bucket-owner-full-control"})

    def test_temporary_keys_come_from_the_environment_and_the_bucket_can_be_in_the_host(self):
        plain = self.serve(MockBucket())
        plain.region, plain.session_token = "eu-west-1", "the/session+token=="
        env = {"AWS_ACCESS_KEY_ID": "temporary", "AWS_SECRET_ACCESS_KEY": plain.secret + "\n",
               "AWS_SESSION_TOKEN": plain.session_token, "AWS_REGION": plain.region}
        ping = (f"org.jgroups.aws.s3.NATIVE_S3_PING(endpoint=http://localhost:{plain.port};bucket_name=peers;"
                "path_style_access_enabled=false)")
        self.wait_for_group(*self.members("AB", ping, env=env))
        self.assertEqual({request.headers["Host"] for request in plain.requests}, {f"peers.localhost:{plain.port}"})
        self.members("C", self.ping("region_name=us-east-1"), env=env)[0].wait_for_view("C")

    def test_a_newcomer_waits_for_a_server_that_is_down(self):
        first, = self.members("A", self.ping())
        first.wait_for_view("A")
        self.bucket.answer = lambda request: (200, b"<ListBucketResult><Contents>")
        first.wait_for_log("gave no list of objects")
        self.bucket.answer = lambda request: (503, b"")
        late, = self.members("B", self.ping())
        self.expect_waiting(self.bucket, late, "answered 503; it will be tried again")
        self.bucket.answer = self.bucket.serve
        self.wait_for_group(first, late)
        self.assertEqual(late.views()[0], ["A", "B"])

    def test_a_member_that_is_refused_ends_with_the_cause(self):
        self.bucket.writable = False
        moved = self.serve(MockBucket())
        moved.answer = lambda request: (301, b"", ("Location", f"http://127.0.0.1:{moved.port}/followed"))
        self.expect_refusals([(self.ping("secret_access_key=wrong-secret"), "SignatureDoesNotMatch"),
                              (self.ping("session_token=wrong-secret"), "with ***"),
                              (self.ping("bucket_name=pears"), "NoSuchBucket"),
                              (self.ping(), "AccessDenied to PUT"),
                              (self.ping("ca_file="), "is not trusted"),
                              (self.ping(f"endpoint=http://127.0.0.1:{moved.port}"), "check region_name"),
                              (self.ping("access_key="), "AWS_SECRET_ACCESS_KEY; it reads no instance profile")],
                             "the-id|right/secret|wrong-secret")
        self.assertNotIn("PUT", [request.method for request in self.bucket.requests if "pears" in request.path])
        self.assertNotIn("/followed", [request.path for request in moved.requests])


class Nodes(NodeTest):
    def test_nodes_meet_through_a_bucket_and_keep_its_keys_from_their_steps(self):
        bucket = MockBucket()
        bucket.start()
        self.addCleanup(bucket.stop)
        self.enterContext(mock.patch.dict(os.environ, AWS_ACCESS_KEY_ID="the-id", AWS_SECRET_ACCESS_KEY=bucket.secret))
        self.settings |= {"property_string": f"TCP:S3_PING(location=peers;endpoint=http://127.0.0.1:{bucket.port})",
                          "node.host": "127.0.0.1", "process.show.steps": "env", "step.env.command": "env"}
        first, _ = self.cluster("a", "b")
        first.wait_for_state("completed", number := first.submit("show"))
        self.assertIn("COVEY_NODE=", first.result(number))
        self.assertNotIn(bucket.secret, first.result(number) + first.log())


class Stacks(SystemTest):
    def attributes(self, layer, *arguments, **options):
        return self.covey_json("stack", "check", f"TCP(bind_port=7800):{layer}", *arguments,
                               **options)["layers"][1]["attributes"]

    def test_the_attributes_of_the_older_s3_ping_are_read(self):
        old = "org.jgroups.protocols.S3_PING(location=peers;host=s3.test;skip_bucket_existence_check=true;"
        self.assertEqual(self.attributes(old + ")")["endpoint"], "https://s3.test")
        attributes = self.attributes(old + "port=9000;use_ssl=false;prefix=${unset})")
        self.assertEqual((attributes["bucket_name"], attributes["endpoint"]), ("peers", "http://s3.test:9000"))

    def test_keys_are_masked(self):
        stack = "TCP:S3_PING(location=b;access_key=hidden1;secret_access_key=hidden2):KUBE_PING"
        env = {"AWS_SESSION_TOKEN": "hidden3", "AWS_ACCESS_KEY_ID": "hidden4",
               "KUBERNETES_CLIENT_KEY_PASSWORD": "hidden5"}
        for flag in ("--json", "--all"):
            self.assertNotIn("hidden", self.covey("stack", "check", flag, stack, env=env).stdout)

    def test_what_cannot_be_kept_is_refused(self):
        for layer, words in (("S3_PING", "needs bucket_name"),
                             ("S3_PING(location=a/b)", "a folder goes in bucket_prefix"),
                             ("S3_PING(location=b;bucket_prefix=a/../c)", "bucket_prefix"),
                             ("S3_PING(location=b;region_name=x.test/)", "region_name"),
                             ("S3_PING(location=b;endpoint=s3.test)", "endpoint must be"),
                             ("S3_PING(location=b;endpoint=https://me:hidden@s3.test)", "endpoint must be"),
                             ("S3_PING(location=b;pre_signed_put_url=https://s3.test/?hidden)", "use access_key"),
                             ("S3_PING(location=b;prefix=p)", "name it in bucket_name"),
                             ("S3_PING(location=b;kms_key_id=k)", "default encryption"),
                             ("KUBE_PING(split_clusters_during_rolling_update=true)", "the cluster's name"),
                             ("KUBE_PING(clientCertFile=c;masterProtocol=http)", "needs masterProtocol=https")):
            error = self.covey("stack", "check", f"TCP:{layer}", status=2).stderr
            self.assertIn(words, error)
            self.assertNotIn("hidden", error)

    def test_kube_ping_needs_a_bind_port(self):
        stack = "TCP(bind_addr=127.0.0.1):KUBE_PING(masterHost=127.0.0.1)"
        self.assertIn("KUBE_PING needs the transport's bind_port", self.covey("stack", "check", stack).stdout)
        self.assertIn("bind_port", self.covey("member", "--stack", stack, status=2).stderr)

    def test_config_check_refuses_what_would_stop_a_node(self):
        kube, s3 = "KUBE_PING(masterHost=127.0.0.1", "S3_PING(location=b;endpoint=https://127.0.0.1:1"
        for port, layer, words in ((0, kube + ")", "bind_port"),
                                   (7800, "KUBE_PING", "this is no pod"),
                                   (7800, kube + ";saTokenFile=none)", "cannot read saTokenFile"),
                                   (7800, s3 + ")", "AWS_ACCESS_KEY_ID"),
                                   (7800, s3 + ";access_key=hidden;secret_access_key=hidden;ca_file=none)", "ca_file")):
            stack = f"TCP(bind_addr=127.0.0.1;bind_port={port}):{layer}"
            done = self.covey("config", "check", "-D", f"property_string={stack}", status=2)
            self.assertIn(words, done.stderr)
            self.assertNotIn("hidden", done.stdout + done.stderr)

    def test_the_simulator_and_a_transport_without_addresses_need_no_server(self):
        layers = "KUBE_PING:S3_PING(location=peers;endpoint=http://127.0.0.1:1)"
        done = self.covey("simulate", "--seeds", 1, "--stack", f"TCP:{layers}")
        self.assertRegex(done.stderr, "(?s)KUBE_PING is replaced.*S3_PING is replaced")
        self.member("A", f"SHARED_LOOPBACK:{layers}:GMS(join_timeout=20)").wait_for_view("A")
