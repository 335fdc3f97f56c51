"""Charges a card once, wherever this process dies.

shop.py pay ACCOUNT KEY CENTS   a client's request, or its retry
shop.py sweep                   finishes the requests that no client retried
"""

import json
import os
import sys
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

Json = dict[str, Any]


class Unknown(Exception):
    """The provider gave no answer that settles whether there is a charge."""


@dataclass
class Claim:
    scope: str
    key: str
    token: str
    operation_id: UUID
    order: Json


@dataclass
class Shop:
    db: psycopg.Connection  # in autocommit mode, so that no transaction spans a call
    provider: str  # host:port
    lease: str = "30 seconds"  # longer than two calls to the provider
    timeout: float = 10

    def pay(self, account: str, key: str, amount: int) -> tuple[str, Json | None]:
        order = {"account": account, "amount": amount}
        with self.db.transaction():
            [(scope, outcome, response, token, operation_id)] = self.db.execute(
                """SELECT scope, outcome, response, token, operation_id
                   FROM idem_scope('charge', %s) scope,
                        idem_claim(scope, %s, %s::jsonb, lease => %s)""",
                (account, key, Jsonb(order), self.lease),
            )
            if outcome == "execute":
                # The sweeper has no request to read the order from.
                sql = "SELECT idem_checkpoint(%s, %s, %s, progress => %s)"
                self.db.execute(sql, (scope, key, token, Jsonb(order)))
        if outcome not in ("execute", "recover"):
            return outcome, response
        claim = Claim(scope, key, token, operation_id, order)
        return self.finish(claim, recovering=outcome == "recover")

    def sweep(self) -> list[tuple[str, Json | None]]:
        # One at a time: in a batch, the last leases would run out while they waited their turn.
        sql = """SELECT scope, key, token, operation_id, progress
                 FROM idem_recover('charge:', %s, max_rows => 1)"""
        results = []
        while row := self.db.execute(sql, (self.lease,)).fetchone():
            results.append(self.finish(Claim(*row), recovering=True))
            if results[-1][0] == "unknown":
                break  # the provider is in trouble; the next sweep goes on
        return results

    def finish(self, claim: Claim, recovering: bool) -> tuple[str, Json | None]:
        try:
            charge = self.find_charge(claim) if recovering else None
            charge = charge or self.create_charge(claim)
        except Unknown:
            # Neither complete nor release. When the lease ends, someone will ask again.
            return "unknown", None
        try:
            with self.db.transaction():
                if charge["status"] == "paid":
                    sql = "INSERT INTO payments (account, amount, charge) VALUES (%s, %s, %s)"
                    self.db.execute(sql, (claim.order["account"], charge["amount"], charge["id"]))
                sql = "SELECT idem_complete(%s, %s, %s, token => %s)"
                self.db.execute(sql, (claim.scope, claim.key, Jsonb(charge), claim.token))
        except psycopg.Error as error:
            if error.sqlstate != "ID005":
                raise
            return "in_progress", None  # taken over: the new owner records the payment
        return "done", charge

    def find_charge(self, claim: Claim) -> Json | None:
        status, body = self.call("GET", f"/charges/{claim.operation_id}")
        # A 404 from something in between proves nothing.
        if (status, body.get("error")) == (404, "no_such_charge"):
            return None
        if status != 200:
            raise Unknown
        return body

    def create_charge(self, claim: Claim) -> Json:
        order = json.dumps({"amount": claim.order["amount"]})
        status, body = self.call("POST", "/charges", order, claim.operation_id)
        if status != 200:
            raise Unknown
        return body

    def call(
        self, method: str, path: str, body: str | None = None, key: UUID | None = None
    ) -> tuple[int, Json]:
        http = HTTPConnection(self.provider, timeout=self.timeout)
        try:
            http.request(method, path, body, {"Idempotency-Key": str(key)} if key else {})
            response = http.getresponse()
            return response.status, json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            raise Unknown from error
        finally:
            http.close()


if __name__ == "__main__":
    # The connection comes from PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD.
    with psycopg.connect(autocommit=True) as connection:
        shop = Shop(connection, os.environ["PROVIDER"], os.environ.get("LEASE", Shop.lease))
        match sys.argv[1:]:
            case ["pay", account, key, cents]:
                results = [shop.pay(account, key, int(cents))]
            case ["sweep"]:
                results = shop.sweep()
            case _:
                sys.exit(__doc__)
    for outcome, charge in results:
        print(outcome, json.dumps(charge, sort_keys=True))
