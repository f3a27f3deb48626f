//! HTTP and JSON, through the same services, tokens and limits as gRPC.
//!
//! Routes are registered from their OpenAPI descriptions, so the document cannot drift from them.

mod monitoring;
mod phone;
mod proxy;
mod sso;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRef, FromRequestParts},
    http::{HeaderValue, header, request::Parts},
    middleware::{from_fn_with_state, map_response},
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

use super::{
    admission::{Admission, Capacity, Route, Takes, admit},
    observation::{Observer, observe},
};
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

pub fn router(app: &Arc<App>, capacity: &Arc<Capacity>, is_local: bool) -> Router {
    let route = |path: &str| Route {
        is_open_to_guests: OPEN_PATHS.contains(&path),
        takes: Takes::HttpBody,
        largest_message: LARGEST_BODY,
        answers_with_a_stream: false,
    };
    let admission =
        Admission { app: app.clone(), capacity: capacity.clone(), route, refuse: Error::into_response };
    let observer = Observer::new(
        app.metrics.clone(),
        |route| DOCUMENT.paths.paths.get_key_value(route).map_or("other", |(route, _)| route),
        |response| response.status().canonical_reason().unwrap_or("other"),
    );
    Router::from(routes().with_state(Shared { app: app.clone(), is_local }))
        .fallback(async || Error::NotFound("there is no such path; see /openapi.json".into()))
        .layer(DefaultBodyLimit::disable())
        .layer(map_response(as_failure))
        .layer(from_fn_with_state(admission, admit))
        .layer(from_fn_with_state(observer, observe))
}

/// Gives the framework's own refusals, of a method, a path or a query, the documented form.
async fn as_failure(response: Response) -> Response {
    if !response.status().is_client_error() || response.headers().contains_key(REASON_HEADER) {
        return response;
    }
    let (head, body) = response.into_parts();
    let cause = match axum::body::to_bytes(body, 1000).await {
        Ok(text) if !text.is_empty() => String::from_utf8_lossy(&text).into_owned(),
        _ => format!("{}; see /openapi.json", head.status.canonical_reason().unwrap_or_default()),
    };
    let mut failure = (head.status, Error::Invalid(cause)).into_response();
    failure
        .headers_mut()
        .extend(head.headers.get(header::ALLOW).map(|methods| (header::ALLOW, methods.clone())));
    failure
}

fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(sso::verify))
        .routes(routes!(proxy::usual))
        .routes(routes!(proxy::under_policy))
        .routes(routes!(proxy::any_device))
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
        let mut response = (status, reason, Json(Failure { error, message: self.message() })).into_response();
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
