"""Headless Chromium, driven through chromedriver's WebDriver protocol."""

import base64
import contextlib
import json
import os
import shutil
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from .ports import free_port
from .processes import Process
from .waiting import PATIENCE, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run",
          "--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

TAB, ENTER, ESCAPE = "\ue004", "\ue007", "\ue00c"


# Stands between the page and the network, to hold back or lose the answers to the requests whose paths match.
_INTERCEPT = """
const [method, pattern, loses] = arguments;
const real = window.fetch;
const gate = window.gate = { answered: 0, restore: () => { window.fetch = real; } };
const opened = new Promise((resolve) => { gate.open = resolve; });
window.fetch = async (url, options) => {
  const response = await real(url, options);
  if ((options.method ?? "GET") !== method || !url.match(pattern)) return response;
  gate.answered += 1;
  if (loses) throw new TypeError("Failed to fetch");
  await opened;
  return response;
};
"""


class Browser:
    """One window. Elements are named by CSS selectors. Files are downloaded to `downloads`."""

    def __init__(self):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="covey-browser-")))
            self.downloads = folder / "downloads"
            port = free_port()
            driver = Process(["chromedriver", f"--port={port}"], folder / "driver", env={"TMPDIR": str(folder)})
            stack.callback(driver.kill)
            driver.wait_until(lambda: any("started successfully" in line for line in driver.lines()), "its start")
            self._url = f"http://127.0.0.1:{port}/session"
            options = {"binary": shutil.which("chromium"), "prefs": {"download.default_directory": str(self.downloads)},
                       "args": _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])}
            wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"},
                      "acceptInsecureCerts": True}
            self._url += "/" + self.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
            stack.callback(self.call, "", method="DELETE")
            self.close = stack.pop_all().close

    def call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            with _DIRECT.open(urllib.request.Request(self._url + path, data, method=method), timeout=PATIENCE) as reply:
                return json.load(reply)["value"]
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise AssertionError(f"{path}: {json.load(refusal)['value']['message']}") from None

    def open(self, url):
        self.call("/url", {"url": url})

    def run(self, script, *arguments):
        """Gives what the script returns, or what the promise that it returns comes to."""
        return self.call("/execute/sync", {"script": script, "args": arguments})

    def texts(self, selector):
        """Of the matches that are shown."""
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".filter(e => e.checkVisibility()).map(e => e.textContent)", selector)

    def _wait(self, selector, matches, what):
        try:
            wait_until(lambda: matches(self.texts(selector)), what)
        except AssertionError as error:
            raise AssertionError(f"{error}; it shows {self.texts(selector)} in: {self.texts('body')}") from None

    def wait_for(self, selector, text=""):
        self._wait(selector, lambda shown: any(text in each for each in shown), f"'{text}' in {selector}")

    def wait_for_texts(self, selector, texts):
        self._wait(selector, lambda shown: shown == texts, f"{selector} to show {texts}")

    def _act(self, selector, action, body=None):
        """Tries again if the page replaces or covers the element meanwhile."""
        def done():
            self.wait_for(selector)
            try:
                [reference] = self.call("/element", {"using": "css selector", "value": selector}).values()
                self.call(f"/element/{reference}/{action}", body or {})
            except AssertionError as error:
                if not any(cause in str(error) for cause in ("stale element", "no such element", "intercepted")):
                    raise
                return False
            return True
        wait_until(done, f"{selector} to take a {action}")

    def click(self, selector):
        self._act(selector, "click")

    def fill(self, selector, text):
        """For a file input, the text is the files' paths, one to a line."""
        self._act(selector, "clear")
        self._act(selector, "value", {"text": text})

    def choose(self, selector, value):
        """Picks an option of a list."""
        option = f'{selector} option[value="{value}"]'
        wait_until(lambda: self.run("return Boolean(document.querySelector(arguments[0]))", option), option)
        [reference] = self.call("/element", {"using": "css selector", "value": option}).values()
        self.call(f"/element/{reference}/click", {})

    def value(self, selector):
        return self.run("return document.querySelector(arguments[0]).value", selector)

    def resize(self, width, height):
        """A window cannot be as narrow as a phone, so the size is emulated."""
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("/goog/cdp/execute", {"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics})

    @contextlib.contextmanager
    def intercepting(self, method, pattern, lose=False):
        """The matching requests reach the node, but the page gets their answers only at the end, or never.

        Gives a function that waits until the node has answered so many.
        """
        self.run(_INTERCEPT, method, pattern, lose)
        yield lambda count: wait_until(lambda: self.run("return gate.answered") >= count, f"{count} answers")
        self.run("gate.restore(); gate.open()")

    def press(self, keys):
        """Types into whatever has the focus."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]})

    def focus_matches(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def faults(self):
        """Script errors and breaches of the content security policy since the last call."""
        entries = self.call("/se/log", {"type": "browser"})
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE" and entry["source"] != "network"]

    def screenshot(self):
        """A PNG image of the window."""
        return base64.b64decode(self.call("/screenshot"))
