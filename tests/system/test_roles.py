"""Named tokens, and what each role may do."""

import json
import os
import threading

from support.http import BATCH, SUBMIT, HttpTest, bearer, call

ROLES = ("viewer", "submitter", "operator", "admin")
LIST = "# name role token\n\n" + "".join(f"a-{role}\t{role}  secret-of-the-{role}\r\n" for role in ROLES)

LEAST_ROLES = (
    *(("GET", f"/api/v1/{path}", "viewer") for path in ("status", "settings", "instances/1/document", "audit")),
    ("GET", "/metrics", "viewer"), ("POST", SUBMIT, "submitter"), ("POST", BATCH, "submitter"),
    *(("POST", f"/api/v1/instances/{one}{verb}", "operator")
      for one in ("", "1/") for verb in ("resume", "restart", "terminate")),
    *(("POST", f"/api/v1/agents/sweep/{verb}", "operator")
      for verb in ("trigger", "pause", "resume", "replay", "dismiss")),
    ("POST", "/api/v1/queues/4/pause", "operator"), ("POST", "/api/v1/queues/4/resume", "operator"),
    ("POST", "/api/v1/instances/move", "operator"), ("GET", "/api/v1/versions", "viewer"),
    ("GET", "/api/v1/plugins", "viewer"), ("POST", "/api/v1/plugins", "admin"),
    ("POST", "/api/v1/plugins/gate/remove", "admin"),
    ("POST", "/api/v1/processes/deploy", "admin"), ("POST", "/api/v1/processes/undeploy", "admin"),
    ("POST", "/api/v1/settings", "admin"), ("POST", "/api/v1/processes/reload", "admin"))


def status_with(node, token):
    return call(node, "GET", "/api/v1/status", None, bearer(token)).status


