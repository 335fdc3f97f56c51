"""Idempotency-Key middleware for ASGI and SQLAlchemy. It goes inside authentication.

Handlers write through `request.state.db`, a session in the request's transaction.
"""

import json
from dataclasses import dataclass

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

BEGIN = text("""SELECT * FROM idem_http_begin(
    :principal, :method, :path, :key, query => :query, content_type => :content_type,
    request_body => :body, client_ip => :client_ip, required => :required)""")
FINISH = text("SELECT idem_http_finish(:scope, :key, :status, CAST(:headers AS jsonb), :body)")


@dataclass
class IdempotencyMiddleware:
    app: ASGIApp
    engine: AsyncEngine
    required: tuple[str, ...] = ()  # path prefixes
    max_body: int = 1 << 20

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_body:
                return await Response(status_code=413)(scope, receive, send)
        response = await self.transact(request, bytes(body))
        await response(scope, receive, send)

    async def transact(self, request: Request, body: bytes) -> Response:
        keys = request.headers.getlist("Idempotency-Key")
        arguments = {
            "principal": request.user.identity if request.user.is_authenticated else None,
            "method": request.method,
            "path": request.scope["raw_path"].decode("latin-1"),
            "key": ", ".join(keys) if keys else None,
            "query": request.scope["query_string"].decode("latin-1"),
            "content_type": request.headers.get("Content-Type"),
            "body": body,
            "client_ip": request.client.host if request.client else None,
            "required": request.scope["path"].startswith(self.required),
        }
        # Leaving this block without a commit rolls back.
        async with self.engine.connect() as connection:
            begun = (await connection.execute(BEGIN, arguments)).one()
            if begun.action == "respond":
                return answer(begun.status, begun.headers, begun.body or b"")
            if begun.action == "recover":
                raise RuntimeError("cannot reconcile a leased request")

            # One savepoint, so that an error response undoes the handler's writes and can be
            # stored; another, so that its own commit() or rollback() cannot end the transaction.
            savepoint = await connection.begin_nested()
            async with AsyncSession(connection, join_transaction_mode="create_savepoint") as db:
                request.state.db = db
                status, headers, content = await self.capture(request, body)
                if status < 400:
                    await db.commit()
            await (savepoint.commit() if status < 400 else savepoint.rollback())

            commit = True
            if begun.action == "execute":
                stored = {"status": status, "headers": json.dumps(headers), "body": content}
                claim = {"scope": begun.scope, "key": begun.key}
                commit = (await connection.execute(FINISH, claim | stored)).scalar_one()
            if commit:
                await connection.commit()
            return answer(status, headers, content)

    async def capture(
        self, request: Request, body: bytes
    ) -> tuple[int, list[tuple[str, str]], bytes]:
        """Runs the handler and holds back its response: nothing is sent before the commit."""
        unread: list[Message] = [{"type": "http.request", "body": body}]
        sent: list[Message] = []

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        async def send(message: Message) -> None:
            sent.append(message)

        await self.app(request.scope, receive, send)
        start, *chunks = sent
        if not chunks or chunks[-1].get("more_body"):
            raise RuntimeError("the response is incomplete")
        headers = [(n.decode("latin-1"), v.decode("latin-1")) for n, v in start["headers"]]
        return start["status"], headers, b"".join(chunk.get("body", b"") for chunk in chunks)


def answer(status: int, headers: list[tuple[str, str]], body: bytes) -> Response:
    response = Response(body, status)
    for name, value in headers:
        if name.lower() != "content-length":
            response.headers.append(name, value)
    return response
