//! What every call passes through, outermost first: observing, limits, and authentication.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    BoxError, Router,
    error_handling::HandleErrorLayer,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, header::AUTHORIZATION},
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use tower::{ServiceBuilder, limit::GlobalConcurrencyLimitLayer, load_shed::error::Overloaded};
use tracing::Instrument;

use crate::{error::Error, services::App, vault::unique_id};

/// Calls that await their response. Open streams do not count.
const MOST_CALLS: usize = 8192;

/// Time for a call to be received and answered, or for a stream to open.
const DEADLINE: Duration = Duration::from_secs(60);

/// What differs between gRPC and HTTP.
#[derive(Clone, Copy)]
pub(super) struct Protocol {
    pub refuse: fn(Error) -> Response,
    /// Whether a path is open to callers without a token.
    pub is_open: fn(&str) -> bool,
    /// A response's code, and a path's method, from bounded sets, for labels.
    pub code: fn(&Response) -> &'static str,
    pub method: fn(&str) -> &'static str,
}

pub(super) fn wrap(router: Router, app: &Arc<App>, protocol: Protocol) -> Router {
    let refuse = move |error: BoxError| async move {
        (protocol.refuse)(if error.is::<Overloaded>() { Error::Overloaded } else { Error::TimedOut })
    };
    router.layer(
        ServiceBuilder::new()
            .layer(from_fn_with_state((app.clone(), protocol), observe))
            .layer(HandleErrorLayer::new(refuse))
            .load_shed()
            .layer(GlobalConcurrencyLimitLayer::new(MOST_CALLS))
            .timeout(DEADLINE)
            .layer(from_fn_with_state((app.clone(), protocol), authenticate)),
    )
}

type Shared = State<(Arc<App>, Protocol)>;

/// Runs before the body is read, so a stranger cannot make the server decode anything.
async fn authenticate(State((app, protocol)): Shared, mut request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
    let is_open = (protocol.is_open)(request.uri().path());
    let _place = match app.authenticate(header).await.and_then(|caller| Ok((caller.begin_call()?, caller))) {
        Ok((place, caller)) => {
            request.extensions_mut().insert(caller);
            Some(place)
        }
        Err(_) if is_open => None,
        Err(error) => return (protocol.refuse)(error),
    };
    next.run(request).await
}

async fn observe(State((app, protocol)): Shared, request: Request, next: Next) -> Response {
    // A route's pattern stands in for its path, which may hold a subject's name.
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map(MatchedPath::as_str)
        .filter(|route| !route.contains('*'));
    let method = (protocol.method)(route.unwrap_or(request.uri().path()));
    let traceparent = request.headers().get("traceparent").and_then(|value| value.to_str().ok());
    let traceparent = traceparent
        .filter(|text| text.len() == 55 && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit()));
    let request_id = unique_id();
    let span = tracing::info_span!("call", method, request_id, traceparent);

    let began = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;
    let (code, seconds) = ((protocol.code)(&response), began.elapsed().as_secs_f64());
    app.metrics.calls.get_or_create(&[("method", method), ("code", code)]).inc();
    app.metrics.call_seconds.get_or_create(&[("method", method)]).observe(seconds);
    span.in_scope(|| match code {
        "OK" | "No Content" | "ResourceExhausted" | "Too Many Requests" => {
            tracing::debug!(code, seconds, "answered")
        }
        _ => tracing::info!(code, seconds, "refused"),
    });
    response.headers_mut().extend(
        HeaderValue::try_from(request_id)
            .ok()
            .map(|id| (axum::http::HeaderName::from_static("x-request-id"), id)),
    );
    response
}
