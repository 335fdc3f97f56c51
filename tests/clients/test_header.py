"""What each example answers, one request at a time."""

import json

import pytest

from support import value

pytestmark = pytest.mark.usefixtures("db")


def payments(db):
    return value(db, "SELECT count(*) FROM payments")


def problem(reply):
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.json["status"] == reply.status
    return reply.status, reply.json["code"]


def test_a_retry_gets_the_first_response_and_pays_nothing(api, db):
    first, retry = api.request("k"), api.request("k")
    assert (first.status, first.replayed) == (201, False)
    assert (retry.status, retry.replayed, retry.body) == (201, True, first.body)
    assert db.execute("SELECT id, amount FROM payments").fetchall() == [(first.json["id"], 100)]


def test_every_header_but_set_cookie_is_replayed(api):
    def headers(reply):
        names = {name.lower() for name in reply.headers} - {"date", "idempotent-replayed"}
        return {name: reply.headers.get_all(name) for name in names}

    first, retry = headers(api.request("k")), headers(api.request("k"))
    assert first.pop("set-cookie")[0].startswith("last_payment=")
    [location] = first["location"]
    assert ", ".join(first["link"]) == f"<{location}/refund>; rel=edit, </payments>; rel=collection"
    assert retry == first


def test_a_new_key_is_a_new_payment(api, db):
    assert api.request("a").json["id"] != api.request("b").json["id"]
    assert payments(db) == 2


def test_a_get_is_not_tracked(api):
    assert api.request("k", b"", method="GET").json == {"payments": []}
    paid = api.request("k").json["id"]
    for key in ("k", None, "not a key"):
        assert api.request(key, b"", method="GET").json == {"payments": [paid]}


def test_a_post_without_an_optional_key_runs_each_time(api, db):
    replies = [api.request(None, path="/vouchers") for _ in range(2)]
    assert [(it.status, it.replayed) for it in replies] == [(201, False)] * 2
    assert value(db, "SELECT count(*) FROM vouchers") == 2
    assert value(db, "SELECT count(*) FROM idem.claims") == 0


def test_a_missing_required_key_is_400(api, db):
    assert problem(api.request(None)) == (400, "idempotency_key_missing")
    assert payments(db) == 0


def test_no_spelling_of_a_path_pays_without_a_key(api, db):
    for path in ("/PAYMENTS", "/payments/", "/%70ayments", "//payments", "/payments?x"):
        assert api.request(None, path=path).status in (400, 404), path
    assert payments(db) == 0


def test_a_bad_key_is_400(api, db):
    for key in ("", '""', "a b", "k" * 256, "é".encode(), b"\xff"):
        assert problem(api.request(key)) == (400, "idempotency_key_invalid"), key
    assert payments(db) == 0
    assert api.request("k" * 255).status == 201


def test_two_keys_are_not_taken_for_either(api):
    api.request("a"), api.request("b")
    assert not api.request(["a", "b"]).replayed


def test_a_request_that_was_serialised_again_is_replayed(api, db):
    api.request("k", b'{"amount":100,"note":"A"}', path="/payments?a=1&b=%32")
    retry = api.request(
        '"k"',
        b'{ "note": "\\u0041", "amount": 100 }',
        path="/payments?b=2&a=1",
        content_type="Application/JSON; charset=utf-8",
    )
    assert (retry.status, retry.replayed, payments(db)) == (201, True, 1)


def test_an_upload_with_a_new_boundary_is_replayed(api):
    def upload(boundary, content):
        part = f'Content-Disposition: form-data; name="a"\r\n\r\n{content}'
        body = f"--{boundary}\r\n{part}\r\n--{boundary}--\r\n".encode()
        media = f"multipart/form-data; boundary={boundary}"
        return api.request("k", body, path="/vouchers", content_type=media)

    assert upload("one", "x").status == 201
    assert upload("two", "x").replayed
    assert upload("two", "y").status == 422


def test_another_body_media_type_or_query_is_422(api, db):
    def body(amount=100, reference=10**30):
        return json.dumps({"amount": amount, "reference": reference}).encode()

    assert api.request("k", body()).status == 201
    for change in (
        {"body": body(amount=101)},
        {"body": body(reference=10**30 + 1)},
        {"body": b""},
        {"body": b"\x00\xff"},
        {"body": body(), "content_type": "text/plain"},
        {"body": body(), "path": "/payments?dry_run=1"},
    ):
        assert problem(api.request("k", **change)) == (422, "key_reused_with_different_request")
    assert api.request("k", body()).replayed
    assert payments(db) == 1


