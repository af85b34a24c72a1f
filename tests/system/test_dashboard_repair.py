"""Submitting, finding and repairing instances from the dashboard, in a real browser."""

import time

from support import wait_until
from support.browser import ENTER, ESCAPE
from support.dashboard import (CANCEL, CONFIRM, FAILURE, FAULT, MARKUP, PROGRESS, SUCCESS, DashboardTest, button, cell,
                               fact)

IDS = cell("instances", "Id")
UPLOADS = r"instances\?"


class Submitting(DashboardTest):
    def setUp(self):
        super().setUp()
        self.define("work", "a")
        self.define("other", "a")
        self.files = "\n".join(str(self.write(f"{name}.xml", name)) for name in "abc")

    def open_form(self, node, files=None):
        self.visit(node, "processes")
        self.browser.wait_for("#processes", "other")
        self.browser.click("#open-submit")
        self.browser.choose("dialog [name=process]", "work")
        if files:
            self.browser.fill("dialog [name=files]", files)

    def stored(self, node):
        return [(row["process"], row["label"]) for row in node.instances()]

    def test_cancel_stops_it_and_the_process_stays_as_chosen(self):
        browser, node = self.browser, self.lone_node("one")
        self.open_form(node, self.files)
        with browser.intercepting("POST", UPLOADS) as answered:
            browser.click(CONFIRM)
            answered(1)
            browser.wait_for("dialog .progress", "Sending a.xml (1 of 3)")
            browser.click(CANCEL)
        browser.wait_for(FAILURE, "Cancelled. Stored 1 instance of work. 2 not sent.")
        self.assertEqual(self.stored(node), [("work", "a.xml")])

        self.open_form(node, self.files)
        with browser.intercepting("POST", UPLOADS) as answered:
            browser.click(CONFIRM)
            answered(1)
            self.assertEqual(len(browser.texts("dialog [name=process]:disabled")), 1)
            browser.run("document.querySelector('dialog [name=process]').value = 'other'")
        browser.wait_for(SUCCESS, "Stored 2 instances of work. 1 had been stored by an earlier try.")
        self.assertEqual(self.stored(node), [("work", f"{name}.xml") for name in "abc"])

    def test_a_second_try_after_a_lost_answer_stores_nothing_twice(self):
        browser, node = self.browser, self.lone_node("one")
        for total in (3, 6):
            self.open_form(node)
            browser.fill("dialog [name=text]", "the same text")
            browser.fill("dialog [name=copies]", "3")
            with browser.intercepting("POST", "batches", lose=True):
                browser.click(CONFIRM)
                browser.wait_for(FAULT, "the text may have been stored")
            browser.click(CONFIRM)
            browser.wait_for(SUCCESS, "3 had been stored by an earlier try")
            self.assertEqual(len(node.instances()), total)

    def test_it_refuses_nothing_asks_about_both_and_tells_of_a_late_failure(self):
        browser, node = self.browser, self.lone_node("one")
        self.open_form(node)
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "Pick a file or type a document")
        browser.fill("dialog [name=files]", self.files)
        browser.fill("dialog [name=text]", "typed")
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "Choose which to submit")
        self.assertEqual(node.instances(), [])
        browser.click("dialog [value=both]")
        browser.click(CONFIRM)
        browser.wait_for(SUCCESS, "Stored 4 instances of work")
        self.assertEqual(node.request(f"/api/v1/instances/{node.instances()[-1]['id']}/original"), b"typed")

        self.open_form(node, self.files)
        node.freeze()
        browser.click(CONFIRM)
        browser.wait_for(PROGRESS, "Submit work")
        browser.press(ESCAPE)
        browser.wait_for_texts("dialog", [])
        node.kill()
        browser.wait_for(FAILURE, "a.xml may have been stored")
        browser.click(f"{FAILURE} button")
        browser.wait_for_texts(FAILURE, [])


