"""The programs in docs/clients.md."""

import os
import subprocess
import sys

import pytest
from conftest import database

from snippets import OUT, ROOT, block
from support import PATIENCE

COMMANDS = {
    "psycopg": [sys.executable, "with_psycopg.py"],
    "asyncpg": [sys.executable, "with_asyncpg.py"],
    "sqlalchemy": [sys.executable, "with_sqlalchemy.py"],
    "django": [sys.executable, "with_django.py"],
    "node-postgres": ["node", "--import", "tsx", "with_pg.ts"],
    "prisma": ["node", "--import", "tsx", "with_prisma.ts"],
    "jdbc": ["java", "-cp", f"{os.environ['JDBC_JAR']}:.", "Snippet"],
    "sqlx": [ROOT / "target/clients/cargo/debug/payments-snippet"],
}


@pytest.mark.parametrize("driver", COMMANDS)
def test_a_drivers_program_prints_what_the_guide_says(driver):
    url = "jdbc:postgresql://{PGHOST}:{PGPORT}/drivers?user={PGUSER}&password={PGPASSWORD}"
    env = os.environ | {"PGDATABASE": "drivers", "JDBC_URL": url.format_map(os.environ)}

    def run():
        return subprocess.check_output(
            COMMANDS[driver], cwd=OUT, env=env, text=True, timeout=PATIENCE
        )

    with database("drivers", block("clients", "Set-up", "sql")) as db:
        assert run() == block("clients", "The first run", "text")
        assert run() == block("clients", "The second run", "text")
        assert db.execute("SELECT * FROM payments ORDER BY id").fetchall() == [
            (1, "alice", 1099),
            (2, "alice", 500),
        ]
        # Not a string that holds JSON, which is what a driver stores if it encodes twice.
        stored = "SELECT response FROM idem.claims WHERE scope = 'pay:alice'"
        assert db.execute(stored).fetchall() == [({"id": 1},)]
