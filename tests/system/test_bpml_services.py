"""The built-in services and bound participants, through `covey process run`."""

import json
import os
import shutil
import sqlite3
from pathlib import Path
from unittest import mock

from support.bpml import BpmlTest, XPath, assign, operation, rule, sequence, tagged, while_loop
from support.handler import Handler
from support.postgres import odbc_url, shared_postgres

LOAD = assign(".", XPath("DocToDOM(PrimaryDocument)"))


class BoundTest(BpmlTest):

    def test_a_command_gets_the_document_and_the_parameters(self):
        keys = {
            "step.say.command":
            """sh -c 'cat; printf "|%s" "$COVEY_PARAM_a_b" "$COVEY_PARAM_carried" "$COVEY_PARAM_set"'""",
            "service.say.set": "default"
        }
        said = self.output(assign("carried", "c"),
                           operation("say", assign("a.b", "$(id); x"), reply=assign("x", XPath("y"))),
                           document="in",
                           keys=keys)
        self.assertEqual(said, "in|$(id); x|c|default")

    def test_a_permanent_failure_is_not_retried_and_gives_its_code(self):
        handled = sequence(operation("try"),
                           tagged("onFault", assign("report", XPath("string(Status_Rpt('r'))")), code="bad order"))
        for status, runs in ((65, 1), (1, 3)):
            keys = {
                "step.try.command": f"sh -c 'echo >> runs{status}; echo bad order >&2; exit {status}'",
                "step.try.retries": 2,
                "step.try.retryDelay": "1ms"
            }
            self.assertEqual(self.values(handled, keys=keys)["report"], "bad order\n")
            self.assertEqual(len((self.folder / f"runs{status}").read_text()), runs)

    def test_an_unbound_participant_is_named(self):
        self.halts("MailboxAdd needs binding", operation("MailboxAdd"))

    def test_each_turn_of_a_loop_has_its_own_idempotency_key(self):
        handler = Handler()
        handler.start()
        self.addCleanup(handler.stop)
        self.run_file(assign("n", 0),
                      while_loop("more", operation("post"), assign("n", XPath("n + 1"))),
                      rules=rule("more", "n < 2"),
                      document="SAME",
                      keys={"step.post.url": handler.url})
        self.assertEqual(len({each.headers["Idempotency-Key"] for each in handler.requests}), 2)


class ExampleTest(BpmlTest):

    def test_the_order_example(self):
        shutil.copytree(Path(__file__).resolve().parents[2] / "examples/bpml", self.folder, dirs_exist_ok=True)
        (self.folder / "archive").mkdir()
        for partner, status in (("north", "accepted"), ("south", "refused")):
            done = self.covey("process", "run", "--config", "node.properties", "order.bpml", f"{partner}.xml")
            self.assertIn(f"<status>{status}</status>", done.stdout)
        self.assertEqual(os.listdir(self.folder / "archive"), ["order-17.xml"])