def test_a_key_is_private_to_its_user_and_path(api, db):
    users = ["alice", "bob", None]
    first = [api.request("k", user=user).json["id"] for user in users]
    assert [api.request("k", user=user).json["id"] for user in users] == first
    accounts = db.execute("SELECT id, account FROM payments ORDER BY id").fetchall()
    assert accounts == list(zip(first, ["alice", "bob", "guest"], strict=True))
    assert not api.request("k", path="/vouchers").replayed


def test_an_anonymous_client_is_known_by_its_address(api, db):
    sources = ["127.0.0.1", "127.0.0.2"] * 2
    replies = [api.request("k", user=None, source=source) for source in sources]
    assert [it.replayed for it in replies] == [False, False, True, True]
    assert payments(db) == 2


def test_a_user_is_known_from_any_address(api):
    api.request("k")
    assert api.request("k", source="127.0.0.2").replayed


def test_bad_credentials_get_no_replay(api):
    api.request("k", user=None)
    assert api.request("k", user="nobody").status == 401


def test_an_empty_204_is_replayed(api):
    path = api.request("k").headers["Location"] + "/refund"
    replies = [api.request(key, b"", path=path) for key in ("r", "r")]
    assert [(it.status, it.body, it.replayed) for it in replies] == [
        (204, b"", False),
        (204, b"", True),
    ]
    assert api.request("again", b"", path=path).status == 404


def test_a_binary_body_is_replayed_exactly(api, db):
    upload = {"body": bytes(range(256)), "content_type": "application/octet-stream"}
    first, retry = (api.request("k", path="/vouchers", **upload) for _ in range(2))
    assert [(first.body,)] == db.execute("SELECT code FROM vouchers").fetchall()
    assert (retry.body, retry.replayed) == (first.body, True)
    assert retry.headers["Content-Type"] == "application/octet-stream"


def test_a_handlers_400_is_replayed(api):
    for key, body in enumerate([b'{"amount": -1}', b'{"amount": 2147483648}', b"{", b"[]", b""]):
        first, retry = api.request(str(key), body), api.request(str(key), body)
        assert (first.status, retry.status, retry.replayed) == (400, 400, True), body
        assert retry.body == first.body


@pytest.mark.parametrize(("state", "status"), [("maintenance", 503), ("throws", 500)])
def test_a_handler_that_writes_and_then_fails_leaves_nothing(api, db, state, status):
    last_id = api.request("other", user="bob").json["id"]
    db.execute("UPDATE accounts SET state = %s", [state])
    assert api.request("k").status == status
    assert payments(db) == 1
    db.execute("UPDATE accounts SET state = 'open'")
    retry = api.request("k")
    # The failed request took an id, so it did write.
    assert (retry.status, retry.replayed, retry.json["id"]) == (201, False, last_id + 2)
    assert payments(db) == 2
    assert value(db, "SELECT spent FROM accounts WHERE name = 'alice'") == 100


def test_a_refusal_after_a_write_is_replayed_and_the_write_is_undone(api, db):
    db.execute("UPDATE accounts SET state = 'frozen'")
    first = api.request("k")
    db.execute("UPDATE accounts SET state = 'open'")
    retry = api.request("k")
    assert (first.status, retry.status, retry.replayed, payments(db)) == (402, 402, True, 0)


@pytest.mark.parametrize("when", ["IMMEDIATE", "DEFERRED"])
def test_a_failed_statement_or_commit_is_never_reported_as_success(api, db, when):
    api.request("other", user="bob")
    db.execute(f"ALTER TABLE payments ADD CONSTRAINT clash UNIQUE (amount) INITIALLY {when}")
    try:
        failed = api.request("k")
    finally:
        db.execute("ALTER TABLE payments DROP CONSTRAINT clash")
    assert (failed.status, failed.headers["Location"], payments(db)) == (500, None, 1)
    retry = api.request("k")
    assert (retry.status, retry.replayed, payments(db)) == (201, False, 2)


def test_a_lapsed_lease_is_left_for_code_that_can_reconcile_it(api, db):
    begin = """SELECT scope, key, token, action FROM idem_http_begin(
        'alice', 'POST', '/payments', 'k', NULL, 'application/json', '{"amount": 100}',
        lease => '1 hour')"""
    scope, key, token, _ = db.execute(begin).fetchone()
    assert problem(api.request("k")) == (409, "request_in_progress")

    db.execute("SELECT idem_http_finish(%s, %s, 503, token => %s)", [scope, key, token])
    assert (api.request("k").status, payments(db)) == (500, 0)

    scope, key, token, action = db.execute(begin).fetchone()
    assert action == "recover"
    db.execute("SELECT idem_http_finish(%s, %s, 201, NULL, 'found', %s)", [scope, key, token])
    retry = api.request("k")
    assert (retry.status, retry.body, retry.replayed) == (201, b"found", True)
