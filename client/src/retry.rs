//! Repeats a call while its failure may pass.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::Error;

/// Makes `call` up to `tries` times, with back-off and jitter, and no sooner than the server asks.
/// `on_retry` is given each failure that is followed by another try.
pub async fn retry<T, F: Future<Output = Result<T, Error>>>(
    tries: usize,
    call: impl Fn() -> F,
    on_retry: impl Fn(Error),
) -> Result<T, Error> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(5))
        .with_jitter()
        .with_max_times(tries.saturating_sub(1));
    for pause in pauses.build() {
        let error = match call().await {
            Err(error) if error.retry_after().is_some() => error,
            outcome => return outcome,
        };
        let pause = pause.max(error.retry_after().unwrap_or_default());
        on_retry(error);
        tokio::time::sleep(pause).await;
    }
    call().await
}