class SmallServicesTest(BpmlTest):

    def test_timestamps(self):

        def time(**parameters):
            return self.values(operation("TimestampUtilService", **parameters),
                               keys={"service.TimestampUtilService.zone": "Europe/Berlin"})["time"]

        base = {"baseTime": "2026-03-28 12:05:09.007", "baseTimeFormat": "yyyy-MM-dd HH:mm:ss.SSS"}
        self.assertEqual(time(action="format", format="'D'yyMMdd.'S'Hmm s SSS EEE XXX ''", **base),
                         "D260328.S1205 9 007 Sat +01:00 '")
        self.assertEqual(time(action="add", offsetTime=1, scale="day", format="d MMM HH:mm z", **base),
                         "29 Mar 12:05 CEST")
        self.assertEqual(time(action="diff", baseTime=7200000, offsetTime=0, scale="hour"), "2")
        self.halts("no time in the format",
                   operation("TimestampUtilService", action="format", baseTime="x", baseTimeFormat="yyyy"))

    def test_a_time_is_not_read_by_a_letter_that_would_be_passed_over(self):
        self.halts("by the letter D",
                   operation("TimestampUtilService", action="format", baseTime="2024100", baseTimeFormat="yyyyDDD"))

    def test_appended_targets_are_all_released(self):
        both = operation("ReleaseService", assign("TARGET", "a"), assign("TARGET", "b", True))
        self.assertEqual(self.values(*(assign(name, 1) for name in "abc"), both), {"c": "1"})

    def test_a_wait_needs_a_readable_interval(self):
        self.assertEqual(self.values(operation("WaitService", WAIT_INTERVAL=5, units="ms")), {})
        self.halts("WAIT_INTERVAL is 'soon'", operation("WaitService", WAIT_INTERVAL="soon"))

    def test_documents_and_processes_describe_themselves(self):
        data = self.data(operation("GetDocumentInfoService"),
                         assign("first", XPath("DocumentName/text()")),
                         operation("GetDocumentInfoService", DocumentName="b.csv"),
                         operation("BPMetaDataInfoService"),
                         document="12345")
        self.assertEqual(
            [data.findtext(path) for path in ("first", "DocumentName", "DocumentLength", "BPDATA/WFD_NAME")],
            ["input.txt", "b.csv", "5", "main"])

    def test_a_lock_keeps_another_instance_out(self):
        take = operation("LockService", LOCK_KEY="k")
        self.write(
            "child.bpml",
            tagged("process",
                   sequence(take, assign("got", 1), tagged("onFault", assign("refused", 1), code="Lock exists"))))
        child = operation("InvokeSubProcessService", WFD_NAME="child", INVOKE_MODE="SYNC")
        values = self.values(take, child, operation("LockService", LOCK_KEY="k", ACTION="unlock"),
                             operation("LockService", LOCK_KEY="k", ACTION="check"), child)
        self.assertEqual((values["refused"], values["LOCK_EXIST"], values["got"]), ("1", "false", "1"))

    def test_xml_and_json(self):
        converted = self.output(operation("xmljsontransformer", InputType="XML"),
                                document='<o id="007"><i>a"</i><i>b</i><p u="kg">2</p></o>')
        self.assertEqual(json.loads(converted),
                         {"o": {
                             "id": "007",
                             "i": ['a"', "b"],
                             "p": {
                                 "u": "kg",
                                 "content": "2"
                             }
                         }})
        back = self.output(operation("xmljsontransformer", InputType="JSON"),
                           document='{"a": [1.10, {"b": null}], "c": "<"}')
        self.assertIn("<root><a>1.10</a><a><b/></a><c>&lt;</c></root>", back)
        self.halts("elements deep", operation("xmljsontransformer", InputType="JSON"), document="[" * 100_000)

    def test_xslt_reads_only_its_own_folder(self):

        def stylesheet(name, body):
            self.write(
                f"xsl/{name}.xslt", '<x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">'
                f'<x:output method="text"/><x:param name="p"/><x:template match="/">{body}</x:template></x:stylesheet>')
            return operation("XSLTService", xslt_name=name, xml_input_from="ProcData", additional_xslt_params="p=it's")

        options = {"keys": {"service.XSLTService.folder": "xsl"}}
        self.write("xsl/table.xml", "<t>near</t>")
        self.write("far.xml", "<t>far</t>")
        good = stylesheet("good", """<x:value-of select="concat(//n, $p, document('table.xml'))"/>""")
        self.assertEqual(self.output(assign("n", 1), good, **options), "1it'snear")
        self.halts("outside the stylesheet's folder",
                   stylesheet("far", """<x:value-of select="document('../far.xml')"/>"""), **options)
        stopping = stylesheet("stop", '<x:message terminate="yes">BAD ORDER</x:message>')
        self.halts("has failed: BAD ORDER", stopping, **options)
        later = self.folder / "xsl/good.xslt"
        later.write_text(later.read_text().replace('"1.0"', '"2.0"'))
        self.halts("only XSLT 1.0", good, **options)
        self.halts("no valid XSLT", stylesheet("broken", '<x:value-of select="]"/>'), **options)


