//! What every handler begins and ends with.

use futures::stream::BoxStream;
use stridegate_engine::Micros;
use tonic::{Request, Response, Status};

use crate::{
    api::admission::grant,
    auth::{Grant, Permission},
    error::Result,
};

pub(super) type Answer<T> = Result<Response<T>, Status>;
pub(super) type Answers<T> = BoxStream<'static, Result<T, Status>>;

pub(super) fn authorise<P: Permission, T>(request: Request<T>) -> Result<(Grant<P>, T)> {
    Ok((grant(request.extensions())?, request.into_inner()))
}

pub(super) fn answer<T>(message: T) -> Answer<T> {
    Ok(Response::new(message))
}

pub(super) fn length(duration: prost_types::Duration) -> Micros {
    duration.seconds.saturating_mul(1_000_000).saturating_add(i64::from(duration.nanos / 1000))
}
