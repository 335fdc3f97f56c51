"""The programs in docs/recipes.md."""

import time
from types import SimpleNamespace

import django
import psycopg
import pytest
from consumer import Message, consume
from django.conf import settings
from django.db import connection, transaction
from django.http import HttpResponse
from django.test import Client
from django.urls import path

from support import value


def message(id, amount=100):
    return Message(id, b"%d" % amount)


def record(db, message):
    db.execute(
        "INSERT INTO payments (account, amount) VALUES (%s, %s)", [message.id, int(message.body)]
    )


def handled(db):
    return [id for (id,) in db.execute("SELECT account FROM payments ORDER BY id")]


def test_duplicates_within_and_across_batches_are_handled_once_and_acknowledged(db):
    assert consume(db, "s", [*map(message, "abab")], record) == ["ack"] * 4
    assert consume(db, "s", [*map(message, "bcc")], record) == ["ack"] * 3
    assert handled(db) == ["a", "b", "c"]


def test_sources_do_not_share_ids(db):
    for source in ("s", "t"):
        consume(db, source, [message("a")], record)
    assert handled(db) == ["a", "a"]


def test_an_id_with_another_body_is_rejected(db):
    assert consume(db, "s", [message("a"), message("a", 1)], record) == ["ack", "reject"]
    assert handled(db) == ["a"]


def test_a_failed_message_is_undone_alone_and_can_come_again(db):
    def fail_on_b(db, message):
        record(db, message)
        if message.id == "b":
            raise RuntimeError

    assert consume(db, "s", [*map(message, "abbc")], fail_on_b) == ["ack", "retry", "retry", "ack"]
    assert consume(db, "s", [*map(message, "abc")], record) == ["ack"] * 3
    assert handled(db) == ["a", "c", "b"]


def test_a_message_that_another_consumer_holds_is_not_acknowledged(db):
    with psycopg.connect(dbname="examples", autocommit=True) as other:

        def die_after_a_duplicate_arrives(_, held):
            assert consume(db, "s", [held, message("b")], record) == ["retry", "ack"]
            raise SystemExit

        with pytest.raises(SystemExit):
            consume(other, "s", [message("a")], die_after_a_duplicate_arrives)
    assert consume(db, "s", [message("a")], record) == ["ack"]
    assert handled(db) == ["b", "a"]


def verify(get_response):
    """Stands in for the middleware that verifies a proof."""

    def handle(request):
        request.dpop = request.META["proof"]
        return get_response(request)

    return handle


def view(request):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO payments (account, amount) VALUES ('alice', 1)")
    if "fail" in request.GET:
        raise RuntimeError
    return HttpResponse(status=201)


urlpatterns = [path("", view)]


@pytest.fixture(scope="module")
def client(examples_database):
    engine = "django.db.backends.postgresql"
    settings.configure(
        ALLOWED_HOSTS=["testserver"],
        DATABASES={"default": {"ENGINE": engine, "NAME": "examples", "ATOMIC_REQUESTS": True}},
        MIDDLEWARE=[f"{__name__}.verify", "fence.dpop_fence"],
        ROOT_URLCONF=__name__,
        SECRET_KEY="unused",
    )
    django.setup()
    yield Client(raise_request_exception=False)
    connection.close()


def proof(jti, jkt="key", age=0):
    return SimpleNamespace(jkt=jkt, jti=jti, iat=int(time.time()) - age)


def test_a_proof_works_once_for_its_key(client, db):
    replies = [client.post("/", proof=proof("once", jkt)) for jkt in ("key", "key", "other")]
    assert [it.status_code for it in replies] == [201, 401, 201]
    assert replies[1]["WWW-Authenticate"] == 'DPoP error="invalid_dpop_proof"'
    assert len(handled(db)) == 2


def test_a_proof_stays_spent_when_the_handler_fails(client, db):
    assert client.post("/?fail", proof=proof("fails")).status_code == 500
    assert client.post("/", proof=proof("fails")).status_code == 401
    assert value(db, "SELECT count(*) FROM payments") == 0


def test_a_proof_outside_the_window_is_refused(client, db):
    for age in (3600, -3600):
        assert client.post("/", proof=proof(f"aged {age}", age=age)).status_code == 401
    assert handled(db) == []


def test_the_fence_refuses_to_run_inside_a_transaction(client, db):
    with transaction.atomic():
        assert client.post("/", proof=proof("nested")).status_code == 500
    assert handled(db) == []
