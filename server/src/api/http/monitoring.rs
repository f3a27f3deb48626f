//! For orchestrators and Prometheus.

use std::sync::Arc;

use axum::{
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::shared::Gauges;
use crate::{
    auth::{Access, Grant, may},
    error::{Error, Result},
};

/// Succeeds while the process runs.
#[utoipa::path(get, path = "/livez", responses((status = 200, description = "Alive")))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Succeeds while the database answers, and this server can serve it.
#[utoipa::path(
    get,
    path = "/readyz",
    responses((status = 200, description = "Ready"), (status = 503, description = "Not ready; the body says why")),
)]
pub async fn ready(State(access): State<Arc<Access>>) -> Result<&'static str> {
    access.readiness().await.map(|()| "ok\n")
}

/// Prometheus metrics. Beyond loopback they need an operator's token.
#[utoipa::path(
    get,
    path = "/metrics",
    security((), ("bearer" = [])),
    responses((status = 200, description = "The text format"))
)]
pub async fn metrics(State(gauges): State<Gauges>, by: Result<Grant<may::Operate>>) -> Result<Response> {
    let Gauges { metrics, store, models, is_local } = gauges;
    if !is_local {
        by?;
    }
    let (open, idle) = store.connections();
    for (state, count) in [("busy", i64::from(open) - idle as i64), ("idle", idle as i64)] {
        metrics.connections.get_or_create(&[("state", state)]).set(count);
    }
    metrics.cache_bytes.set(models.bytes() as i64);
    let text = metrics.render().map_err(Error::internal)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
