"""A stand-in payment provider, with its own ledger: provider.py PORT LEDGER

POST /charges      charges {"amount": cents} once for each Idempotency-Key
GET /charges/KEY   the charge made with that key, or 404
"""

import json
import sqlite3
import sys
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

CARD_LIMIT = 100_000


class Provider(BaseHTTPRequestHandler):
    ledger: sqlite3.Connection
    timeout = 5

    def do_POST(self) -> None:
        try:
            key = self.headers["Idempotency-Key"].strip()
            amount = int(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["amount"])
        except (AttributeError, KeyError, TypeError, ValueError):
            return self.answer(400, {"error": "send an Idempotency-Key and an amount"})
        status = "paid" if 0 < amount <= CARD_LIMIT else "declined"
        with self.ledger:
            self.ledger.execute(
                "INSERT INTO charges VALUES (?, ?, ?, ?, 1)"
                " ON CONFLICT (key) DO UPDATE SET requests = requests + 1",
                (key, f"ch_{uuid.uuid4().hex[:12]}", amount, status),
            )
        self.show(key)

    def do_GET(self) -> None:
        self.show(self.path.removeprefix("/charges/"))

    def show(self, key: str) -> None:
        sql = "SELECT id, amount, status FROM charges WHERE key = ?"
        if charge := self.ledger.execute(sql, (key,)).fetchone():
            self.answer(200, dict(charge))
        else:
            self.answer(404, {"error": "no_such_charge"})

    def answer(self, status: int, content: dict[str, object]) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    _, port, path = sys.argv
    Provider.ledger = sqlite3.connect(path)
    Provider.ledger.row_factory = sqlite3.Row
    Provider.ledger.execute(
        "CREATE TABLE IF NOT EXISTS charges (key PRIMARY KEY, id, amount, status, requests)"
    )
    HTTPServer(("127.0.0.1", int(port)), Provider).serve_forever()