class FileSystemTest(BpmlTest):

    def collect(self, **parameters):
        return operation("FileSystem",
                         Action="FS_COLLECT",
                         collectionFolder="in",
                         **{"fileModTimeThreshold": 0} | parameters)

    def test_each_collected_file_is_extracted(self):
        for name in ("a.txt", "b.txt", "c.csv"):
            self.write(f"in/{name}", name)
        (self.folder / "out").mkdir()
        following = operation("ForEachDocument", ITERATOR_NAME="I", DOCUMENT_KEY_PREFIX="FSA_Document")
        extract = operation("FileSystem", Action="FS_EXTRACT", extractionFolder="out")
        self.run_file(self.collect(filter="*.txt", collectMultiple="true"),
                      following,
                      while_loop("more", assign("PrimaryDocument", XPath("I/@SCIObjectID")), extract, following),
                      rules=rule("more", "I.DONE = 0"))
        self.assertEqual(os.listdir(self.folder / "in"), ["c.csv"])
        self.assertEqual({each.name: each.read_text()
                          for each in (self.folder / "out").iterdir()}, {
                              "a.txt": "a.txt",
                              "b.txt": "b.txt"
                          })

    def test_a_fresh_file_is_left_alone_and_one_that_fails_is_given_back(self):
        self.write("in/a", "no xml")
        self.halts("No file to collect", self.collect(fileModTimeThreshold=30))
        self.halts("malformed", self.collect(reply=LOAD))
        self.assertEqual(os.listdir(self.folder / "in"), ["a"])

    def test_a_run_that_fails_deletes_nothing(self):
        self.write("in/a", "a")
        several = self.collect(collectMultiple="true")
        self.halts("needs binding", self.collect(), operation("Mailbox"))
        self.halts("release those first", several, several)
        self.halts("did you mean deleteAfterCollect", self.collect(DeleteAfterCollect="false"))
        self.halts("the XPath for filter gives nothing", self.collect(filter=XPath("missing")))
        self.assertEqual(os.listdir(self.folder / "in"), ["a"])

    def test_a_filter_has_only_two_wildcards_and_leaves_hidden_files(self):
        for name in (".part", "r1", "r[1]"):
            self.write(f"in/{name}", name)
        self.assertEqual(self.output(self.collect(filter="r[1]")), "r[1]")
        self.assertEqual(self.output(self.collect()), "r1")

    def test_a_document_chooses_nothing_that_the_process_has_not_assigned(self):
        load = assign(".", XPath("DocToDOM(PrimaryDocument)/*"))
        self.write("archive/keep", "")
        self.run_file(load,
                      operation("Other", extractionFolder="x"),
                      operation("FileSystem", Action="FS_EXTRACT"),
                      document="<o><extractionFolder>.</extractionFolder></o>",
                      keys={
                          "service.FileSystem.extractionFolder": "archive",
                          "step.Other.command": "cat"
                      })
        self.assertIn("input.txt", os.listdir(self.folder / "archive"))
        self.halts("did not assign",
                   load,
                   operation("XMLEncoder", mode="process_data_to_document"),
                   document="<o><xPath>/ProcessData) = (1</xPath></o>")

    def test_values_cannot_leave_the_folder(self):

        def extract(**parameters):
            return operation("FileSystem", Action="FS_EXTRACT", **parameters)

        options = {"document": "<o><name>../x</name><extractionFolder>.</extractionFolder></o>"}
        self.halts("no plain file name", LOAD, extract(extractionFolder=".", assignedFilename=XPath("o/name/text()")),
                   **options)
        self.halts("has .. in it", LOAD, extract(extractionFolder=XPath("concat('./', o/name)")), **options)
        self.halts("did not assign", assign(".", XPath("DocToDOM(PrimaryDocument)/*")), extract(), **options)


