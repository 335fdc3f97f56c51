//! A payments API on axum and sqlx.

mod idempotency;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Request};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::{BoxError, Extension, Json, Router};
use idempotency::{Config, Db, Principal};
use serde_json::json;
use sqlx::PgPool;
use std::env;
use std::net::SocketAddr;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // What the URL leaves out comes from PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD.
    let pool = PgPool::connect(&env::var("DATABASE_URL").unwrap_or("postgres://".into())).await?;
    let config = Config { pool, required: |path| path.starts_with("/payments") };
    let app = Router::new()
        .route("/payments", post(pay).get(payments))
        .route("/payments/{id}/refund", post(refund))
        .route("/vouchers", post(voucher))
        .layer(from_fn_with_state(config, idempotency::middleware))
        .layer(from_fn(authenticate));
    let port = env::var("PORT").map_or(Ok(8000), |port| port.parse())?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

/// Stands in for real authentication.
async fn authenticate(mut request: Request, next: Next) -> Response {
    let user = match request.headers().get(header::AUTHORIZATION).map(|it| it.as_bytes()) {
        Some(b"Bearer alice-token") => Some("alice".into()),
        Some(b"Bearer bob-token") => Some("bob".into()),
        Some(_) => return StatusCode::UNAUTHORIZED.into_response(),
        None => None,
    };
    request.extensions_mut().insert(Principal(user));
    next.run(request).await
}

fn account(user: &Principal) -> &str {
    user.0.as_deref().unwrap_or("guest")
}

struct Failure(BoxError);

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        eprintln!("{}", self.0);
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}

async fn payments(db: Extension<Db>, user: Extension<Principal>) -> Result<Response, Failure> {
    let ids: Vec<i32> =
        sqlx::query_scalar("SELECT id FROM payments WHERE account = $1 ORDER BY id")
            .bind(account(&user))
            .fetch_all(&mut **db.lock().await)
            .await?;
    Ok(Json(json!({ "payments": ids })).into_response())
}

#[derive(serde::Deserialize)]
struct Order {
    amount: i32,
}

async fn pay(
    db: Extension<Db>,
    user: Extension<Principal>,
    order: Result<Json<Order>, JsonRejection>,
) -> Result<Response, Failure> {
    let Ok(Json(Order { amount: amount @ 1.. })) = order else {
        let error = json!({ "error": "amount must be a positive number of cents" });
        return Ok((StatusCode::BAD_REQUEST, Json(error)).into_response());
    };

    let mut tx = db.lock().await;
    let insert = "INSERT INTO payments (account, amount) VALUES ($1, $2) RETURNING id";
    let id: i32 =
        sqlx::query_scalar(insert).bind(account(&user)).bind(amount).fetch_one(&mut **tx).await?;
    let update = "UPDATE accounts SET spent = spent + $2 WHERE name = $1 RETURNING state";
    let state: String =
        sqlx::query_scalar(update).bind(account(&user)).bind(amount).fetch_one(&mut **tx).await?;
    match state.as_str() {
        "open" => {}
        "frozen" => return Ok(StatusCode::PAYMENT_REQUIRED.into_response()),
        "maintenance" => return Ok(StatusCode::SERVICE_UNAVAILABLE.into_response()),
        _ => return Err(format!("unknown account state {state}").into()),
    }

    let headers = AppendHeaders([
        (header::LOCATION, format!("/payments/{id}")),
        (header::LINK, format!("</payments/{id}/refund>; rel=edit")),
        (header::LINK, "</payments>; rel=collection".into()),
        (header::SET_COOKIE, format!("last_payment={id}; HttpOnly")),
    ]);
    Ok((StatusCode::CREATED, headers, Json(json!({ "id": id, "amount": amount }))).into_response())
}

async fn refund(
    db: Extension<Db>,
    user: Extension<Principal>,
    Path(id): Path<i32>,
) -> Result<StatusCode, Failure> {
    let sql = "UPDATE payments SET refunded = true WHERE id = $1 AND account = $2 AND NOT refunded";
    let mut tx = db.lock().await;
    let done = sqlx::query(sql).bind(id).bind(account(&user)).execute(&mut **tx).await?;
    Ok(if done.rows_affected() == 1 { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

async fn voucher(db: Extension<Db>, user: Extension<Principal>) -> Result<Response, Failure> {
    let sql = "INSERT INTO vouchers (account) VALUES ($1) RETURNING code";
    let mut tx = db.lock().await;
    let code: Vec<u8> = sqlx::query_scalar(sql).bind(account(&user)).fetch_one(&mut **tx).await?;
    Ok((StatusCode::CREATED, code).into_response())
}
