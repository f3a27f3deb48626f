//! What handlers are handed: each takes the part that it names, and the grant that it needs.

use std::sync::Arc;

use axum::{
    extract::{FromRef, FromRequestParts},
    http::request::Parts,
};

use crate::{
    api::admission::grant,
    auth::{Access, Grant, Permission},
    error::Error,
    ingest::Intake,
    metrics::Metrics,
    models::Models,
    store::Store,
    verify::Verifier,
};

#[derive(Clone, FromRef)]
pub(super) struct Shared {
    pub access: Arc<Access>,
    pub verifier: Arc<Verifier>,
    pub intake: Arc<Intake>,
    pub gauges: Gauges,
}

/// The metrics, and what some of them are read from.
#[derive(Clone)]
pub(super) struct Gauges {
    pub metrics: Arc<Metrics>,
    pub store: Store,
    pub models: Arc<Models>,
    /// Whether only this machine can reach the listener.
    pub is_local: bool,
}

impl<P: Permission, S: Sync> FromRequestParts<S> for Grant<P> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        grant(&parts.extensions)
    }
}
