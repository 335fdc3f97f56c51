"""Idempotency-Key middleware for Django. List it after authentication and GZipMiddleware."""

import json
from collections.abc import Callable

from django.conf import settings
from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse
from django.utils.encoding import escape_uri_path

Handler = Callable[[HttpRequest], HttpResponse]

BEGIN = """SELECT action, status, headers::text, body, scope, key
           FROM idem_http_begin(%s, %s, %s, %s, query => %s, content_type => %s,
                                request_body => %s, client_ip => %s, required => %s)"""
FINISH = "SELECT idem_http_finish(%s, %s, %s, %s::text::jsonb, %s)"


def middleware(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponse:
        arguments = [
            str(request.user.pk) if request.user.is_authenticated else None,
            request.method,
            escape_uri_path(request.path),
            request.headers.get("Idempotency-Key"),
            request.META.get("QUERY_STRING"),
            request.headers.get("Content-Type"),
            request.body,
            request.META.get("REMOTE_ADDR"),
            request.path.startswith(settings.IDEMPOTENCY_KEY_REQUIRED),
        ]
        # ATOMIC_REQUESTS does not cover middleware.
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(BEGIN, arguments)
            action, status, headers, body, scope, key = cursor.fetchone()
            if action == "respond":
                return answer(status, json.loads(headers), body)
            if action == "recover":
                raise RuntimeError("cannot reconcile a leased request")

            # A savepoint, so that an error response undoes the view's writes and can be stored.
            with transaction.atomic():
                response = get_response(request)  # an exception arrives as a response
                status = response.status_code
                if status >= 400:
                    transaction.set_rollback(True)
                elif transaction.get_rollback():
                    raise RuntimeError("the view ignored a database error")
            if action == "execute":
                headers = json.dumps(list(response.items()))
                cursor.execute(FINISH, [scope, key, status, headers, response.content])
                (stored,) = cursor.fetchone()
                transaction.set_rollback(not stored)
            return response

    return handle


def answer(status: int, headers: list[tuple[str, str]], body: bytes | None) -> HttpResponse:
    response = HttpResponse(body or b"", status=status)
    del response["Content-Type"]
    for name, value in headers:
        response[name] = f"{response[name]}, {value}" if name in response else value
    return response
