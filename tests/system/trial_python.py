"""pip builds the Python package from nothing. The git URL names what is committed."""

import sys

from support.builds import SOURCE
from support.pip import PipTest


class FromNothing(PipTest):
    def test_a_wheel(self):
        python = self.environment(sys.executable)
        self.pip(python, "wheel", "--wheel-dir", "wheels", SOURCE / "lib/python")
        self.pip(python, "install", "--find-links", "wheels", "covey")
        self.check_installed(python)

    def test_a_git_url_with_debians_python_and_no_build_isolation(self):
        python = self.environment("/usr/bin/python3")
        commit = self.check_run("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
        self.pip(python, "install", "--no-build-isolation", f"git+file://{SOURCE}@{commit}#subdirectory=lib/python")
        self.check_installed(python)
