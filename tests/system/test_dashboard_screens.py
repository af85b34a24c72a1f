"""The dashboard's screens for processes, sources and controls, and who may use them, in a real browser."""

import functools
import http.server
import threading

from support import bpml
from support.browser import ENTER, TAB
from support.dashboard import CONFIRM, FAULT, SUCCESS, DashboardTest, button, cell, fact, tank

TOKENS = "".join(f"{name} {role} {role}-0123456789\n" for name, role in
                 [("val", "viewer"), ("sam", "submitter"), ("olga", "operator"), ("ada", "admin")])

# Counts the pairs of boxes in a graph that overlap, and the edges that pass through a box.
_COLLISIONS = """
const boxes = [...document.querySelectorAll('.activity rect')].map((rect) => rect.getBBox());
const inside = ({ x, y }, box) =>
  x > box.x + 1 && x < box.x + box.width - 1 && y > box.y + 1 && y < box.y + box.height - 1;
const crosses = (path) =>
  [...Array(100).keys()].map((part) => path.getPointAtLength(path.getTotalLength() * part / 100))
    .some((point) => boxes.some((box) => inside(point, box)));
return boxes.length - new Set(boxes.map(({ x, y }) => `${x} ${y}`)).size +
  [...document.querySelectorAll('.edge path')].filter(crosses).length;
"""

