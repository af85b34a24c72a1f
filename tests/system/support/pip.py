"""Fresh virtual environments, and the README's Python example in one."""

import os
import re
import signal
import subprocess

from .builds import SOURCE
from .case import SystemTest
from .ports import free_port


class PipTest(SystemTest):
    def check_run(self, *words, timeout=500):
        env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, cwd=self.folder, env=env,
                              timeout=timeout, check=False)
        self.assertEqual(done.returncode, 0, done.stdout[-3000:] + done.stderr[-3000:])
        return done.stdout

    def environment(self, python):
        """Returns its interpreter."""
        self.check_run(python, "-m", "venv", self.folder / "venv")
        return self.folder / "venv/bin/python"

    def pip(self, python, command, *arguments):
        self.check_run(python, "-m", "pip", command, "--no-index", "--no-cache-dir", "--disable-pip-version-check",
                       *arguments, timeout=3000)

    def check_installed(self, python):
        """The package loads only its own copy of Covey, and the README's example talks to the README's member."""
        maps = self.check_run(python, "-c", "import covey; print(open('/proc/self/maps').read())")
        libraries = set(re.findall(r"/\S*(?:libcovey|_native)\S*", maps))
        self.assertEqual([path.startswith(f"{self.folder.resolve()}/venv/") for path in libraries], [True] * 4)

        readme = (SOURCE / "README.md").read_text().replace("7800", str(free_port(3)))
        [example] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
        self.assertLessEqual(len(example.splitlines()), 10)
        friend = self.member("A", re.search(r"--stack '(TCP.*)'", readme)[1], cluster="chat")
        friend.wait_for_view("A")
        program = self.start("-u", self.write("example.py", example), program=python)
        friend.wait_for_view("A", "Py")
        friend.wait_for_message("hello from Python", "Py")
        friend.send("grüß dich")
        program.wait_until(lambda: "A: grüß dich" in program.lines(), "the member's message")
        program.signal(signal.SIGINT)
        self.assertEqual(program.wait(), -signal.SIGINT)
        friend.wait_for_view("A")
