import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from snippets import ROOT
from support import HOST, Server, free_port, receive, send

EXAMPLES = ["django", "fastapi", "express", "axum"]

if "IDEM_SANDBOX" not in os.environ or os.environ.get("PGHOST") != HOST:
    raise pytest.UsageError("these tests need a scratch server: run `make test-clients`")


@contextmanager
def database(name, schema):
    with psycopg.connect(autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            with psycopg.connect(dbname=name, autocommit=True) as db:
                db.execute("CREATE EXTENSION idem")
                db.execute(schema)
                yield db
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def examples_database():
    with database("examples", (ROOT / "examples/schema.sql").read_text()) as db:
        yield db


@pytest.fixture
def db(examples_database):
    """The examples' database, with no payments and no keys."""
    examples_database.execute("""
        DELETE FROM payments; DELETE FROM vouchers; DELETE FROM idem.claims;
        UPDATE accounts SET spent = 0, state = 'open'""")
    return examples_database


@pytest.fixture(scope="session")
def pgbouncer():
    """The port of a PgBouncer in transaction mode, with fewer connections than it has clients."""
    port = free_port()
    user, group = map(int, os.environ["IDEM_OWNER"].split(":"))
    owner = {"user": user, "group": group} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir=os.environ["IDEM_SANDBOX"]) as folder:
        os.chown(folder, user, group)
        Path(folder, "users").write_text('"{PGUSER}" "{PGPASSWORD}"\n'.format_map(os.environ))
        Path(folder, "config").write_text(f"""
[databases]
* = host={HOST} port={os.environ["PGPORT"]}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
; sqlx sets this, and gives its statements the same names on every connection.
ignore_startup_parameters = extra_float_digits
server_reset_query = DEALLOCATE ALL
server_reset_query_always = 1
""")
        with Server(["pgbouncer", "-q", "config"], port, cwd=folder, **owner):
            yield port


class Api(Server):
    def __init__(self, example, database_port):
        env = {
            "PGDATABASE": "examples",
            "PGPORT": str(database_port),
            "DATABASE_URL": "postgres://",
        }
        if str(database_port) != os.environ["PGPORT"]:
            env["DATABASE_URL"] += "?statement-cache-capacity=0"
        super().__init__([ROOT / "examples/serve", example], free_port(), env)

    def send(
        self,
        key,
        body=b'{"amount": 100}',
        *,
        method="POST",
        path="/payments",
        user="alice",
        content_type="application/json",
        source=HOST,
    ):
        keys = key if isinstance(key, list) else [] if key is None else [key]
        headers = [("Content-Type", content_type), *(("Idempotency-Key", it) for it in keys)]
        if user:
            headers.append(("Authorization", f"Bearer {user}-token"))
        return send(self.port, method, path, headers, body, source)

    def request(self, *arguments, **options):
        return receive(self.send(*arguments, **options))


@pytest.fixture(scope="module", params=EXAMPLES)
def api(request, examples_database):
    with Api(request.param, os.environ["PGPORT"]) as server:
        yield server
