"""`covey process check`, and BPML files as people save them."""

from support import SystemTest
from support.bpml import XPath, assign, operation, process, rule, sequence, tagged


class CheckTest(SystemTest):

    def findings(self, text, *words, status=0):
        self.write("p.bpml", text)
        found = self.covey_json("process", "check", *words, "p.bpml", status=status)["files"][0]["findings"]
        return "\n".join(f"{each['line']} {each['kind']}: {each['text']}" for each in found)

    def test_what_is_wrong_is_refused_with_its_line(self):
        choice = '<choice><select><case ref="r" activity="b"/></select><sequence name="a"/></choice>'
        for body, cause in {
                "<sequence>": "malformed",
                "<asign/>": "did you mean <assign>",
                '<assign to="a" form="b"/>': "did you mean from",
                assign("a", XPath("a[")): "never closed",
                assign("a", XPath("a b")): "not valid",
                assign("a", XPath("$v")): "variables",
                assign("a", XPath("concta(1, 2)")): "did you mean concat",
                assign("a", XPath("if(1, 2)")): "takes 3 arguments",
                choice: "no rule r",
                '<repeat ref="x"/>': "encloses this repeat",
                '<consume><input message="m"/></consume><consume><participant name="p"/><input message="m"/></consume>':
                "every <consume>",
                "<operation/>": "needs a <participant>",
                '<sequence name="s"><all><repeat ref="s"/></all></sequence>': "cannot leave a branch",
                "<sequence>" * 150 + "</sequence>" * 150: "nested 100 deep",
                '<sequence>assign to="a"/></sequence>': "stray text",
        }.items():
            with self.subTest(cause):
                self.assertRegex(self.findings(f"<process><sequence>\n{body}</sequence></process>", status=2),
                                 f"(?m)^2 wrong: .*{cause}")

    def test_what_is_doubtful_or_unbound_still_loads(self):
        found = self.findings(
            process(assign("End Session", 1),
                    assign("a", XPath("Item/text")),
                    assign("b", XPath("d/@SCIObjectId")),
                    operation("JavaTask"),
                    operation("Files", Action="FS_EXTRACT", extractionFolder="x"),
                    operation("LockService", CLEAR_ON_START_UP="true"),
                    '<spawn ref="other"/>',
                    sequence('<repeat ref="s"/>', operation("Never"), name="s"),
                    rules=rule("spare", "1")))
        for part in ("rule spare is not used", "always fails", "text() is probably meant", "write SCIObjectID",
                     "must be rewritten", "service.Files.type=fileSystem", "ignores CLEAR_ON_START_UP",
                     "process other is not known", "never runs"):
            self.assertIn(part, found)
        self.assertNotIn("Never needs", found)

    def test_settings_bind_participants(self):
        self.assertEqual(
            self.findings(process(operation("a"), operation("b.c")), "-D", "step.a.command=true", "-D",
                          "service.b.c.type=sleep"), "")
        self.write("p.bpml", process(operation("b")))
        for key, cause in (("service.b.type=slep", "expected one of"), ("service.XSLTService.foldr=x",
                                                                        "did you mean folder")):
            self.assertIn(cause, self.covey("process", "check", "-D", key, "p.bpml", status=2).stderr)

    def test_a_folder_is_reported_whole(self):
        self.write("all/good.bpml", process(assign("a", 1)))
        self.write("all/._good.bpml", b"\0\5")
        self.write("all/open.BPML", process(operation("x")))
        self.write("all/bad.bpml", "process>")
        done = self.covey("process", "check", "all", status=2)
        self.assertIn("all/bad.bpml:1: wrong", done.stderr)
        self.assertIn("Ready to run: 1. To be bound: 1. Wrong: 1.", done.stdout)
        self.assertIn("bad.bpml:1:", self.covey("config", "check", "-D", "process.folder=all", status=2).stdout)

    def test_a_file_gives_the_same_however_it_was_saved(self):
        text = '<?xml version="1.0" encoding="UTF-8"?>\n' + tagged(
            "process", sequence(assign("a", "Größe\nzwei")), xmlns="urn:bpml")
        saved = [
            text.encode(),
            text.encode("utf-8-sig"),
            text.encode("utf-16"),
            text.encode("latin-1"),
            text.replace("\n", "\r\n").encode(), ("\n\n" + text).encode()
        ]
        results = {self.covey("process", "run", self.write("p.bpml", each)).stdout for each in saved}
        self.assertEqual(results, {"<ProcessData>\n  <a>Größe\nzwei</a>\n</ProcessData>\n"})
