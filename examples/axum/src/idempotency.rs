//! Idempotency-Key middleware for axum and sqlx. It goes inside authentication and compression.

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, OriginalUri, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Extension};
use sqlx::types::Json;
use sqlx::{Executor, PgPool, PgTransaction, Row};
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::sync::Mutex;

const MAX_REQUEST: usize = 1 << 20;
const MAX_RESPONSE: usize = 16 << 20;

const BEGIN: &str = "SELECT * FROM idem_http_begin($1, $2, $3, $4, query => $5,
    content_type => $6, request_body => $7, client_ip => $8, required => $9)";
const FINISH: &str = "SELECT idem_http_finish($1, $2, $3, $4, $5)";

#[derive(Clone)]
pub struct Config {
    pub pool: PgPool,
    /// Whether a path needs a key.
    pub required: fn(&str) -> bool,
}

/// Set by authentication; `None` for an anonymous client.
#[derive(Clone)]
pub struct Principal(pub Option<String>);

/// The request's transaction, through which handlers write. Dropping it rolls back.
pub type Db = Arc<Mutex<PgTransaction<'static>>>;

pub async fn middleware(
    State(config): State<Config>,
    Extension(principal): Extension<Principal>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, MAX_REQUEST).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    let transact = async move {
        let mut tx = config.pool.begin().await?;
        let begun = sqlx::query(BEGIN)
            .bind(principal.0)
            .bind(head.method.as_str())
            .bind(uri.path())
            .bind(header(&head.headers, "idempotency-key"))
            .bind(uri.query())
            .bind(header(&head.headers, "content-type"))
            .bind(&body[..])
            .bind(peer.ip().to_string())
            .bind((config.required)(uri.path()))
            .fetch_one(&mut *tx)
            .await?;
        let claim: Option<(String, String)> = match begun.try_get("action")? {
            "respond" => return answer(&begun),
            "pass" => None,
            "execute" => Some((begun.try_get("scope")?, begun.try_get("key")?)),
            _ => return Err("cannot reconcile a leased request".into()),
        };

        // A savepoint, so that an error response undoes the handler's writes and can be stored.
        tx.execute("SAVEPOINT handler").await?;
        let db = Db::new(Mutex::new(tx));
        head.extensions.insert(db.clone());
        let (head, body) = next.run(Request::from_parts(head, body.into())).await.into_parts();
        let body = to_bytes(body, MAX_RESPONSE).await?;
        let mut tx = Arc::into_inner(db).ok_or("a handler kept the transaction")?.into_inner();
        let failed = head.status.as_u16() >= 400;
        tx.execute(if failed { "ROLLBACK TO handler" } else { "RELEASE handler" }).await?;

        let mut commit = true;
        if let Some((scope, key)) = claim {
            commit = sqlx::query_scalar(FINISH)
                .bind(scope)
                .bind(key)
                .bind(i32::from(head.status.as_u16()))
                .bind(Json(pairs(&head.headers)?))
                .bind(&body[..])
                .fetch_one(&mut *tx)
                .await?;
        }
        if commit {
            tx.commit().await?
        } else {
            tx.rollback().await?
        }
        Ok(Response::from_parts(head, body.into()))
    };
    // As its own task, the request outlives a client that hangs up, and a panic becomes a 500.
    tokio::spawn(transact).await.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
        eprintln!("{error}");
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    })
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let values = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    headers.contains_key(name).then(|| values.collect::<Vec<_>>().join(", "))
}

fn pairs(headers: &HeaderMap) -> Result<Vec<(&str, &str)>, BoxError> {
    headers.iter().map(|(name, it)| Ok((name.as_str(), str::from_utf8(it.as_bytes())?))).collect()
}

fn answer(begun: &sqlx::postgres::PgRow) -> Result<Response, BoxError> {
    let mut response =
        Response::builder().status(u16::try_from(begun.try_get::<i32, _>("status")?)?);
    let Json::<Vec<(String, String)>>(headers) = begun.try_get("headers")?;
    for (name, value) in headers {
        response = response.header(name, value);
    }
    let body: Option<Vec<u8>> = begun.try_get("body")?;
    Ok(response.body(Body::from(body.unwrap_or_default()))?)
}
