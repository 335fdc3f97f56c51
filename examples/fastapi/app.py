"""A payments API on FastAPI and SQLAlchemy."""

from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from starlette.authentication import (
    AuthCredentials,
    AuthenticationBackend,
    AuthenticationError,
    SimpleUser,
)
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import HTTPConnection

from idempotency import IdempotencyMiddleware

# Stands in for real authentication.
USERS = {"Bearer alice-token": "alice", "Bearer bob-token": "bob"}


class User(SimpleUser):
    @property
    def identity(self) -> str:
        return self.username


class Tokens(AuthenticationBackend):
    async def authenticate(self, conn: HTTPConnection) -> tuple[AuthCredentials, User] | None:
        credentials = conn.headers.get("Authorization")
        if credentials is None:
            return None
        if credentials not in USERS:
            raise AuthenticationError
        return AuthCredentials(), User(USERS[credentials])


class Base(DeclarativeBase):
    pass


class Payment(Base):
    __tablename__ = "payments"
    id: Mapped[int] = mapped_column(primary_key=True)
    account: Mapped[str]
    amount: Mapped[int]


# The connection comes from PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD.
engine = create_async_engine("postgresql+psycopg://", connect_args={"prepare_threshold": None})
app = FastAPI(
    middleware=[
        Middleware(AuthenticationMiddleware, Tokens(), lambda *_: Response(status_code=401)),
        Middleware(IdempotencyMiddleware, engine, required=("/payments",)),
    ]
)


async def session(request: Request) -> AsyncSession:
    db: AsyncSession = request.state.db
    return db


async def account_name(request: Request) -> str:
    return str(request.user.identity) if request.user.is_authenticated else "guest"


Db = Annotated[AsyncSession, Depends(session)]
Account = Annotated[str, Depends(account_name)]


@app.exception_handler(RequestValidationError)
async def bad_request(request: Request, error: RequestValidationError) -> Response:
    """400, so that 422 always means a reused key."""
    return JSONResponse({"error": error.errors()[0]["msg"]}, 400)


@app.get("/payments")
async def payments(db: Db, account: Account) -> dict[str, list[int]]:
    sql = text("SELECT id FROM payments WHERE account = :account ORDER BY id")
    return {"payments": list(await db.scalars(sql, {"account": account}))}


@app.post("/payments")
async def pay(
    db: Db, account: Account, amount: Annotated[int, Body(embed=True, gt=0, lt=2**31)]
) -> Response:
    payment = Payment(account=account, amount=amount)
    db.add(payment)
    await db.flush()
    state = await db.scalar(
        text("UPDATE accounts SET spent = spent + :amount WHERE name = :account RETURNING state"),
        {"account": account, "amount": amount},
    )
    if state == "frozen":
        raise HTTPException(402)
    if state == "maintenance":
        return Response(status_code=503)
    if state != "open":
        raise RuntimeError(f"unknown account state {state}")

    response = JSONResponse({"id": payment.id, "amount": amount}, 201)
    response.headers["Location"] = f"/payments/{payment.id}"
    response.headers.append("Link", f"</payments/{payment.id}/refund>; rel=edit")
    response.headers.append("Link", "</payments>; rel=collection")
    response.set_cookie("last_payment", str(payment.id), httponly=True)
    return response


@app.post("/payments/{id}/refund")
async def refund(db: Db, account: Account, id: Annotated[int, Path(gt=0, lt=2**31)]) -> Response:
    sql = text("""UPDATE payments SET refunded = true
                  WHERE id = :id AND account = :account AND NOT refunded RETURNING id""")
    found = await db.scalar(sql, {"id": id, "account": account})
    return Response(status_code=204 if found else 404)


@app.post("/vouchers")
async def voucher(db: Db, account: Account) -> Response:
    sql = text("INSERT INTO vouchers (account) VALUES (:account) RETURNING code")
    code = await db.scalar(sql, {"account": account})
    return Response(code, 201, media_type="application/octet-stream")
