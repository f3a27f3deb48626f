//! Counts, times and logs every call.

use std::{num::NonZeroU32, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::HeaderValue,
    middleware::Next,
    response::Response,
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tracing::Instrument;

use super::admission::Guest;
use crate::{metrics::Metrics, text::unique_id};

/// Refusals a second that are logged at `info`. The rest show only in the metrics.
const GUEST_LINES: NonZeroU32 = NonZeroU32::new(5).unwrap();
const CALLER_LINES: NonZeroU32 = NonZeroU32::new(100).unwrap();

pub(super) struct Observer {
    metrics: Arc<Metrics>,
    /// A path's method, and a response's code, from bounded sets, for labels.
    method: fn(&str) -> &'static str,
    code: fn(&Response) -> &'static str,
    guest_lines: DefaultDirectRateLimiter,
    caller_lines: DefaultDirectRateLimiter,
}

impl Observer {
    pub fn new(
        metrics: Arc<Metrics>,
        method: fn(&str) -> &'static str,
        code: fn(&Response) -> &'static str,
    ) -> Arc<Self> {
        let [guest_lines, caller_lines] =
            [GUEST_LINES, CALLER_LINES].map(|rate| RateLimiter::direct(Quota::per_second(rate)));
        Arc::new(Self { metrics, method, code, guest_lines, caller_lines })
    }
}

pub(super) async fn observe(State(observer): State<Arc<Observer>>, request: Request, next: Next) -> Response {
    // A route's pattern stands in for its path, which may hold a subject's name.
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    let method =
        (observer.method)(route.filter(|route| !route.contains('*')).unwrap_or(request.uri().path()));
    let request_id = unique_id();
    let span = tracing::info_span!("call", method, request_id, traceparent = traceparent(&request));

    let began = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;
    let (code, seconds) = ((observer.code)(&response), began.elapsed().as_secs_f64());
    observer.metrics.calls.get_or_create(&[("method", method), ("code", code)]).inc();
    observer.metrics.call_seconds.get_or_create(&[("method", method)]).observe(seconds);

    let is_routine = matches!(code, "OK" | "No Content" | "ResourceExhausted" | "Too Many Requests");
    let is_guest = response.extensions().get::<Guest>().is_some();
    let lines = if is_guest { &observer.guest_lines } else { &observer.caller_lines };
    if !is_routine && lines.check().is_ok() {
        tracing::info!(parent: &span, code, seconds, "refused");
    } else {
        tracing::debug!(parent: &span, code, seconds, "answered");
    }
    if let Ok(id) = HeaderValue::try_from(request_id) {
        response.headers_mut().insert("x-request-id", id);
    }
    response
}

fn traceparent(request: &Request) -> Option<&str> {
    let text = request.headers().get("traceparent")?.to_str().ok()?;
    (text.len() == 55 && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())).then_some(text)
}
