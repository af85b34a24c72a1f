"""What the dashboard's tests share."""

import functools
import unittest

from .browser import Browser
from .nodes import NodeTest

MARKUP = "<img src=x onerror=alert(1)>"
CONFIRM, CANCEL, FAULT = "dialog .primary", "dialog .cancel", "dialog .fault"
SUCCESS, FAILURE, PROGRESS = ".notice.success", ".notice.failure", ".notice.progress"

# Fails, unless the file `mended` exists or the document says so.
_CHECK = f"""#!/bin/sh
test -e mended && exec cat
grep mended && exit
echo '{MARKUP}' >&2
exit 3
"""


def tank(node, queue):
    return f'.tank[data-node="{node}"][data-queue="{queue}"]'


def button(label):
    return f'button[aria-label="{label}"]'


def cell(panel, heading):
    return f'#{panel} td[data-label="{heading}"]'


def fact(name):
    return f'.facts [data-key="{name}"] dd'


@functools.cache
def _module_browser():
    browser = Browser()
    unittest.addModuleCleanup(_module_browser.cache_clear)
    unittest.addModuleCleanup(browser.close)
    return browser


class DashboardTest(NodeTest):
    """Each test ends by checking that the page has had no script error."""

    def setUp(self):
        super().setUp()
        self.browser = _module_browser()
        self.browser.resize(1360, 1100)
        self.browser.faults()
        self.settings["node.lease"] = "2s"

    def tearDown(self):
        self.browser.open("about:blank")
        self.assertEqual(self.browser.faults(), [])

    @property
    def shared_store(self):
        return self.settings.get("store.url") != "memory"

    def cluster(self, *names):
        """One after the other, which is quicker than a merge."""
        nodes = [self.joining_node(name, 500 if place else 20) for place, name in enumerate(names)]
        self.wait_for_cluster(*nodes)
        return nodes

    def joining_node(self, name, patience=500, settings=None):
        stack = (f"UDP(bind_addr=127.0.0.1;mcast_addr=239.255.6.6;mcast_port={self.settings['multicastBasePort']})"
                 f":PING:FD_SOCK:GMS(join_timeout={patience})")
        return self.node(name, {"property_string": stack} | (settings or {}))

    def freeze(self, node):
        node.freeze() if "store.url" in self.settings else super().freeze(node)

    def define_agent(self, name, jobs):
        """A memory store cannot be its database."""
        super().define_agent(name, jobs)
        self.settings[f"agent.{name}.database"] = f"sqlite:{self.write('jobs.db', '')}"

    def define_failing(self, process="work", **keys):
        """Its steps are `first`, `check` and `last`, and `check` fails until `mend`."""
        self.define(process, "first", "check", "last", **keys)
        self.settings["step.check.command"] = self.write("check", _CHECK, 0o700)

    def mend(self):
        self.write("mended", "")

    def page_url(self, node):
        return f"{node.url}/"

    def visit(self, node, address=""):
        """Loads the page afresh."""
        self.browser.open("about:blank")
        self.browser.open(f"{self.page_url(node)}#/{address}")
        self.browser.wait_for("#theme")

    def go(self, address):
        self.browser.run("location.hash = arguments[0]", f"#/{address}")

    def confirm(self, text=""):
        """Confirms the dialog that has this text."""
        self.browser.wait_for("dialog", text)
        self.browser.click(CONFIRM)
