"""Headless Chromium, driven through chromedriver's WebDriver protocol."""

import base64
import json
import os
import shutil
import urllib.error
import urllib.request

from .ports import free_port
from .waiting import PATIENCE, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run",
          "--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1360,1100"]

TAB, ENTER, ESCAPE = "\ue004", "\ue007", "\ue00c"


class Browser:
    """One window, which closes when the test ends. Elements are named by CSS selectors."""

    def __init__(self, test):
        port = free_port()
        driver = test.start(f"--port={port}", program="chromedriver", env={"TMPDIR": str(test.folder)})
        driver.wait_until(lambda: any("started successfully" in line for line in driver.lines()), "its start")
        self._url = f"http://127.0.0.1:{port}/session"
        flags = _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        wanted = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
                  "goog:loggingPrefs": {"browser": "ALL"}}
        self._url += "/" + self.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        test.addCleanup(self.call, "", method="DELETE")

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

    def wait_for(self, selector, text=""):
        wait_until(lambda: any(text in each for each in self.texts(selector)), f"'{text}' in {selector}")

    def wait_for_texts(self, selector, texts):
        wait_until(lambda: self.texts(selector) == texts, f"{selector} to show {texts}")

    def _element(self, selector):
        self.wait_for(selector)
        [reference] = self.call("/element", {"using": "css selector", "value": selector}).values()
        return f"/element/{reference}"

    def click(self, selector):
        self.call(f"{self._element(selector)}/click", {})

    def fill(self, selector, text):
        element = self._element(selector)
        self.call(f"{element}/clear", {})
        self.call(f"{element}/value", {"text": text})

    def press(self, keys):
        """Types into whatever has the focus."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]})

    def focus_matches(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def accept_question(self):
        self.call("/alert/accept", {})

    def faults(self):
        """Script errors and breaches of the content security policy since the last call."""
        entries = self.call("/se/log", {"type": "browser"})
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE" and entry["source"] != "network"]

    def screenshot(self):
        """A PNG image of the window."""
        return base64.b64decode(self.call("/screenshot"))
