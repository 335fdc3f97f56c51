"""Processes, HTTP requests and a faulty proxy, all on 127.0.0.1."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOST = "127.0.0.1"
PATIENCE = 120


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def value(db, sql, *arguments):
    return db.execute(sql, arguments or None).fetchone()[0]


def blocked(db):
    """How many connections are waiting for a row or a transaction."""
    sql = (
        "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype IN ('transactionid', 'tuple')"
    )
    return value(db, sql)


class Server:
    """A process that listens on a port, in a process group of its own."""

    def __init__(self, command, port, env=None, **options):
        self.command, self.port, self.options = command, port, options
        self.env = os.environ | {"PORT": str(port)} | (env or {})

    def start(self):
        self.process = subprocess.Popen(
            self.command, env=self.env, start_new_session=True, **self.options
        )
        try:
            until(self.listens)
        except BaseException:
            self.kill()
            raise
        return self

    def listens(self):
        assert self.process.poll() is None, f"{self.command} ended"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def replayed(self):
        return self.headers.get_all("Idempotent-Replayed") == ["true"]


def send(port, method, path, headers, body, source=HOST):
    """Sends a request on a new connection. `headers` are pairs, so a name can repeat."""
    http = HTTPConnection(HOST, port, timeout=PATIENCE, source_address=(source, 0))
    http.putrequest(method, path, skip_accept_encoding=True)
    for name, text in [*headers, ("Content-Length", str(len(body)))]:
        http.putheader(name, text)
    http.endheaders(body)
    return http


def receive(http):
    try:
        response = http.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        http.close()


@contextmanager
def proxy(port, intercept):
    """Yields a proxy's port. `intercept(method, forward)` gives the reply, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = [it for it in self.headers.items() if it[0] not in ("Host", "Content-Length")]
            reply = intercept(
                self.command, lambda: receive(send(port, self.command, self.path, headers, body))
            )
            if reply:
                self.send_response_only(reply.status)
                for name, text in reply.headers.items():
                    if name.lower() not in ("connection", "transfer-encoding"):
                        self.send_header(name, text)
                self.end_headers()
                self.wfile.write(reply.body)

        do_GET = do_POST = handle_request

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
