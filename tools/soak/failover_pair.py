"""A primary and its synchronous standby behind PgBouncer in transaction mode."""

import contextlib

from private_pgbouncer import PrivatePgBouncer
from private_postgres import PrivatePostgres

# With `local`, only Covey's own setting makes a commit wait for the standby.
SETTINGS = {"synchronous_standby_names": "*", "synchronous_commit": "local", "wal_keep_size": "1GB"}


class FailoverPair(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._primary = self.enter_context(PrivatePostgres(True, SETTINGS))
        self._add_standby()
        self._bouncer = self.enter_context(PrivatePgBouncer(self._primary, "transaction"))
        self.url = self._bouncer.url(self._primary.database())

    def _add_standby(self) -> None:
        self._standby = self.enter_context(PrivatePostgres(True, SETTINGS, standby_of=self._primary))

    def fail_over(self) -> None:
        """The old primary is lost for good. Commits on the new one wait until it has a standby of its own."""
        self._primary.close()
        self._primary = self._standby
        self._primary.promote()
        self._bouncer.switch_to(self._primary)
        self._add_standby()
