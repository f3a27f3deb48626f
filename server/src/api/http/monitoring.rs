//! For orchestrators and Prometheus.

use std::sync::Arc;

use axum::{
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::Shared;
use crate::{
    error::{Error, Result},
    services::{App, Grant, may},
};

/// Succeeds while the process runs.
#[utoipa::path(get, path = "/livez", responses((status = 200, description = "Alive")))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Succeeds while the database answers.
#[utoipa::path(
    get,
    path = "/readyz",
    responses((status = 200, description = "Ready"), (status = 503, description = "The database does not answer")),
)]
pub async fn ready(State(app): State<Arc<App>>) -> Result<&'static str> {
    if app.is_ready().await { Ok("ok\n") } else { Err(Error::Unavailable) }
}

/// Prometheus metrics. Beyond loopback they need an operator's token.
#[utoipa::path(
    get,
    path = "/metrics",
    security((), ("bearer" = [])),
    responses((status = 200, description = "The text format"))
)]
pub async fn metrics(State(shared): State<Shared>, by: Result<Grant<may::Operate>>) -> Result<Response> {
    if !shared.is_local {
        by?;
    }
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], shared.app.render_metrics()?)
        .into_response())
}
