"""What BPML's elements and functions mean, through `covey process run`."""

from support.bpml import BpmlTest, XPath, assign, invoke, operation, process, rule, sequence, tagged, while_loop


def texts(data, path):
    return [each.text for each in data.findall(path)]


def fault(code):
    return operation("BPExceptionService", exceptionCode=code)


class AssignTest(BpmlTest):

    def test_paths_are_created_overwritten_and_appended_to(self):
        data = self.data(assign("a/b", 1), assign("/ProcessData/a/b", 2), assign("a/b", 3, True),
                         assign("a/b/@id", "x"), assign("a/b[1]", 4), assign("a/b[3]", 5),
                         assign("nested", XPath("a/b[2]")), assign("marks", XPath("a/b/@id")), assign("gone", "old"),
                         assign("gone", XPath("missing")))
        self.assertEqual([(each.text, each.get("id")) for each in data.findall("a/b")], [("4", None), ("3", "x"),
                                                                                         ("5", None)])
        self.assertEqual((data.findtext("nested/b"), data.find("marks").get("id"), data.findtext("gone")),
                         ("3", "x", ""))

    def test_numbers_are_written_out_in_full(self):
        self.assertEqual(
            self.values(assign("a", XPath("1700000000000 + 1")), assign("b", XPath("concat(a * 1000, '')")),
                        assign("c", XPath("19.99 * 3")), assign("d", XPath("1 div 0"))), {
                            "a": "1700000000001",
                            "b": "1700000000001000",
                            "c": "59.97",
                            "d": "Infinity"
                        })

    def test_functions_of_strings_take_large_numbers_whole(self):
        paths = {
            "a": "substring(3000000000 + 1, 2)",
            "b": "string-length(3000000000)",
            "c": "translate(12345678901.5, '.', ',')"
        }
        self.assertEqual(self.values(*(assign(to, XPath(path)) for to, path in paths.items())), {
            "a": "000000001",
            "b": "10",
            "c": "12345678901,5"
        })

    def test_namespaces_can_be_asked_for_and_survive_being_saved(self):
        values = self.values(assign(".", XPath("DocToDOM(PrimaryDocument)")),
                             operation("SleepService", MSEC_SLEEP_INTERVAL=1),
                             assign("uri", XPath("namespace-uri(s:*/s:b)")),
                             document='<s:a xmlns:s="urn:x?a&amp;b"><s:b/></s:a>')
        self.assertEqual(values["uri"], "urn:x?a&b")

    def test_a_dtd_cannot_multiply_a_document(self):
        self.halts("DTDs are turned off",
                   assign(".", XPath("DocToDOM(PrimaryDocument)")),
                   document='<!DOCTYPE a [<!ATTLIST a xmlns CDATA "long">]><a/>')

    def test_text_survives_being_saved(self):
        text = " <a> & \"é\" \t😀 "
        saved = operation("SleepService", MSEC_SLEEP_INTERVAL=1)
        data = self.data(assign("t", text), assign("u/@v", text), assign("laid_out", "\n   one\n two\n  "), saved)
        self.assertEqual((data.findtext("t"), data.find("u").get("v"), data.findtext("laid_out")),
                         (text, text, "one\n two"))

    def test_the_assign_service_sees_its_own_assigns_and_beats_the_wildcard(self):
        data = self.data(
            assign("n", 1), assign("list/item", "a"),
            operation("AssignService", assign("list/item", "b", True), n=XPath("n + 1"), m=XPath("/ProcessData/n * 2")),
            operation("AssignService", p=XPath("m + 1"), q=XPath("p + 1"), reply=assign("only", XPath("/in/q/text()"))))
        self.assertEqual([each.tag for each in data], ["n", "list", "m", "only"])
        self.assertEqual((texts(data, "list/item"), data.findtext("m"), data.findtext("only")), (["a", "b"], "4", "6"))

    def test_if_leaves_the_other_branch_alone(self):
        self.assertEqual(
            self.values(assign("a", XPath("if(PrimaryDocument, DocToDOM(PrimaryDocument)/x, if(1 = 2, 'y', 'n'))"))),
            {"a": "n"})

    def test_documents_become_process_data_and_back(self):
        order = '<?xml version="1.0"?><s:order xmlns:s="urn:s" xmlns="urn:d"><!-- c --><id>7</id></s:order>'
        paths = {
            "below": "DocToDOM(PrimaryDocument)/id/text()",
            "named": "DocToDOM(PrimaryDocument)/s:order/id/text()",
            "local": "local-name(DocToDOM(PrimaryDocument, 'false', 'false'))"
        }
        self.assertEqual(self.values(*(assign(to, XPath(path)) for to, path in paths.items()), document=order), {
            "PrimaryDocument": "",
            "below": "7",
            "named": "7",
            "local": "order"
        })
        self.assertIn(
            '<id xmlns:s="urn:s" xmlns="urn:d">8</id>',
            self.output(assign(".", XPath("DocToDOM(PrimaryDocument)")),
                        assign("s:order/id", 8),
                        operation("SleepService", MSEC_SLEEP_INTERVAL=1),
                        assign(".", XPath("DOMToDoc(s:order/id, 'PrimaryDocument')")),
                        document=order))

    def test_entities_are_refused(self):
        secret = self.write("secret", "hidden")
        for document in (f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret}">]><a>&e;</a>',
                         '<!DOCTYPE a SYSTEM "a.dtd"><a>&e;</a>'):
            self.halts("ntit", assign(".", XPath("DocToDOM(PrimaryDocument)")), document=document)

    def test_properties(self):
        self.write("props/site.properties", "folder = /data\n")
        values = self.values(assign("a", XPath("sci-get-property('site', 'folder')")),
                             assign("b", XPath("sci-set-property('k', 'v')")),
                             assign("c", XPath("sci-get-property('sciGlobalProcess', 'k')")),
                             keys={"process.properties": "props"})
        self.assertEqual(values, {"a": "/data", "b": "v", "c": "v"})
        self.halts("cannot be read",
                   assign("a", XPath("sci-get-property('other', 'k')")),
                   keys={"process.properties": "props"})