class CommandLineTest(BpmlTest):

    def test_values_stay_inside_their_arguments(self):
        value = assign("v", XPath("DocToDOM(PrimaryDocument)/text()"))
        options = {"document": "<v>a 'b; $(id)</v>"}
        line = operation("CommandLineAdapter2",
                         cmdLine=XPath("concat('printf [%s] x', v, ' $0')"),
                         parm0=XPath("v/text()"),
                         useOutput="true")
        self.assertEqual(self.output(value, line, **options), "[xa 'b; $(id)][a 'b; $(id)]")
        self.halts("would be read as code", value,
                   operation("CommandLineAdapter2", cmdLine="sh -c 'echo $0'", parm0=XPath("v/text()")), **options)
        for line in ("bash -euxc 'echo $0'", "sh -c -- 'echo $0'", "perl -ne 'print $0'"):
            self.halts("would be read as code", value,
                       operation("CommandLineAdapter2", cmdLine=line, parm0=XPath("v/text()")), **options)
        self.halts("would choose the program", value, operation("CommandLineAdapter2",
                                                                cmdLine=XPath("concat(v, ' x')")), **options)
        self.halts("no shell reads it", operation("CommandLineAdapter2", cmdLine="echo a > b"))

    def test_input_and_output_files_and_the_status(self):
        self.assertEqual(
            self.output(operation("CommandLineAdapter2", cmdLine="cp $Input $Output", useOutput="true"), document="x"),
            "x")
        self.write("sub/marker", "")
        listing = operation("CommandLineAdapter2",
                            cmdLine="sh -c 'ls; exit 3'",
                            workingDir="sub",
                            successValue=3,
                            reply=assign("printed", XPath("string(Status_Rpt('r'))")))
        self.assertEqual(self.values(listing), {"printed": "marker\n"})
        self.halts("has written no output file",
                   operation("CommandLineAdapter2", cmdLine="true", useOutput="true", outputName="sub/marker"))
        self.halts("exited with 1", operation("CommandLineAdapter2", cmdLine="false"))


class SqlTest(BpmlTest):

    def check_database(self, url):

        def sql(text, kind, **parameters):
            return operation("db", pool="main", sql=text, query_type=kind, reply=LOAD, **parameters)

        options = {
            "keys": {
                "service.db.type": "LightweightJDBCAdapter",
                "service.db.pool.main": url
            },
            "document": "<v>O'Neil'); DROP TABLE t; -- ?</v>"
        }
        data = self.data(
            LOAD, sql("CREATE TABLE t(id integer, name text, note text)", "ACTION"),
            sql("INSERT INTO t(id, name) VALUES (?, ?) -- ?",
                "INSERT",
                param1=1,
                paramtype1="Integer",
                param2=XPath("v/text()")),
            sql(XPath("""concat("INSERT INTO t(id, name) VALUES (", 1 + 1, ", '", v, "')")"""), "INSERT"),
            sql("UPDATE t SET id = id + 1", "UPDATE", result_name="changed"),
            sql("SELECT ID, Name, note FROM t ORDER BY id", "SELECT", result_name="rows", row_name="r"), **options)
        self.assertEqual(data.findtext("changed/row/Rows_Affected"), "2")
        self.assertEqual([[each.findtext(name) for name in ("ID", "Name", "note")] for each in data.find("rows")],
                         [[number, data.findtext("v"), ""] for number in "23"])
        self.halts("would be read as SQL", LOAD, sql(XPath("concat('DELETE FROM t WHERE id = ', v)"), "ACTION"),
                   **options)
        self.halts("missing", sql("SELECT * FROM missing", "SELECT"), **options)

    def test_values_stay_text_in_a_statement_that_is_built_over_several_steps(self):
        sqlite3.connect(self.folder / "own.db").close()
        keys = {"service.LightweightJDBCAdapter.database": "sqlite:own.db"}
        run = operation("LightweightJDBCAdapter", sql=XPath("string(SQL)"), reply=LOAD)
        self.write("child.bpml", tagged("process", run))
        build = (LOAD, assign("q", "'"), assign("SQL", "SELECT "), operation("SleepService", MSEC_SLEEP_INTERVAL=1),
                 assign("SQL", XPath("if(v, concat(SQL, q, v, q), '')")), assign("SQL",
                                                                                 XPath("concat(SQL, ' AS got')")))
        child = operation("InvokeSubProcessService", WFD_NAME="child", INVOKE_MODE="SYNC")
        self.assertEqual(
            self.data(*build, child, document="<v>a' || 'b</v>", keys=keys).findtext("result/row/got"), "a' || 'b")
        foreign = {"document": "<SQL>SELECT 1 AS got</SQL>"}
        self.halts("was not written in a process", LOAD, run, keys=keys, **foreign)
        keys["service.LightweightJDBCAdapter.trustProcessData"] = "true"
        self.assertEqual(self.data(LOAD, run, keys=keys, **foreign).findtext("result/row/got"), "1")

    def test_values_that_look_like_the_authors_text_or_are_typed(self):
        sqlite3.connect(self.folder / "own.db").close()

        def got(document, sql, **parameters):
            run = operation("LightweightJDBCAdapter", sql=sql, reply=LOAD, **parameters)
            return self.data(LOAD, run, document=document, keys=keys).findtext("result/row/got")

        keys = {"service.LightweightJDBCAdapter.database": "sqlite:own.db"}
        self.assertEqual(got("<v>' || '</v>", XPath("""concat("SELECT '", v, "' || '", "' AS got")""")), "' || '")
        self.assertEqual(got('<v n="0.5"/>', "SELECT 1 * 2 > ? AS got", param1=XPath("v/@n"), paramtype1="Double"), "1")
        self.halts("would be read as SQL",
                   LOAD,
                   operation("LightweightJDBCAdapter", sql=XPath("concat('SELECT ', v)")),
                   document="<v>id</v>",
                   keys=keys)

    def test_sqlite(self):
        sqlite3.connect(self.folder / "own.db").close()
        self.check_database("sqlite:own.db")

    def test_postgres(self):
        self.check_database(shared_postgres().database())

    def test_odbc(self):
        # After a statement has failed, this driver keeps 336 bytes of its own although its handle is freed.
        rules = self.write("known-leaks", "leak:psqlodbcw.so\n")
        self.enterContext(mock.patch.dict(os.environ, LSAN_OPTIONS=f"suppressions={rules}"))
        self.check_database(odbc_url(shared_postgres().database()))


