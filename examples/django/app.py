"""A payments API in one file: settings, views and the WSGI application."""

import json
import os
import secrets

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from idempotency import Handler

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    # The rest of the connection comes from PGHOST, PGPORT, PGUSER and PGPASSWORD.
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": os.environ["PGDATABASE"],
            "CONN_MAX_AGE": 60,
            "CONN_HEALTH_CHECKS": True,
        }
    },
    IDEMPOTENCY_KEY_REQUIRED=("/payments",),  # path prefixes
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=["app.authenticate", "idempotency.middleware"],
    ROOT_URLCONF="app",
    SECRET_KEY=secrets.token_hex(),
)

# Stands in for real authentication.
USERS = {"Bearer alice-token": "alice", "Bearer bob-token": "bob", None: None}


def authenticate(get_response: Handler) -> Handler:
    from django.contrib.auth.models import AnonymousUser, User

    def handle(request: HttpRequest) -> HttpResponse:
        credentials = request.headers.get("Authorization")
        if credentials not in USERS:
            return HttpResponse(status=401)
        name = USERS[credentials]
        request.user = User(pk=name, username=name) if name else AnonymousUser()
        return get_response(request)

    return handle


def account(request: HttpRequest) -> str:
    return request.user.get_username() or "guest"


def query(sql: str, *arguments: str | int) -> list[object]:
    """The first column of each row."""
    with connection.cursor() as cursor:
        cursor.execute(sql, arguments)
        return [row[0] for row in cursor]


@require_http_methods(["GET", "POST"])
def payments(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return pay(request)
    ids = query("SELECT id FROM payments WHERE account = %s ORDER BY id", account(request))
    return JsonResponse({"payments": ids})


def pay(request: HttpRequest) -> HttpResponse:
    try:
        amount = json.loads(request.body)["amount"]
    except (ValueError, KeyError, TypeError):
        amount = None
    if type(amount) is not int or not 0 < amount < 2**31:
        return JsonResponse({"error": "amount must be a positive number of cents"}, status=400)

    name = account(request)
    [id] = query(
        "INSERT INTO payments (account, amount) VALUES (%s, %s) RETURNING id", name, amount
    )
    [state] = query(
        "UPDATE accounts SET spent = spent + %s WHERE name = %s RETURNING state", amount, name
    )
    if state == "frozen":
        return HttpResponse(status=402)
    if state == "maintenance":
        return HttpResponse(status=503)
    if state != "open":
        raise RuntimeError(f"unknown account state {state}")

    response = JsonResponse({"id": id, "amount": amount}, status=201)
    response["Location"] = f"/payments/{id}"
    response["Link"] = f"</payments/{id}/refund>; rel=edit, </payments>; rel=collection"
    response.set_cookie("last_payment", str(id), httponly=True)
    return response


@require_POST
def refund(request: HttpRequest, id: int) -> HttpResponse:
    found = query(
        "UPDATE payments SET refunded = true"
        " WHERE id = %s AND account = %s AND NOT refunded RETURNING id",
        id,
        account(request),
    )
    return HttpResponse(status=204 if found else 404)


@require_POST
def voucher(request: HttpRequest) -> HttpResponse:
    [code] = query("INSERT INTO vouchers (account) VALUES (%s) RETURNING code", account(request))
    return HttpResponse(code, status=201, content_type="application/octet-stream")


urlpatterns = [
    path("payments", payments),
    path("payments/<int:id>/refund", refund),
    path("vouchers", voucher),
]
application = get_wsgi_application()
