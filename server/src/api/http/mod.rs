//! HTTP and JSON, through the same components, tokens and limits as gRPC.
//!
//! Routes are registered from their OpenAPI descriptions, so the document cannot drift from them.

mod failure;
mod monitoring;
mod phone;
mod proxy;
mod shared;
mod sso;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    middleware::{from_fn_with_state, map_response},
    response::IntoResponse,
};
use utoipa::openapi::{
    Info, OpenApi,
    security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use self::{
    failure::as_failure,
    shared::{Gauges, Shared},
};
use super::{
    admission::{Admission, Capacity, Route, Takes, admit},
    observation::{Observer, observe},
};
use crate::{components::Components, error::Error};

const LARGEST_BODY: usize = 8 << 20;
const OPEN_PATHS: [&str; 5] = ["/livez", "/readyz", "/metrics", "/openapi.json", "/.well-known/jwks.json"];

static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| {
    let mut document = routes().into_openapi();
    document.info = Info::new("Stridegate", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    document
});

pub fn router(components: &Components, capacity: &Arc<Capacity>, is_local: bool) -> Router {
    let Components { access, metrics, store, models, verifier, intake, .. } = components;
    let gauges = Gauges { metrics: metrics.clone(), store: store.clone(), models: models.clone(), is_local };
    let shared =
        Shared { access: access.clone(), verifier: verifier.clone(), intake: intake.clone(), gauges };
    let route = |path: &str| Route {
        is_open_to_guests: OPEN_PATHS.contains(&path),
        takes: Takes::HttpBody,
        largest_message: LARGEST_BODY,
        answers_with_a_stream: false,
    };
    let admission =
        Admission { access: access.clone(), capacity: capacity.clone(), route, refuse: Error::into_response };
    let observer = Observer::new(
        metrics.clone(),
        |route| DOCUMENT.paths.paths.get_key_value(route).map_or("other", |(route, _)| route),
        |response| response.status().canonical_reason().unwrap_or("other"),
    );
    Router::from(routes().with_state(shared))
        .fallback(async || Error::NotFound("there is no such path; see /openapi.json".into()))
        .layer(DefaultBodyLimit::disable())
        .layer(map_response(as_failure))
        .layer(from_fn_with_state(admission, admit))
        .layer(from_fn_with_state(observer, observe))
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