class Repair(DashboardTest):
    def test_search_by_label_and_time_has_a_total_and_an_address(self):
        browser = self.browser
        self.define("work", "a")
        node = self.lone_node("one")
        node.submit_many("work", 30)
        wanted = str(node.submit("work", label="Invoice-0417.xml"))
        self.visit(node)
        browser.wait_for("#problems")
        browser.press("/")
        wait_until(lambda: browser.run("return document.activeElement.id") == "search-text", "the search")
        browser.wait_for("#instances h2", "31 instances")
        newest = browser.texts(IDS)
        browser.click("#instances .pages a")
        wait_until(lambda: len(browser.texts(IDS)) == 6 and not set(newest) & set(browser.texts(IDS)), "the next page")
        self.assertEqual(browser.texts("#instances h2"), ["31 instances"])

        browser.fill("#search-text", "voice-04" + ENTER)
        browser.wait_for_texts(IDS, [wanted])
        browser.choose("#search [name=process]", "work")
        wait_until(lambda: "process=work" in browser.call("/url"), "the address to follow")
        link = browser.call("/url")
        browser.click(".shortcuts a:nth-of-type(2)")
        browser.wait_for("#instances", "No instance matches")
        self.assertTrue(browser.value("[name=since]").endswith("T00:00"))
        browser.call("/back", {})
        browser.wait_for_texts(IDS, [wanted])
        self.assertEqual(browser.value("[name=since]"), "")

        hour = 3600 * 1000
        now = int(time.time() * 1000)
        for address in (link, f"{link}&since={now - hour}&before={now + hour}"):
            browser.open("about:blank")
            browser.open(address)
            browser.wait_for_texts("#instances h2", ["1 instance"])
            self.assertEqual([browser.value(f"[name={name}]") for name in ("text", "process")], ["voice-04", "work"])
        browser.click(f"{IDS} a")
        browser.call("/refresh", {})
        browser.wait_for(fact("Label"), "Invoice-0417.xml")

    def test_one_action_resumes_all_that_match_unless_they_have_changed(self):
        browser = self.browser
        self.settings |= {f"process.{name}.steps": "check" for name in ("work", "other")}
        self.settings["step.check.command"] = "test -e mended"
        node = self.lone_node("one")
        node.wait_for_state("halted", other := node.submit("other"), *(numbers := node.submit_many("work", 161)))
        self.visit(node)
        browser.wait_for("#parked strong", "162")
        browser.click("#parked a")
        browser.choose("#search [name=process]", "work")
        browser.wait_for("#instances h2", "161 instances")
        browser.click(button("Resume all that match"))
        browser.wait_for("dialog", "Resume 161 instances")
        node.api(f"instances/{numbers.pop()}/terminate", b"")
        self.mend()
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "160")
        self.assertEqual(len(node.instances(state="halted")), 161)
        browser.click(CANCEL)

        browser.click(button("Resume all that match"))
        self.confirm("Resume 160 instances")
        browser.wait_for(SUCCESS, "Resumed 160 instances")
        node.wait_for_state("completed", *numbers)
        self.assertEqual(node.instance(other)["state"], "halted")

    def test_restart_is_refused_once_the_instance_has_finished(self):
        browser = self.browser
        self.define_failing()
        node = self.lone_node("one")
        number = node.submit("work")
        self.visit(node, f"instances/{number}")
        browser.click(button(f"Restart instance {number}"))
        browser.wait_for("dialog", "It is halted")
        self.mend()
        node.api(f"instances/{number}/resume", b"")
        browser.wait_for(".heading .badge", "completed")
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "is completed")
        self.assertEqual(len(self.runs("first")), 1)

    def test_the_filter_that_shows_is_the_one_that_an_action_reaches(self):
        browser = self.browser
        self.define_failing()
        node = self.lone_node("one")
        seen, other = node.submit("work", label="seen"), node.submit("work", label="other")
        node.wait_for_state("halted", seen, other)
        self.visit(node, "instances?label=seen")
        browser.wait_for("#instances", 'unknown filter, "label"')
        self.go("instances?state=halted")
        browser.wait_for("#instances h2", "2 instances")
        browser.fill("#search-text", "seen")
        browser.click(".shortcuts a:nth-of-type(2)")
        wait_until(lambda: "text=seen" in browser.call("/url"), "the text to count")

        self.go("instances?state=halted&text=seen")
        browser.wait_for_texts(IDS, [str(seen)])
        browser.click(button("Terminate all that match"))
        browser.wait_for("dialog h2", "Terminate 1 instance")
        node.api(f"instances/{seen}/terminate", b"")
        unseen = node.submit("work", label="unseen")
        node.wait_for_state("halted", unseen)
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "nothing was done")
        self.assertEqual(node.instance(unseen)["state"], "halted")

    def test_a_failure_shows_its_label_cause_step_and_next_try(self):
        browser = self.browser
        self.define_failing()
        self.settings |= {"process.patient.steps": "again", "step.again.command": "false", "step.again.retries": 1,
                          "step.again.retryDelay": "10m"}
        node = self.lone_node("one")
        halted, retrying = node.submit("work", "one\r\ntwo", label=f"{MARKUP}.edi"), node.submit("patient")
        self.visit(node, "instances")
        browser.wait_for(cell("instances", "Label"), MARKUP)
        browser.wait_for(cell("instances", "Cause"), "step check")
        browser.wait_for(cell("instances", "Cause"), "Next try at")
        self.go(f"instances/{retrying}")
        browser.wait_for("#diagnosis .next-try time")
        self.assertEqual(browser.run("return Date.parse(document.querySelector('.next-try time').dateTime)"),
                         node.instance(retrying)["not_before"])

        self.go(f"instances/{halted}")
        browser.wait_for("#diagnosis h2", "Step check failed on one")
        browser.wait_for("#diagnosis", MARKUP)
        browser.wait_for_texts('#history .marked td[data-label="Step"]', ["check"])
        browser.wait_for_texts("#graph .place.halted", ["check"])
        self.assertEqual((browser.run("return scrollY"), browser.texts("main img")), (0, []))
        browser.click(button(f"Download original of instance {halted}"))
        saved = browser.downloads / f"_img_src_x_onerror_alert_1_-{halted}-original.edi"
        wait_until(lambda: saved.exists() and saved.read_bytes() == b"one\r\ntwo", saved)

        browser.click(button(f"Correct instance {halted}"))
        self.confirm("Its document")
        browser.wait_for(FAULT, "Nothing is changed")
        browser.fill("dialog textarea", "mended\nmended too")
        browser.click(CONFIRM)
        browser.wait_for_texts("#graph .place.completed", ["End"])
        self.assertEqual(node.result(halted), "mended\r\nmended too\n last")
