"""Duplicates, crashes and lost responses against each example, direct and through PgBouncer."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
import urllib3
from conftest import EXAMPLES, Api

from support import HOST, PATIENCE, blocked, proxy, receive, until, value


@pytest.fixture(scope="module", params=["direct", "pgbouncer"])
def database_port(request):
    return (
        request.getfixturevalue("pgbouncer") if request.param != "direct" else os.environ["PGPORT"]
    )


@pytest.fixture(scope="module", params=EXAMPLES)
def api(request, database_port, examples_database):
    with Api(request.param, database_port) as server:
        yield server


@contextmanager
def stalled(api, db, key):
    """Yields a request that has inserted its payment, and cannot go on until the block ends."""
    with psycopg.connect(dbname="examples") as holder:
        holder.execute("SELECT FROM accounts WHERE name = 'alice' FOR UPDATE")
        pending = api.send(key)
        until(lambda: blocked(db))
        yield pending


def settled(api, key):
    """Retries while the key is held."""
    return until(lambda: (reply := api.request(key)).status != 409 and reply)


def paid(db):
    sql = "SELECT count(*), (SELECT sum(spent) FROM accounts) FROM payments"
    return db.execute(sql).fetchone()


def test_50_concurrent_duplicates_make_one_payment(api, db):
    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(api.request, ["k"] * 50))
    assert {it.status for it in replies} <= {201, 409}
    assert sum(it.status == 201 and not it.replayed for it in replies) == 1
    assert len({it.body for it in replies if it.status == 201}) == 1
    assert paid(db) == (1, 100)


def test_concurrent_keys_each_get_their_own_payment(api, db):
    def pay(amount):
        return api.request(f"k{amount}", b'{"amount": %d}' % amount)

    amounts = [1, 2, 3, 4, 5] * 6
    with ThreadPoolExecutor(30) as pool:
        replies = list(pool.map(pay, amounts))
    for amount, reply in zip(amounts, replies, strict=True):
        assert reply.status == 409 or reply.json["amount"] == amount
    assert paid(db) == (5, 15)


def test_duplicates_of_a_running_request_are_refused_without_waiting(api, db):
    with stalled(api, db, "k") as first, ThreadPoolExecutor(20) as pool:
        for reply in pool.map(api.request, ["k"] * 20):
            assert (reply.status, reply.json["code"]) == (409, "request_in_progress")
            assert reply.headers["Content-Type"] == "application/problem+json"
            assert int(reply.headers["Retry-After"]) >= 1
        assert api.request("k", b'{"amount": 1}').status == 422
    assert receive(first).body == api.request("k").body
    assert paid(db) == (1, 100)


def test_a_client_that_hangs_up_and_retries_pays_once(api, db):
    with stalled(api, db, "k") as first:
        first.close()
        assert api.request("k").status == 409
    assert settled(api, "k").status == 201
    assert paid(db) == (1, 100)


def test_a_lost_database_connection_frees_the_key(api, db):
    with stalled(api, db, "k") as first:
        assert value(db, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted")
        assert receive(first).status == 500
    retry = settled(api, "k")
    assert (retry.status, retry.replayed, paid(db)) == (201, False, (1, 100))


def test_a_server_killed_mid_request_leaves_nothing(api, db):
    with stalled(api, db, "k") as first:
        api.kill()
        with pytest.raises(ConnectionError):
            receive(first)
    api.start()
    assert paid(db) == (0, 0)
    retry = settled(api, "k")
    assert (retry.status, retry.replayed, paid(db)) == (201, False, (1, 100))


def test_a_client_that_retries_by_itself_survives_a_lost_response(api, db):
    replies = []

    def drop_first_response(_, forward):
        replies.append(forward())
        return replies[-1] if len(replies) > 1 else None

    retries = urllib3.Retry(total=5, allowed_methods=["POST"], status_forcelist=[409, 503])
    with (
        proxy(api.port, drop_first_response) as port,
        urllib3.HTTPConnectionPool(HOST, port, retries=retries, timeout=PATIENCE) as client,
    ):
        headers = {"Authorization": "Bearer alice-token", "Idempotency-Key": "k"}
        response = client.request("POST", "/payments", json={"amount": 100}, headers=headers)
    assert [(it.status, it.replayed) for it in replies] == [(201, False), (201, True)]
    assert (response.status, response.data, paid(db)) == (201, replies[0].body, (1, 100))
