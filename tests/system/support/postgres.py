"""A private PostgreSQL server: `PrivatePostgres()` to own one, `shared_postgres()` for one that is never stopped."""

import atexit
import functools
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[3] / "tools"
sys.path.append(str(TOOLS))

from private_pgbouncer import PrivatePgBouncer  # noqa: E402
from private_postgres import PrivatePostgres, odbc_url, query  # noqa: E402

__all__ = ["TOOLS", "PrivatePgBouncer", "PrivatePostgres", "odbc_url", "query", "shared_postgres"]


@functools.cache
def shared_postgres():
    server = PrivatePostgres()
    atexit.register(server.close)
    return server
