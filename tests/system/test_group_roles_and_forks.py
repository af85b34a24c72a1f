"""Roles and forks between real processes, and the fork stacks of JGroups' files."""

from pathlib import Path

from support import COVEY, SystemTest, free_port


def with_fork_stack(protocols, main=""):
    return (f'<config><UDP/><PING/>{main}<FORK><fork-stacks><fork-stack id="mine"><config>{protocols}</config>'
            '</fork-stack></fork-stacks></FORK></config>')


class RolesAndForks(SystemTest):
    def setUp(self):
        super().setUp()
        port = free_port(3)
        self.stack = (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=2):"
                      f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=2):FD_SOCK:FD_ALL(timeout=60s)")

    def example(self, name, layers=""):
        return self.start(self.stack + layers, program=Path(COVEY).with_name(f"example_{name}"))

    def shown(self, process, text, times=1):
        process.wait_until(lambda: sum(text in line for line in process.lines()) >= times, repr(text))

    def test_the_lead_moves_and_an_observer_sees_it_all(self):
        observer = self.member("watch", self.stack, "--observer", cluster="roles")
        observer.wait_for_view("watch")
        first = self.example("roles", ":GMS(join_timeout=30s)")
        self.shown(first, "leading in term")
        first.write("resign\n")
        self.shown(first, "refused: not_member")
        second = self.example("roles", ":GMS(join_timeout=30s)")
        self.shown(first, "3 members, 1 observing")
        first.write("resign\n")
        self.shown(second, "leading in term")
        self.shown(first, "no longer leading")
        second.write("rest\ntired\n")
        self.shown(first, "leading in term", 2)
        self.shown(first, "is tired")
        observer.wait_until(lambda: "metadata" in observer.events()[-1], "the new metadata")
        view = observer.events()[-1]
        resting = view["members"][2]
        self.assertEqual((view["creator"], view["observers"]), ("watch", ["watch"]))
        self.assertEqual((view["ineligible"], view["changed"]), ([resting], [resting]))
        self.assertEqual(view["metadata"], {resting: {"status": "tired"}})

    def test_forks_share_a_port_with_a_member_that_opens_none(self):
        plain = self.member("plain", self.stack + ":FORK", cluster="forks")
        plain.wait_for_view("plain")
        one, other = (self.example("forks", ":FORK:GMS(join_timeout=30s)") for _ in range(2))
        self.shown(one, "3 members")
        one.write("hello\n?\n")
        self.shown(other, ": hello")
        self.shown(one, "2 answered, 1 have no such fork")
        plain.wait_until(lambda: "which is not open here" in plain.log(), "the warning")
        self.assertEqual(plain.messages(), [])


class ForkStacks(SystemTest):
    def notes(self, stack):
        return "\n".join(self.covey_json("stack", "check", stack)["notes"])

    def test_what_the_main_stack_has_is_provided_and_the_harmless_rest_is_ignored(self):
        notes = self.notes(with_fork_stack('<SEQUENCER threshold="3"/><UFC/><COMPRESS/><STATS/>', "<SEQUENCER/>"))
        self.assertIn("SEQUENCER in the fork stack mine by SEQUENCER", notes)
        self.assertIn("UFC in the fork stack mine by UNICAST", notes)
        self.assertRegex(notes, r"Ignored .*threshold.*COMPRESS in the fork stack mine")
        self.assertRegex(notes, r"Ignored .*STATS in the fork stack mine")

    def test_what_a_fork_would_silently_lack_is_refused(self):
        for protocols, main, words in (
                ("<SEQUENCER/>", "", "name it in the main stack"),
                ("<SYM_ENCRYPT/>", "", "only in the main stack"),
                ("<pbcast.STATE/>", "<pbcast.STATE/>", "only the main channel has a state"),
                ("<com.example.MINE/>", "", "unknown"),
                ("<SASL/>", "", "use AUTH")):
            with self.subTest(protocols):
                error = self.covey("stack", "check", with_fork_stack(protocols, main), status=2).stderr
                self.assertIn("in the fork stack mine is not supported", error)
                self.assertIn(words, error)

    def test_a_file_of_fork_stacks_is_read_beside_the_stack(self):
        folder = self.folder
        (folder / "main.xml").write_text('<config><UDP/><FORK config="forks.xml"/></config>')
        self.assertIn("neither beside", self.covey("stack", "check", folder / "main.xml", status=2).stderr)
        (folder / "forks.xml").write_text("<fork-stacks><stack/></fork-stacks>")
        self.assertIn("where <fork-stack> belongs", self.covey("stack", "check", folder / "main.xml", status=2).stderr)
        (folder / "forks.xml").write_text('<fork-stacks><fork-stack id="a"><config><MFC/></config></fork-stack>'
                                          "</fork-stacks>")
        self.assertIn("MFC in the fork stack a by NAKACK", self.notes(folder / "main.xml"))