# Lists the elements whose content is wider than they are.
_CUT_OFF = """
return [...document.querySelectorAll("html, main :not(svg, svg *, .unseen, select)")]
  .filter((each) => each.clientWidth && each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML);
"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Screens(DashboardTest):
    def test_a_graph_shows_each_branch_of_an_instance(self):
        def nap(name):
            unnamed = bpml.operation("SleepService", SLEEP_INTERVAL=3600)
            return unnamed.replace("<operation", f'<operation name="{name}"')
        text = bpml.process(bpml.while_loop("never", bpml.assign("x", 1)),
                            bpml.tagged("all", nap("left"), nap("right")),
                            bpml.tagged("onFault", bpml.assign("y", 1)), rules=bpml.rule("never", "false()"))
        node = self.lone_node("one", {"process.order.bpml": self.write("order.bpml", text)})
        self.visit(node, f"instances/{node.submit('order')}")
        self.browser.wait_for_texts("#graph .place text:not(.note)", ["left", "right"])
        self.assertEqual(sorted(self.browser.texts("#graph .edge text")), ["never", "on a fault", "otherwise"])
        self.assertEqual(self.browser.run(_COLLISIONS), 0)

    def test_a_process_shows_its_versions_and_takes_a_queue_and_weight(self):
        browser = self.browser
        self.define("work", "a", "b")
        one = self.joining_node("one", 20)
        self.define("work", "a", "c", "b", queue=3)
        two = self.joining_node("two")
        self.wait_for_cluster(one, two)
        self.visit(two, "processes")
        browser.click("#processes td a")
        browser.wait_for_texts("#graph .activity", ["a", "c", "b", "End"])
        if not self.shared_store:
            browser.wait_for("#placement", "each node's own settings give these")
            self.assertEqual(browser.texts("#placement button"), [])
            return
        browser.click("#versions tr:last-child a")
        browser.wait_for_texts("#graph .activity", ["a", "b", "End"])
        browser.click("#placement button")
        browser.choose("dialog [name=queue]", 7)
        browser.choose("dialog [name=weight]", 9)
        browser.click(CONFIRM)
        browser.wait_for(fact("Queue"), "7set for the cluster; its version says 3")
        one.wait_until(lambda: one.api("processes")["processes"][0]["weight"] == 9, "the other node to follow")
        self.assertEqual(one.instance(one.submit("work"))["queue"], 7)

    def test_held_keys_limits_and_pauses_are_shown_and_lifted(self):
        if not self.shared_store:
            self.skipTest("these need a shared store")
        browser = self.browser
        self.define_failing()
        node = self.lone_node("one", {"step.last.concurrency": 2})
        first, second = (node.submit("work", text, order_key="acme") for text in ("bad", "mended"))
        node.api("signals", b"data", key="approved")
        self.visit(node)
        browser.wait_for("#problems .grave", "1 instance cannot start behind")
        self.go("controls")
        browser.wait_for_texts(cell("held", "Order key"), ["acme"])
        browser.wait_for_texts(cell("signals", "Key"), ["approved"])
        browser.click(button("Change limit step.last"))
        browser.fill("dialog [name=rate]", "often")
        browser.click(CONFIRM)
        browser.wait_for(FAULT, "often")
        browser.fill("dialog [name=rate]", "5/s")
        browser.fill("dialog [name=concurrency]", "")
        browser.click(CONFIRM)
        browser.wait_for_texts(f'{cell("limits", "At once")}, {cell("limits", "Rate")}', ["any", "5/s"])
        browser.click(button("Reset limit step.last"))
        browser.wait_for_texts(cell("limits", "At once"), ["2"])

        browser.click("#pauses header button")
        browser.choose("dialog [name=queue]", 6)
        browser.choose("dialog [name=span]", 3600000)
        browser.click(CONFIRM)
        browser.wait_for(f'{cell("pauses", "Until")} time')
        browser.click(button("Resume queue 6"))
        browser.wait_for("#pauses", "Nothing is paused")

        browser.click(f'{cell("held", "Held by")} a')
        browser.click(button(f"Skip instance {first}"))
        self.confirm("the same order key go on")
        node.wait_for_state("completed", second)

    def test_intakes_and_schedules_are_shown_run_and_paused(self):
        if not self.shared_store:
            self.skipTest("these need a shared store")
        browser = self.browser
        self.define("work", "a")
        self.write("inbox/order.xml", "in")
        node = self.lone_node("one", {"intake.drop.folder": self.folder / "inbox", "intake.drop.process": "work",
                                      "intake.drop.settle": "100ms", "schedule.yearly.cron": "0 0 3 29 2 ?",
                                      "schedule.yearly.process": "work"})
        self.visit(node, "sources")
        browser.click(button("Run schedule yearly"))
        browser.wait_for(SUCCESS, "Started")
        browser.wait_for(f'{cell("schedules", "Next")} time', "-02-")
        browser.wait_for_texts(cell("intakes", "Taken"), ["1"])
        self.assertEqual(len(node.instances()), 2)
        browser.click(button("Pause intake drop"))
        self.go("overview")
        browser.wait_for("#problems", "The intake drop is paused")

    def test_every_screen_fits_a_phone_with_long_names_whole(self):
        browser, long = self.browser, "n" * 60
        self.define_failing(long)
        self.define_agent(long, 1)
        node = self.lone_node(long)
        number = node.submit(long, label=long * 3)
        node.wait_for_state("halted", number)
        browser.resize(360, 740)
        self.visit(node)
        screens = {"overview": ".legend", "instances": "#instances td", "processes": "#processes td",
                   f"instances/{number}": "#history td", f"processes/{long}": "#versions td",
                   "agents": "#agents td", f"agents/{long}": "h1", "audit": "#audit td"}
        for address, content in screens.items():
            self.go(address)
            browser.wait_for(content, long)
            self.assertEqual(browser.run(_CUT_OFF), [], address)

    def test_the_keyboard_is_enough_and_the_theme_is_kept(self):
        browser, node = self.browser, self.lone_node("one")
        self.visit(node)
        browser.wait_for(button("Tune one"))
        browser.wait_for("#problems", "All clear")
        browser.press(TAB + ENTER + TAB + ENTER)
        browser.wait_for("dialog", "Tune one")
        browser.press("7" + ENTER)
        browser.wait_for(".node", "0 of 7 threads")
        browser.wait_for_texts("dialog", [])
        browser.press(TAB * 2 + ENTER)
        browser.wait_for("#problems", "The queue 2 is paused on one")
        self.assertTrue(browser.focus_matches(tank("one", 2)), "an update took the focus away")

        background = "return getComputedStyle(document.body).backgroundColor"
        light = browser.run(background)
        browser.click("#theme")
        self.visit(node, "no/such/screen")
        browser.wait_for("h1", "Not found")
        self.assertNotEqual(browser.run(background), light)


class Access(DashboardTest):
    def sign_in(self, role):
        self.browser.fill("#sign-in input", f"{role}-0123456789{ENTER}")

    def test_each_role_is_offered_what_it_may_do_and_the_audit_names_it(self):
        browser = self.browser
        self.define_failing()
        tokens = self.write("tokens", TOKENS)
        self.visit(self.lone_node("one", {"admin.tokenListFile": tokens}))
        self.sign_in("nobody")
        browser.wait_for("#sign-in .fault", "the token is wrong")
        offers = ["#open-submit", "button.tank", button("Tune one")]
        for rank, role in enumerate(("viewer", "submitter", "operator", "admin")):
            self.sign_in(role)
            browser.wait_for("#caller", role)
            browser.wait_for(".node h3", "one")
            self.assertEqual([offer for offer in offers if browser.texts(offer)], offers[:rank])
            if role == "operator":
                browser.click(tank("one", 2))
                browser.wait_for(SUCCESS, "Paused queue 2 on one")
            browser.click("#sign-out")
            browser.wait_for("#sign-in")
            self.assertEqual((browser.texts(".node"), browser.run("return sessionStorage.length")), ([], 0))

        self.go("audit")
        self.sign_in("viewer")
        browser.wait_for_texts(cell("audit", "Who"), ["olga"])
        browser.wait_for(cell("audit", "Action"), "queues/2/pause")
        self.go("controls")
        browser.wait_for("#pauses td", "queue 2")
        self.assertEqual(browser.texts("main button"), [])
        tokens.write_text(TOKENS.split("\n", 1)[1])
        browser.wait_for("#sign-in", "no longer takes your token")

    def test_a_foreign_page_changes_nothing(self):
        node = self.lone_node("one")
        page = self.write("foreign/index.html", "<title>Another site</title>")
        handler = functools.partial(QuietHandler, directory=page.parent)
        site = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        self.addCleanup(site.shutdown)
        self.browser.open(f"http://127.0.0.1:{site.server_port}")
        sent = self.browser.run("return fetch(arguments[0], {method: 'POST', mode: 'no-cors'}).then(r => r.type)",
                                f"{node.url}/api/v1/drain")
        self.assertEqual(sent, "opaque")
        self.assertTrue(node.ready())
