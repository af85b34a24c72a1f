"""What `cmake --install` delivers is all that another project needs."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import free_port, wait_until
from support.builds import BUILD, SOURCE, sanitized

ALONE = "SHARED_LOOPBACK:PING:GMS(join_timeout=10ms)"


def run(*words, env=None):
    done = subprocess.run(list(map(str, words)), input="", capture_output=True, text=True, timeout=500, check=False,
                          env=os.environ | (env or {}))
    assert done.returncode == 0, f"{words}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


@unittest.skipIf(sanitized(), "a build with a sanitizer is not for installing")
class InstalledCopy(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="covey-test-")))
        run("cmake", "--install", BUILD, "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")
        cls.libraries = next(cls.prefix.rglob("libcovey-group.so")).parent

    def symbols(self, library):
        listing = run("nm", "--dynamic", "--defined-only", "--demangle", self.libraries / f"libcovey-{library}.so")
        return [line.split(maxsplit=2)[2] for line in listing.splitlines()]

    def test_the_examples_build_with_find_package(self):
        build = self.folder / "examples"
        run("cmake", "-G", "Ninja", "-S", SOURCE / "examples", "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run("cmake", "--build", build, "--parallel", "2")
        self.assertEqual(run(build / "example_replicated_map", ALONE), "ready\n")

    def test_a_c_program_builds_with_pkg_config(self):
        flags = run("pkg-config", "--cflags", "--libs", "covey", env={"PKG_CONFIG_PATH": f"{self.libraries}/pkgconfig"})
        program = self.folder / "plain_c"
        run("cc", "-std=c99", "-pedantic", "-Werror", SOURCE / "examples/plain_c.c", "-o", program, *flags.split())
        run(program, ALONE, env={"LD_LIBRARY_PATH": str(self.libraries)})

    def test_a_c_program_registers_the_discovery_that_is_in_the_work_library(self):
        flags = run("pkg-config", "--cflags", "--libs", "covey-work",
                    env={"PKG_CONFIG_PATH": f"{self.libraries}/pkgconfig"})
        source, program = self.folder / "discovery.c", self.folder / "discovery"
        source.write_text("""
            #include <covey/covey.h>
            #include <stdio.h>
            int main(int count, char** stacks) {
              for (int i = 1; i < count; ++i) {
                covey_options* options = covey_options_new(NULL);
                covey_channel* channel = NULL;
                if (i > 1 && covey_register_discovery() != COVEY_OK) return 1;
                covey_set_stack(options, stacks[i]);
                if (covey_open("test", options, &channel) != COVEY_INVALID) return 2;
                puts(covey_last_error());
              }
              return 0;
            }
        """)
        run("cc", "-std=c99", "-pedantic", "-Werror", source, "-o", program, *flags.split())
        # Each stack is wrong in a way that only its layer can tell, so no server is contacted.
        stacks = ["TCP:S3_PING", "TCP:S3_PING", "TCP:KUBE_PING(port_range=x)", "TCP:JDBC_PING"]
        errors = run(program, *stacks, env={"LD_LIBRARY_PATH": str(self.libraries)}).splitlines()
        for error, cause in zip(errors, ["covey_register_discovery()", "bucket_name", "port_range", "connection_url"],
                                strict=True):
            self.assertIn(cause, error)

    def test_a_program_that_serves_the_http_api_builds_with_pkg_config(self):
        flags = run("pkg-config", "--cflags", "--libs", "covey-http",
                    env={"PKG_CONFIG_PATH": f"{self.libraries}/pkgconfig"})
        program = self.folder / "embedded_api"
        run("c++", "-std=c++20", SOURCE / "examples/http/embedded_api.cpp", "-o", program, *flags.split())
        port = free_port(2)
        node = self.enterContext(subprocess.Popen([program, f"node.basePort={port}"], stdout=subprocess.PIPE, text=True,
                                                  env=os.environ | {"LD_LIBRARY_PATH": str(self.libraries)}))
        self.addCleanup(node.kill)
        self.assertEqual(node.stdout.readline(), f"the dashboard is at http://127.0.0.1:{port}\n")
        run(self.prefix / "bin/covey", "drain", "--node", f"127.0.0.1:{port}")
        wait_until(lambda: node.poll() == 0, "the program to exit")

    def test_the_tool_runs(self):
        self.assertRegex(run(self.prefix / "bin/covey", "--version"), r"^covey \d")

    def test_headers_include_only_each_other_and_the_standard_library(self):
        for header in (self.prefix / "include").rglob("*.h"):
            for included in re.findall(r"#include (\S+)", header.read_text()):
                self.assertRegex(included, r'^(<\w+>|<std\w+\.h>|"covey/\w+\.h")$', header.name)

    def test_only_what_the_headers_declare_is_exported(self):
        declared = set(re.findall(r"\w+", "".join(h.read_text() for h in (self.prefix / "include").rglob("*.h"))))
        # One function is shared between the group and work libraries, without a header.
        declared.add("builtin_registry")
        for symbol in self.symbols("group") + self.symbols("work") + self.symbols("http"):
            name = re.match(r"(?:[\w -]+ for )?(?:covey::|(?=covey_))(\w+)", symbol)
            self.assertTrue(name and name[1] in declared and "::Impl::" not in symbol, symbol)

    def test_every_c_function_is_exported(self):
        header = (self.prefix / "include/covey/covey.h").read_text()
        self.assertEqual(set(re.findall(r"COVEY_API [^(]*\b(covey_\w+)\(", header)) - set(self.symbols("group")),
                         {"covey_register_discovery"})

    def test_the_work_library_has_no_channel_of_its_own(self):
        self.assertEqual([symbol for symbol in self.symbols("work") if symbol.startswith("covey::Channel::")], [])

    def test_the_http_library_has_no_node_of_its_own_and_the_work_library_needs_no_http(self):
        self.assertEqual([symbol for symbol in self.symbols("http") if not symbol.startswith("covey::HttpApi::")
                          and " for " not in symbol], [])
        self.assertNotRegex(run("nm", "--dynamic", self.libraries / "libcovey-http.so"), "sqlite3_|PQexec")
        self.assertNotRegex(run("readelf", "--dynamic", self.libraries / "libcovey-work.so"), "prometheus|covey-http")

    def test_the_group_library_is_versioned_and_needs_no_database_broker_or_http(self):
        dynamic = run("readelf", "--dynamic", self.libraries / "libcovey-group.so")
        self.assertRegex(dynamic, r"soname: \[libcovey-group\.so\.\d")
        self.assertNotRegex(dynamic, "sqlite|libpq|proton|prometheus|curl")
