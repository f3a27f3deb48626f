//! HTTP and JSON, through the same services, tokens and limits as gRPC.
//!
//! Routes are registered from their OpenAPI descriptions, so the document cannot drift from them.

mod monitoring;
mod phone;
mod sso;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRef, FromRequestParts},
    http::{HeaderValue, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::{
    ToSchema,
    openapi::{
        Info, OpenApi,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::layers::{self, Protocol};
use crate::{
    error::Error,
    services::{App, Caller, Grant, Permission},
};

const LARGEST_BODY: usize = 8 << 20;
const REASON_HEADER: &str = "x-stridegate-reason";
const OPEN_PATHS: [&str; 5] = ["/livez", "/readyz", "/metrics", "/openapi.json", "/.well-known/jwks.json"];

static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| {
    let mut document = routes().into_openapi();
    document.info = Info::new("Stridegate", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    document
});

#[derive(Clone)]
struct Shared {
    app: Arc<App>,
    /// Whether only this machine can reach the listener.
    is_local: bool,
}

/// Why a call failed.
#[derive(Serialize, ToSchema)]
struct Failure {
    /// For machines, such as `UNKNOWN_SUBJECT`.
    error: &'static str,
    message: String,
}

pub fn router(app: &Arc<App>, is_local: bool) -> Router {
    let protocol = Protocol {
        refuse: Error::into_response,
        is_open: |path| OPEN_PATHS.contains(&path),
        code: |response| response.status().canonical_reason().unwrap_or("other"),
        method: |route| DOCUMENT.paths.paths.get_key_value(route).map_or("other", |(route, _)| route),
    };
    let router = Router::from(routes().with_state(Shared { app: app.clone(), is_local }));
    let unknown = async || Error::NotFound("there is no such path; see /openapi.json".into());
    layers::wrap(router.fallback(unknown).layer(DefaultBodyLimit::max(LARGEST_BODY)), app, protocol)
}

fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(sso::verify))
        .routes(routes!(sso::forward_auth))
        .routes(routes!(sso::public_keys))
        .routes(routes!(phone::sensor_logger))
        .routes(routes!(monitoring::live))
        .routes(routes!(monitoring::ready))
        .routes(routes!(monitoring::metrics))
        .routes(routes!(openapi))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1")))]
async fn openapi() -> Json<&'static OpenApi> {
    Json(&DOCUMENT)
}

impl FromRef<Shared> for Arc<App> {
    fn from_ref(shared: &Shared) -> Self {
        shared.app.clone()
    }
}

impl<P: Permission, S: Sync> FromRequestParts<S> for Grant<P> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        parts.extensions.get::<Arc<Caller>>().ok_or(Error::NoToken)?.grant()
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, error) = (self.http_status(), self.kind().1);
        let reason = [(REASON_HEADER, error.to_ascii_lowercase())];
        let mut response =
            (status, reason, Json(Failure { error, message: self.to_string() })).into_response();
        if let Some(wait) = self.retry_after() {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, (wait.as_secs_f32().ceil() as u32).max(1).into());
        }
        if matches!(self, Self::NoToken | Self::BadToken) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
