"""Agents on MariaDB, through Debian's ODBC driver for it."""

import getpass
import itertools
import secrets
import subprocess
import tempfile

from support.agents import AgentTest
from support.odbc import OdbcServerContract
from support.ports import free_port
from support.waiting import wait_until


class PrivateMariaDb:
    def __init__(self, folder):
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self._options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        self._socket = f"--socket={folder}/socket"
        subprocess.run(["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal",
                        "--skip-test-db"], check=True, stdout=subprocess.DEVNULL)
        self.start()
        self.query("mysql", f"GRANT ALL ON *.* TO covey@'127.0.0.1' IDENTIFIED BY '{self.password}'")

    def _client(self, database, statements):
        return subprocess.run(["mariadb", "--no-defaults", self._socket, "--default-character-set=utf8mb4", "-uroot",
                               "-NB", database], input=statements, capture_output=True, text=True, check=False)

    def query(self, database, statements):
        done = self._client(database, statements)
        assert done.returncode == 0, done.stderr
        return [line.split("\t") for line in done.stdout.splitlines()]

    def start(self):
        self._server = subprocess.Popen(["/usr/sbin/mariadbd", *self._options, self._socket, f"--port={self.port}",
                                         "--bind-address=127.0.0.1", "--skip-name-resolve"], stderr=subprocess.DEVNULL)
        wait_until(lambda: self._client("mysql", "SELECT 1").returncode == 0, "MariaDB")

    def crash(self):
        self._server.kill()
        self._server.wait()


class OnMariaDb(OdbcServerContract, AgentTest):
    long_text = "mediumtext"
    slow_query = "SELECT SLEEP(600)"
    short_sleep = "SELECT SLEEP(0.01)"
    numbers = itertools.count()

    @classmethod
    def setUpClass(cls):
        cls.server = PrivateMariaDb(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="covey-mariadb-")))
        cls.addClassCleanup(cls.server.crash)

    def setUp(self):
        super().setUp()
        self.database = f"shop{next(self.numbers)}"
        self.server.query("mysql", f"CREATE DATABASE {self.database} CHARSET utf8mb4 COLLATE utf8mb4_bin")
        self.odbc = (f"odbc:Driver={{MariaDB Unicode}};Server=127.0.0.1;Port={self.server.port};"
                     f"Database={self.database};UID=covey;PWD={self.server.password};Charset=utf8mb4")

    def sql(self, statement):
        return self.server.query(self.database, statement)