class Roles(HttpTest):
    def replace(self, name, text):
        self.write("new", text).rename(self.folder / name)

    def test_each_route_takes_its_role_and_those_above(self):
        self.define_agent("sweep", 1)
        node = self.lone_node("one", {"admin.tokenListFile": self.write("tokens", LIST)})
        for method, path, least in LEAST_ROLES:
            self.assertEqual(call(node, method, path).status, 401)
            for role in ROLES:
                with self.subTest(path, role=role):
                    reply = call(node, method, path, None, bearer(f"secret-of-the-{role}"))
                    if ROLES.index(role) < ROLES.index(least):
                        self.refused(reply, 403, f"needs the role {least}, and the token of a-{role} has the role")
                    else:
                        self.assertNotIn(reply.status, (401, 403))
        drain = ("drain", "--node", node.url)
        refusal = self.covey(*drain, env={"COVEY_TOKEN": "secret-of-the-submitter"}, status=1)
        self.assertIn("role operator", refusal.stderr)
        self.covey(*drain, env={"COVEY_TOKEN": "secret-of-the-operator"})
        self.assertEqual(node.wait(), 0)
        self.assertNotIn("secret-of", node.log())

    def test_the_single_token_is_an_admins_and_is_taken_letter_for_letter(self):
        token = "0123456789%41+%zz&\"#"
        node = self.lone_node("one", {"admin.tokenFile": self.write("token", token),
                                      "admin.tokenListFile": self.write("tokens", "val viewer viewer-0123456789")})
        self.covey("config", "set", "--node", node.url, "--token-file", "token", "MaxThreads=3")
        self.assertEqual([status_with(node, each) for each in (token, token.replace("%41", "A"), "viewer-0123456789")],
                         [200, 401, 200])
        mistaken = self.covey("status", "--node", node.url, "--token-file", "tokens", status=2)
        self.assertIn("one token alone", mistaken.stderr)

    def test_a_bad_list_is_refused_by_the_check_and_the_node_without_being_quoted(self):
        admin = "ada admin secret-0123456789\n"
        for text, words in ((admin + "secret-9876543210", "tokens:2: a line is NAME ROLE TOKEN"),
                            (admin + "bob secret-9876543210 viewer", "tokens:2: the second word is the role"),
                            (admin + "bob viewer secret-", "16 to 1024"),
                            (admin + "user:root viewer secret-9876543210", "a name is"),
                            (admin + "bob viewer secret-0123456789", "ada has the same token"),
                            (admin + "ada viewer secret-9876543210", "has the role admin already"),
                            ("bob operator secret-9876543210", "has no admin"), ("", "has no admin")):
            with self.subTest(words):
                self.write("tokens", text)
                checked = self.covey("config", "check", "-D", "admin.tokenListFile=tokens", status=2)
                node = self.launch("one", {"admin.tokenListFile": "tokens"})
                self.assertEqual(node.wait(), 2)
                for said in (checked.stdout + checked.stderr, node.log()):
                    self.assertIn(words, said)
                    self.assertNotIn("secret-", said)
        self.write("tokens", admin)
        for setting, words in (("admin.tokenListFile=", "empty"), ("admin.tokenList=tokens", "admin.tokenListFile"),
                               ("admin.tokenFile=tokens", "belong in admin.tokenListFile")):
            self.assertIn(words, self.covey("config", "check", "-D", setting, status=2).stderr)
        self.covey("config", "check", "-Dadmin.tokenListFile=tokens", "-Dadmin.host=0.0.0.0",
                   "-Dadmin.behindTlsProxy=true")

    def test_tokens_follow_their_files_and_a_bad_file_changes_nothing(self):
        node = self.lone_node("one", {"admin.tokenFile": self.write("token", "first-0123456789"),
                                      "admin.tokenListFile": self.write("tokens", "bob viewer bobs-token-0123456789")})
        self.replace("token", "second-0123456789")
        self.replace("tokens", "eve viewer eves-token-0123456789")
        for revoked in ("bobs-token-0123456789", "first-0123456789"):
            node.wait_until(lambda: status_with(node, revoked) == 401, "the revocation")
        self.assertEqual(status_with(node, "second-0123456789"), 200)

        def warnings():
            reply = call(node, "GET", "/api/v1/status", None, bearer("eves-token-0123456789"))
            return str(json.loads(reply.body)["warnings"])
        (self.folder / "tokens").unlink()
        node.wait_for_log("the previous tokens stay in use")
        self.assertIn("admin.tokenListFile", warnings())
        self.assertEqual(call(node, "GET", "/api/v1/status").status, 401)
        self.replace("tokens", "eve viewer eves-token-0123456789")
        node.wait_until(lambda: "admin.tokenListFile" not in warnings(), "the end of the warning")

    def test_a_fault_in_one_file_does_not_hold_up_a_revocation_in_the_other(self):
        node = self.lone_node("one", {"admin.tokenFile": self.write("token", "first-0123456789"),
                                      "admin.tokenListFile": self.write("tokens", "bob viewer bobs-token-0123456789")})
        self.replace("token", "short")
        self.replace("tokens", "eve viewer eves-token-0123456789")
        node.wait_until(lambda: status_with(node, "bobs-token-0123456789") == 401, "the revocation in the list")
        self.assertEqual(status_with(node, "first-0123456789"), 200)
        self.replace("tokens", "wrong")
        self.replace("token", "second-0123456789")
        node.wait_until(lambda: status_with(node, "first-0123456789") == 401, "the revocation of the single token")
        self.assertEqual([status_with(node, each) for each in ("second-0123456789", "eves-token-0123456789")],
                         [200, 200])

    def test_only_an_admin_moves_instances_to_an_earlier_version(self):
        self.settings["admin.tokenListFile"] = self.write("tokens", LIST)

        def post(path, role):
            return call(node, "POST", f"/api/v1/{path}", b"", bearer(f"secret-of-the-{role}"))
        node = self.lone_node("one")
        post("queues/4/pause?on=*", "operator")
        post("instances?process=work", "operator")
        self.assertEqual(node.stop(), 0)
        self.define("work", "a", "b")
        node = self.lone_node("one")
        self.assertEqual(json.loads(post("instances/move?id=1&version=2", "operator").body), {"changed": 1})
        for selection in ("id=1", "process=work"):
            self.refused(post(f"instances/move?{selection}&version=1", "operator"), 403, "role admin")
        self.assertEqual(json.loads(post("instances/move?id=1&version=1", "admin").body), {"changed": 1})

    def test_a_stored_pause_reaches_a_node_that_refuses_orders(self):
        one = self.node("one", {"admin.token": "secret-of-node-one"})
        two = self.node("two", {"admin.token": "secret-of-node-two"})

        def ask(node, method, path):
            return json.loads(call(node, method, f"/api/v1/{path}", None, bearer(f"secret-of-node-{node.name}")).body)
        one.wait_until(lambda: "in common" in str(ask(one, "POST", "queues/2/pause?on=two")), "the refusal")
        self.assertRegex(ask(one, "GET", "audit")["entries"][-1]["outcome"], "^refused: .*in common")
        self.assertEqual([each["error"] for each in ask(one, "POST", "queues/2/pause?on=*")["nodes"]], ["", ""])
        two.wait_for_log("queue 2 is paused on all nodes")
        # The store does not change here, so nothing undoes a pause that the node has of its own.
        ask(two, "POST", "queues/3/pause")
        self.assertIn("in common", ask(one, "POST", "queues/3/resume?on=*")["nodes"][1]["error"])

    def test_a_token_from_a_pipe_is_read_once(self):
        os.mkfifo(self.folder / "pipe")
        threading.Thread(target=(self.folder / "pipe").write_text, args=["piped-0123456789"], daemon=True).start()
        node = self.lone_node("one", {"admin.tokenFile": "pipe", "admin.tokenListFile": self.write("tokens", "")})
        self.replace("tokens", "eve viewer eves-token-0123456789")
        node.wait_until(lambda: status_with(node, "eves-token-0123456789") == 200, "the new token")
        self.assertEqual(status_with(node, "piped-0123456789"), 200)

    def test_nodes_steer_each_other_only_with_an_admins_token_in_common(self):
        shared = "ada admin secret-of-the-admin\n"
        one = self.node("one", {"admin.tokenListFile": self.write("one", LIST)})
        self.node("two", {"admin.tokenListFile": self.write("two", "own admin secret-of-node-two\n" + shared)})
        self.node("three", {"admin.tokenListFile": self.write("three", "own admin secret-of-the-operator\n")})

        def errors():
            reply = call(one, "POST", "/api/v1/settings?on=*", '{"settings": {"MaxThreads": 3}}',
                         bearer("secret-of-the-admin"))
            found = {each["name"]: each["error"] for each in json.loads(reply.body)["nodes"]}
            return found if len(found) == 3 and "no answer" not in str(found) else None
        found = one.wait_until(errors, "the answers of all three")
        self.assertEqual((found["one"], found["two"]), ("", ""))
        self.assertIn("no admin's token in common", found["three"])
        self.replace("three", shared)
        one.wait_until(lambda: errors() == {"one": "", "two": "", "three": ""}, "the third node to obey")