class ControlTest(BpmlTest):

    def test_the_first_case_that_hits_runs(self):
        cases = ('<case ref="both" activity="a"/><case ref="both" negative="true" activity="b"/>'
                 '<case ref="one" activity="c"/>')
        choice = tagged("choice",
                        tagged("select", cases),
                        *(sequence(assign("took", name, True), name=name) for name in "abc"),
                        name="pick")
        done = self.run_file(assign("n", 1), choice, rules=rule("both", "n = 1", "n = 2") + rule("one", "n = 1"))
        self.assertEqual(done.stdout.count("<took>"), 1)
        self.assertIn("pick: chose b, as the rule both does not hold", done.stderr)

    def test_a_fault_goes_to_the_nearest_handler_with_its_code(self):
        inner = sequence(fault("late"), assign("skipped", 1), tagged("onFault", assign("wrong", 1), code="other"))
        outer = sequence(
            inner, assign("skipped", 1), tagged("onFault", assign("wrong", 1)),
            tagged("onFault",
                   assign("seen", XPath("ERROR_SERVICE/ADV_STATUS[last()]/text()")),
                   fault("again"),
                   code="late"))
        values = self.values(
            sequence(outer, tagged("onFault", assign("second", XPath("count(ERROR_SERVICE/ADV_STATUS)")))),
            assign("after", 1))
        del values["Prev_NotSuccess_Adv_Status"]
        self.assertEqual(values, {"seen": "late", "second": "2", "after": "1"})

    def test_a_fault_without_a_handler_halts_at_its_line(self):
        self.halts("BPExceptionService, at line 2 of main: no partner", operation("AssignService"), fault("no partner"))

    def test_branches_have_their_own_data_which_is_merged(self):

        def branch(name):
            return sequence(assign(f"result/{name}", XPath("count(//item)")), assign("list/item", name, True),
                            assign("shared", name))

        done = self.run_file(assign("list/item", "0"), assign("gone", 1),
                             tagged("all", branch("a"), branch("b"), operation("ReleaseService", TARGET="gone")))
        self.assertEqual(
            "".join(done.stdout.split()), "<ProcessData><list><item>0</item><item>a</item><item>b</item></list>"
            "<result><a>1</a><b>1</b></result><shared>b</shared></ProcessData>")
        self.assertIn("several branches have changed shared", done.stderr)

    def test_branches_may_change_different_items_of_a_list(self):
        branches = operation("ReleaseService", TARGET="i[1]"), assign("i[3]", "x"), operation("ReleaseService",
                                                                                              TARGET="i[2]")
        data = self.data(*(assign("i", number, True) for number in range(4)), tagged("all", *branches))
        self.assertEqual(texts(data, "i"), ["x", "3"])

    def test_slow_operations_of_branches_overlap(self):
        keys = {
            f"step.{own}.command": f"sh -c 'touch {own}; until test -e {other}; do sleep 0.01; done'"
            for own, other in ("ab", "ba")
        }
        self.assertEqual(self.values(tagged("all", operation("a"), operation("b")), assign("met", 1), keys=keys),
                         {"met": "1"})

    def test_a_branchs_fault_waits_for_the_others(self):
        slow = sequence(operation("SleepService", MSEC_SLEEP_INTERVAL=20), assign("slow", "done"))
        values = self.values(
            tagged("all", fault("x"), slow, tagged("onFault", assign("saw", XPath("string(slow)")), code="x")))
        self.assertEqual(values["saw"], "done")

    def test_limits_halt(self):
        grow = while_loop("yes", assign("a", XPath("concat(a, a, 'x')")))
        self.halts("over its limit of 16 MiB", grow, rules=rule("yes", "true()"))
        self.halts("elements deep",
                   assign("a", 1),
                   while_loop("yes", assign("a", XPath("a"))),
                   rules=rule("yes", "true()"))
        self.halts("inline sub-processes may be 100 deep", invoke("main", "INLINE"))
        self.halts("sub-processes may be 100 deep", invoke("main", "SYNC"))


