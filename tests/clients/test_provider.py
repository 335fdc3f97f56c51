"""The example that charges through a payment provider."""

import itertools
import os
import signal
import sqlite3
import sys
import traceback
from contextlib import closing

import psycopg
import pytest

import shop
from snippets import ROOT
from support import HOST, PATIENCE, Reply, Server, free_port, proxy, until, value


@pytest.fixture
def provider(tmp_path):
    port, ledger = free_port(), tmp_path / "ledger"
    command = [sys.executable, ROOT / "examples/provider/provider.py", str(port), ledger]
    with Server(command, port) as server, closing(sqlite3.connect(ledger)) as server.ledger:
        yield server


def open_shop(db, port, lease="1 hour"):
    return shop.Shop(db, f"{HOST}:{port}", lease, PATIENCE)


def charges(provider):
    """(id, amount, requests to create it)"""
    return provider.ledger.execute("SELECT id, amount, requests FROM charges").fetchall()


def payments(db):
    return db.execute("SELECT charge, amount FROM payments").fetchall()


def state(db):
    return value(db, "SELECT (SELECT state FROM idem_inspect('charge:alice', 'k'))")


def pay(client):
    return client.pay("alice", "k", 100)


FINISHERS = pytest.mark.parametrize("finish", [pay, shop.Shop.sweep], ids=["retry", "sweeper"])


def killed_at(step, action, db, provider):
    """Runs `action` in a process that gets SIGKILL before the example's line number `step` of
    those that it executes. False if it got to the end. Returns once any lease has ended."""
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != shop.__file__:
            return None
        if event == "line" and next(lines) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    if (child := os.fork()) == 0:
        try:
            own = psycopg.connect(dbname="examples", autocommit=True, application_name="doomed")
            client = open_shop(own, provider.port, lease="1 ms")
            sys.settrace(trace)
            action(client)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    gone = "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'doomed'"
    until(lambda: value(db, gone) and state(db) != "running")
    # The provider takes requests in turn, so after this it has seen any that was on its way.
    assert open_shop(db, provider.port).call("GET", "/charges/none")[0] == 404
    return code != 0


def lose_the_call(db, provider, charged):
    """Leaves a lapsed claim, whose call to the provider was lost on the way there or back."""
    with proxy(provider.port, lambda _, forward: charged and forward() and None) as port:
        assert pay(open_shop(db, port, lease="1 ms")) == ("unknown", None)
    until(lambda: state(db) == "lapsed")


def assert_charged_once(db, provider):
    outcome, response = pay(open_shop(db, provider.port))
    assert outcome == "replay"
    # One request, too: the provider's own idempotency is not what saved us.
    assert charges(provider) == [(response["id"], 100, 1)]
    assert payments(db) == [(response["id"], 100)]


def start_again(db, provider):
    db.execute("DELETE FROM payments; DELETE FROM idem.claims")
    with provider.ledger:
        provider.ledger.execute("DELETE FROM charges")


@FINISHERS
def test_a_client_killed_at_any_line_charges_once(db, provider, finish):
    seen = set()
    for step in itertools.takewhile(lambda n: killed_at(n, pay, db, provider), itertools.count()):
        left = (state(db), len(charges(provider)), len(payments(db)))
        seen.add(left)
        finish(open_shop(db, provider.port))
        if finish is not pay and left[0] is None:
            assert (state(db), charges(provider)) == (None, []), step
        else:
            assert_charged_once(db, provider)
        start_again(db, provider)
    assert seen == {(None, 0, 0), ("lapsed", 0, 0), ("lapsed", 1, 0), ("complete", 1, 1)}


@FINISHERS
def test_a_recovery_killed_at_any_line_charges_once(db, provider, finish):
    seen = set()
    for step in itertools.count():
        lose_the_call(db, provider, charged=False)
        if not killed_at(step, finish, db, provider):
            break
        seen.add((state(db), len(charges(provider))))
        finish(open_shop(db, provider.port))
        assert_charged_once(db, provider)
        start_again(db, provider)
    assert seen == {("lapsed", 0), ("lapsed", 1), ("complete", 1)}


@FINISHERS
@pytest.mark.parametrize("charged", [False, True])
def test_an_unknown_answer_neither_charges_nor_completes(db, provider, finish, charged):
    lose_the_call(db, provider, charged)
    before = charges(provider)
    assert len(before) == charged
    for answer in (None, Reply(503, {}, b"{}"), Reply(404, {}, b"{}"), Reply(200, {}, b"<html>")):

        def fail_lookups(method, forward, answer=answer):
            return answer if method == "GET" else forward()

        with proxy(provider.port, fail_lookups) as port:
            finish(open_shop(db, port, lease="1 ms"))
        until(lambda: state(db) != "running")
        assert (state(db), charges(provider), payments(db)) == ("lapsed", before, [])
    finish(open_shop(db, provider.port))
    assert_charged_once(db, provider)


@FINISHERS
def test_an_owner_that_wakes_after_a_takeover_changes_nothing(db, provider, finish):
    def overtake(_, forward):
        with psycopg.connect(dbname="examples", autocommit=True) as other:
            until(lambda: state(other) == "lapsed")
            finish(open_shop(other, provider.port))
        return forward()

    with proxy(provider.port, overtake) as port:
        assert pay(open_shop(db, port, lease="1 ms")) == ("in_progress", None)
    # Both owners called, with one operation_id.
    [(charge, _, requests)] = charges(provider)
    assert (requests, payments(db)) == (2, [(charge, 100)])


def test_a_live_lease_keeps_everyone_else_out(db, provider):
    with proxy(provider.port, lambda *_: None) as port:
        assert pay(open_shop(db, port)) == ("unknown", None)
    client = open_shop(db, provider.port)
    assert pay(client) == ("in_progress", None)
    assert client.pay("alice", "k", 101) == ("mismatch", None)
    assert (client.sweep(), charges(provider)) == ([], [])


def test_a_decline_is_replayed_and_is_no_payment(db, provider):
    client = open_shop(db, provider.port)
    outcome, charge = client.pay("alice", "k", 10**6)
    assert (outcome, charge["status"], payments(db)) == ("done", "declined", [])
    assert client.pay("alice", "k", 10**6) == ("replay", charge)
