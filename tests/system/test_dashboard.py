"""The dashboard, in a real browser."""

import datetime
import functools
import http.server
import threading

from support import wait_until
from support.browser import ENTER, ESCAPE, TAB, Browser
from support.nodes import NodeTest

MARKUP = "<img src=x onerror=alert(1)>"


def tank(node, queue):
    return f'.tank[data-node="{node}"][data-queue="{queue}"]'


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class DashboardTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.browser = Browser(self)

    def test_work_spreads_and_a_killed_node_goes(self):
        browser = self.browser
        self.define("work", "a", recovery="resume")
        self.settings |= {"MaxThreads": 2, "node.site": "north", "node.lease": "2s"}
        one, two, three = self.cluster("one", "two", "three")
        browser.open(one.url)
        browser.wait_for_texts(".node h3", ["one", "three", "two"])
        browser.wait_for(".site h2", "Site north")
        self.assertEqual(len(browser.texts(".tank")), 27)

        with self.holding("a"):
            browser.click("#open-submit")
            browser.fill("#submit [name=copies]", "30")
            browser.click("#submit .primary")
            browser.wait_for("#toast", "Stored 30 instances of work")
            for name in ("one", "two", "three"):
                browser.wait_for(f'.node[aria-label="{name}"]', "2 of 2 threads")
                browser.wait_for(f"{tank(name, 4)} .pips i")
            wait_until(lambda: browser.run("return document.querySelector(arguments[0]).offsetHeight",
                                           f"{tank('one', 4)} .water"), "water in the tank")
            for name in ("two", "three"):
                browser.wait_for("#handoffs .flow", f"to {name}")
            browser.wait_for("#load .trace")

            three.kill()
            browser.wait_for_texts(".node h3", ["one", "two"])
            browser.wait_for("#views li.loss", "three is gone")
        wait_until(lambda: len(one.instances(state="completed")) == 30, "the end of the work")
        browser.wait_for_texts("#instances .badge", ["completed"] * 10)
        newest = browser.texts("#instances .link")
        browser.click("#pages button:last-child")
        wait_until(lambda: not set(newest) & set(browser.texts("#instances .link")), "the next page")

        one.freeze()
        browser.wait_for("#outage", "one does not answer. What you see is from")
        self.assertEqual(browser.texts("#connection"), ["Unreachable"])
        one.thaw()
        browser.wait_for_texts("#outage", [])
        self.assertEqual(browser.faults(), [])

    def test_an_operator_mends_instances_and_steers_by_keyboard(self):
        browser = self.browser
        step = self.write("check", f"#!/bin/sh\ntest -e mended && exit\necho '{MARKUP}' >&2\nexit 3\n", 0o700)
        self.settings |= {"process.work.steps": "check", "step.check.command": step}
        self.define_agent("sweep", 12)
        node = self.lone_node("one")
        first, second = node.submit("work", key="order-1", label=MARKUP), node.submit("work")
        browser.open(node.url)
        browser.wait_for(".figure.alarm strong", "2")

        browser.press("/order-1")
        browser.wait_for_texts("#instances .link", [str(first)])
        browser.click("#instances .link")
        browser.wait_for("#instance td pre", MARKUP)
        browser.wait_for("#instance dd", MARKUP)
        self.assertEqual(browser.texts("main img, dialog img"), [])
        self.write("mended", "")
        browser.click("[data-verb=resume]")
        browser.wait_for("#instance h2", "completed")
        browser.press(ESCAPE)

        browser.fill("#search-text", str(second))
        browser.click(f'#instances .link[data-id="{second}"]')
        browser.click("[data-verb=terminate]")
        browser.accept_question()
        node.wait_for_state("terminated", second)
        browser.press(ESCAPE)

        browser.click('[aria-label="Tune one"]')
        browser.press("7" + ENTER)
        browser.wait_for(".node", "0 of 7 threads")
        browser.press(TAB * 2 + ENTER)
        browser.wait_for(tank("one", 2) + "[aria-pressed=true]")
        self.assertTrue(browser.focus_matches(tank("one", 2)), "an update took the focus away")
        self.assertTrue(node.api("status")["nodes"][0]["queues"][1]["paused"])

        browser.click('[aria-label="Trigger sweep"]')
        node.wait_until(lambda: node.api("agents/sweep")["served"] == 1, "the triggered pass")
        browser.wait_for("#agents td:nth-child(5)", "12")
        browser.wait_for("#agents .split .longest")
        browser.click('[aria-label="Pause sweep"]')
        browser.wait_for("#agents .badge", "paused")

        background = "return getComputedStyle(document.body).backgroundColor"
        light = browser.run(background)
        browser.click("#theme")
        dark = browser.run(background)
        browser.open(node.url)
        self.assertNotEqual(light, dark)
        self.assertEqual(browser.run(background), dark)
        self.assertEqual(browser.faults(), [])

    def test_a_closed_queue_and_its_instances_say_until_when(self):
        self.define("purge", "sweep", queue=2)
        day = f"{datetime.date.today() + datetime.timedelta(days=3):%A}"
        node = self.lone_node("one", {"queue.2.windows.accept": day})
        node.submit("purge")
        closed = f"queue 2 is closed until {day} 00:00"
        self.browser.open(node.url)
        self.browser.wait_for(".node .reason", closed)
        self.assertEqual(len(self.browser.texts(".tank.closed")), 1)
        self.browser.wait_for("#instances", closed)
        self.browser.click("#instances .link")
        self.browser.wait_for("#instance-body .warning", closed)

    def test_a_long_name_fits_a_narrow_window(self):
        browser = self.browser
        browser.call("/window/rect", {"width": 420, "height": 900})
        browser.open(self.lone_node("n" * 60).url)
        browser.wait_for(".legend", "nnn")
        self.assertEqual(browser.run("return document.documentElement.scrollWidth - document.body.offsetWidth"), 0)

    def test_it_says_which_role_is_lacking_and_takes_another_token(self):
        browser = self.browser
        tokens = self.write("tokens", "val viewer viewer-0123456789\nada admin admin-0123456789\n")
        browser.open(self.lone_node("one", {"admin.tokenListFile": tokens}).url)
        browser.fill("#sign-in input", "viewer-0123456789" + ENTER)
        browser.click(tank("one", 2))
        browser.wait_for("#toast", "Not allowed: this needs the role operator, and the token of val has the role")
        self.assertEqual(browser.texts("#connection"), ["Live"])
        browser.click("#change-token")
        browser.fill("#sign-in input", "admin-0123456789" + ENTER)
        wait_until(lambda: not browser.run("return document.getElementById('sign-in').open"), "the dialog to close")
        browser.click(tank("one", 2))
        browser.wait_for(tank("one", 2) + "[aria-pressed=true]")
        self.assertEqual(browser.faults(), [])

    def test_it_asks_for_the_token_and_a_foreign_page_changes_nothing(self):
        browser = self.browser
        guarded = self.lone_node("one", {"admin.token": "0123456789abcdef"})
        unguarded = self.lone_node("two")
        browser.open(guarded.url)
        browser.fill("#sign-in input", "a-wrong-one" + ENTER)
        browser.wait_for("#sign-in .fault", "the token is wrong")
        self.assertEqual(browser.texts(".node"), [])
        browser.fill("#sign-in input", "0123456789abcdef" + ENTER)
        browser.wait_for(".node h3", "one")

        page = self.write("foreign/index.html", "<title>Another site</title>")
        handler = functools.partial(QuietHandler, directory=page.parent)
        site = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        self.addCleanup(site.shutdown)
        browser.open(f"http://127.0.0.1:{site.server_port}")
        sent = browser.run("return fetch(arguments[0], {method: 'POST', mode: 'no-cors'}).then(r => r.type)",
                           f"{unguarded.url}/api/v1/drain")
        self.assertEqual(sent, "opaque")
        self.assertTrue(unguarded.ready())