class HttpTest(BpmlTest):

    def setUp(self):
        super().setUp()
        self.server = Handler()
        self.server.start()
        self.addCleanup(self.server.stop)
        self.begin = operation("HTTPClientBeginSession",
                               RemoteHost="127.0.0.1",
                               RemotePort=self.server.port,
                               RemoteUserId="u",
                               RemotePasswd="p")

    def test_a_session_keeps_its_login_and_cookies(self):
        self.server.answer = lambda request: (201, request.body.upper() or b"got", ("Set-Cookie", "s=1; Path=/"))
        data = self.data(self.begin,
                         operation("HTTPClientPost", URI="@other/a b\r\n"),
                         assign("posted", XPath("PrimaryDocument/@*")),
                         operation("HTTPClientGet", URI="/x?q=1"),
                         operation("HTTPClientEndSession"),
                         document="body")
        post, get = self.server.requests
        self.assertEqual((post.path, post.body, post.headers["Authorization"]),
                         ("/@other/a%20b", b"body", "Basic dTpw"))
        self.assertEqual((get.method, get.path, get.headers["Cookie"]), ("GET", "/x?q=1", "s=1"))
        self.assertEqual((data.findtext("ServerResponse/Code"), (self.folder / "output").read_text()), ("201", "got"))

    def test_an_error_status_is_a_fault_with_its_code(self):
        self.server.answer = lambda request: (404, b"no such order")
        handled = sequence(operation("HTTPClientGet"),
                           tagged("onFault", assign("why", XPath("string(Status_Rpt('r'))")), code="404"))
        self.assertEqual(self.values(self.begin, handled)["why"], "no such order")
        self.halts("no open session", self.begin, operation("HTTPClientEndSession"), operation("HTTPClientGet"))
        self.halts("CACertificateId needs",
                   operation("HTTPClientBeginSession", RemoteHost="127.0.0.1", SSL="Must", CACertificateId="ca"))