class ChildrenTest(BpmlTest):

    def child(self, *activities):
        self.write("child.bpml", process(*activities))

    def test_a_synchronous_child_gives_back_what_it_has_changed(self):
        self.child(assign("twice", XPath("n * 2")), operation("shout"))
        self.assertEqual(
            self.values(assign("n", 2), invoke("child", "SYNC"), document="a", keys={"step.shout.command": "tr a A"}), {
                "PrimaryDocument": "",
                "n": "2",
                "INVOKE_ID_LIST": "2",
                "twice": "4"
            })
        self.assertEqual((self.folder / "output").read_text(), "A")

    def test_messages_to_child_and_parent_limit_what_travels(self):
        self.child(assign("private", 1), assign("message_to_parent/saw", XPath("concat(count(hidden), given, listed)")))
        values = self.values(assign("hidden", 1), assign("message_to_child/given", "g"),
                             invoke("child", "SYNC", PARM_LIST="listed=l"))
        self.assertEqual(values, {"hidden": "1", "INVOKE_ID_LIST": "2", "saw": "0gl"})

    def test_a_list_of_steps_can_be_a_child(self):
        keys = {"process.list.steps": "shout", "step.shout.command": "tr a A"}
        self.assertEqual(self.output(invoke("list", "SYNC"), document="a", keys=keys), "A")

    def test_a_childs_fault_reaches_a_handler_and_otherwise_halts_the_child(self):
        self.child(fault("bad order"))
        for mode in ("SYNC", "INLINE"):
            self.assertIn("caught",
                          self.values(invoke("child", mode), tagged("onFault", assign("caught", 1), code="bad order")))
        self.halts("its child child has halted", invoke("child", "SYNC"))

    def test_join_takes_the_spawned_children_in_order(self):
        self.child(operation("SleepService", MSEC_SLEEP_INTERVAL=XPath("60 - 20 * n")),
                   assign("last", XPath("n/text()")))
        spawns = while_loop("more", assign("n", XPath("n + 1")), '<spawn ref="child"/>')
        values = self.values(assign("n", 0),
                             spawns,
                             assign("n", "own"),
                             '<join ref="child"/>',
                             rules=rule("more", "n < 3"))
        self.assertEqual((values["n"], values["last"]), ("own", "3"))

    def test_join_merges_and_may_stand_in_an_inline_process(self):
        self.child(assign("r/own", XPath("n/text()"), True))
        self.write("joiner.bpml", process("<join/>"))
        spawn = '<spawn ref="child"/>'
        data = self.data(assign("r/p", "old"), assign("n", 1), spawn, assign("n", 2), spawn, assign("r/p", "new"),
                         invoke("joiner", "INLINE"))
        self.assertEqual(texts(data, "r/*"), ["new", "1", "2"])

    def test_which_branch_joins_a_child_and_in_what_order_does_not_depend_on_timing(self):
        def spawn(name):
            return assign("n", name) + '<spawn ref="child"/>'

        self.child(assign("r", XPath("n/text()"), True))
        slow = operation("SleepService", MSEC_SLEEP_INTERVAL=30)
        branches = sequence(slow, "<join/>", spawn("a")), sequence("<join/>", spawn("b"))
        data = self.data(spawn("before"), tagged("all", *branches), "<join/>")
        self.assertEqual(texts(data, "r"), ["before", "a", "b"])

    def test_messages_are_kept_until_they_are_consumed(self):

        def produce(to, message, value):
            return tagged("produce", f'<participant name="{to}"/>',
                          tagged("output", assign("text", value), message=message))

        self.child(operation("SleepService", MSEC_SLEEP_INTERVAL=10),
                   '<consume><participant name="main"/><input message="ask"/></consume>',
                   produce("main", "answer", XPath("concat(text, '!')")))
        consume = '<consume><input message="answer"/></consume>'
        self.assertEqual(self.values(produce("child", "ask", "hi"), '<spawn ref="child"/>', consume)["text"], "hi!")
        self.halts("waits for the message answer for ever", consume)
