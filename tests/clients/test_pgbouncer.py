"""The SQL functions through PgBouncer, where each transaction may get another connection."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from conftest import database

from snippets import block
from support import PATIENCE, until, value

CLIENTS = 16


@pytest.fixture(scope="module")
def connect(pgbouncer):
    with database("pooled", block("clients", "Set-up", "sql")):
        yield lambda: psycopg.connect(
            dbname="pooled", port=pgbouncer, autocommit=True, prepare_threshold=None
        )


def race(connect, attempt):
    """Counts what `attempt` returns, or the SQLSTATE that it raises, over simultaneous clients."""
    start = threading.Barrier(CLIENTS, timeout=PATIENCE)

    def client(_):
        with connect() as db:
            start.wait()
            try:
                return attempt(db)
            except psycopg.Error as error:
                return error.sqlstate

    with ThreadPoolExecutor(CLIENTS) as pool:
        return Counter(pool.map(client, range(CLIENTS)))


def payments(connect, account):
    with connect() as db:
        return value(db, "SELECT count(*) FROM payments WHERE account = %s", account)


@pytest.mark.parametrize("level", psycopg.IsolationLevel, ids=lambda it: it.name)
def test_one_racing_claim_executes(connect, level):
    def attempt(db):
        db.isolation_level = level
        with db.transaction():
            outcome = value(db, "SELECT outcome FROM idem_claim(%s, 'k', 'f')", level.name)
            if outcome == "execute":
                db.execute("SELECT pay(%s, 1), idem_complete(%s, 'k')", [level.name] * 2)
        return outcome

    outcomes = race(connect, attempt)
    assert outcomes["execute"] == 1 and set(outcomes) <= {"execute", "in_progress", "replay"}
    assert payments(connect, level.name) == 1


def test_one_racing_protected_call_runs(connect):
    sql = "SELECT idem_replayed() FROM pay_once('k', 'protected', 1)"
    outcomes = race(connect, lambda db: value(db, sql))
    assert outcomes[False] == 1 and set(outcomes) <= {False, True, "ID001"}
    assert payments(connect, "protected") == 1


def test_one_racing_spend_succeeds(connect):
    outcomes = race(connect, lambda db: value(db, "SELECT nonce_spend('s', 'n')"))
    assert outcomes == {True: 1, "ID003": CLIENTS - 1}


def test_one_racing_redemption_succeeds(connect):
    with connect() as db:
        token = value(db, "SELECT nonce_issue('s', '1 hour')")
    sql = "SELECT outcome FROM nonce_redeem('s', %s)"
    assert race(connect, lambda db: value(db, sql, token)) == {"redeemed": 1, "used": CLIENTS - 1}


def test_one_racing_retry_takes_over_a_lapsed_lease(connect):
    with connect() as db:
        stale = value(db, "SELECT token FROM idem_claim('lease', 'k', 'f', lease => '1 ms')")
        until(lambda: value(db, "SELECT state FROM idem_inspect('lease', 'k')") == "lapsed")
        sql = "SELECT outcome FROM idem_claim('lease', 'k', 'f', lease => '1 hour')"
        assert race(connect, lambda db: value(db, sql)) == {
            "recover": 1,
            "in_progress": CLIENTS - 1,
        }
        with pytest.raises(psycopg.Error, match="claim_not_held"):
            db.execute("SELECT idem_complete('lease', 'k', token => %s)", [stale])


def test_nothing_outlives_a_transaction_in_a_shared_connection(connect):
    with connect() as db:
        db.execute("SELECT FROM idem_claim('shared', 'leased', 'f', lease => '1 hour')")
        db.execute("SELECT pay_once('k', 'shared', 1)")
        with pytest.raises(psycopg.Error, match="claim_left_open"):
            db.execute("SELECT FROM idem_claim('shared', 'open', 'f')")
    for sql, answer in [
        ("SELECT idem_replayed()", None),
        ("SELECT idem_complete('shared', 'leased')", "ID005"),
        ("SELECT idem_complete('shared', 'open')", "ID005"),
    ]:
        assert race(connect, lambda db, sql=sql: value(db, sql)) == {answer: CLIENTS}
