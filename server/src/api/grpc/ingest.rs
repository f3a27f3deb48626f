//! `IngestService`.

use std::sync::Arc;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, ready},
    stream,
};
use stridegate_engine::device::Batch;
use stridegate_proto::{self as api, ingest_service_server::IngestService, timestamp};
use tokio::sync::mpsc::{self, error::TrySendError};
use tonic::{Request, Status, Streaming};

use super::call::{Answer, Answers, answer, authorise};
use crate::{
    api::{
        admission::{Incoming, grant},
        bodies::{Messages, PREFIX},
    },
    auth::{Access, Caller, Grant, may},
    clock::Clock,
    error::{Error, Result},
    ingest::{Intake, Upload},
    listener::WINDOW,
};

/// Batches of one call that are scored while earlier ones await their commit.
const BATCHES_IN_FLIGHT: usize = 64;

type PendingAck = BoxFuture<'static, Result<api::StreamResponse, Status>>;

#[derive(Clone)]
pub(super) struct Service {
    pub intake: Arc<Intake>,
    pub access: Arc<Access>,
    pub clock: Clock,
}

#[tonic::async_trait]
impl IngestService for Service {
    type StreamStream = Answers<api::StreamResponse>;

    async fn send(&self, request: Request<api::SendRequest>) -> Answer<api::SendResponse> {
        let (by, request) = authorise(request)?;
        let ack = self.submit(&by, request.batch.unwrap_or_default())?.await?;
        answer(api::SendResponse { ack: Some(ack) })
    }

    async fn get_clock(&self, request: Request<api::GetClockRequest>) -> Answer<api::GetClockResponse> {
        authorise::<may::Ingest, _>(request)?;
        answer(api::GetClockResponse { server_time: Some(timestamp(self.clock.now())) })
    }

    async fn stream(&self, request: Request<Streaming<api::StreamRequest>>) -> Answer<Self::StreamStream> {
        let by = grant(request.extensions())?;
        let batches = request.extensions().get().and_then(Incoming::take);
        let batches = batches.ok_or_else(|| Error::internal("a stream without its messages"))?;
        answer(self.clone().acknowledge(by, batches))
    }
}

impl Service {
    /// Queues a batch at once. The future yields its acknowledgement when it is committed.
    fn submit(
        &self,
        by: &Grant<may::Ingest>,
        batch: api::Batch,
    ) -> Result<impl Future<Output = Result<api::Ack>> + use<>> {
        let (checked, api::Batch { subject, device, stream_id, sequence, .. }) =
            (Batch::try_from(&batch)?, batch);
        let (usable, clock) =
            (self.intake.submit(by, Upload { subject, device, batch: checked })?, self.clock.clone());
        Ok(async move {
            let usable = usable.await?;
            let server_time = Some(timestamp(clock.now()));
            Ok(api::Ack { stream_id, sequence, stored: true, usable, server_time, refusal: None })
        })
    }

    /// Acknowledges batches in order, until they end, the token does, or the server stops.
    fn acknowledge(self, by: Grant<may::Ingest>, batches: Messages) -> Answers<api::StreamResponse> {
        let (acks, mut pending) = mpsc::channel::<PendingAck>(BATCHES_IN_FLIGHT);
        tokio::spawn(async move {
            let ended = tokio::select! {
                outcome = self.read_batches(&by, batches, &acks) => outcome,
                error = self.access.ending(&by) => Err(error.into()),
                () = acks.closed() => Ok(()),
            };
            if let Err(status) = ended {
                drop(acks.send(ready(Err(status)).boxed()).await);
            }
        });
        stream::poll_fn(move |context| pending.poll_recv(context)).then(|ack| ack).boxed()
    }

    async fn read_batches(
        &self,
        caller: &Caller,
        mut batches: Messages,
        acks: &mpsc::Sender<PendingAck>,
    ) -> Result<(), Status> {
        while let Some(message) = batches.next().await? {
            if message.bytes[0] != 0 {
                return Err(Status::unimplemented("compressed messages are not supported"));
            }
            let request: api::StreamRequest = api::decode_bounded(&message.bytes[PREFIX..])?;
            drop(message);
            let ack = self.queue(caller, request.batch.unwrap_or_default()).await?;
            if let Err(TrySendError::Full(ack)) = acks.try_send(ack) {
                // While nothing is read, the connection holds what the gateway sends ahead.
                let _unread = batches.budget.reserve(WINDOW)?;
                drop(acks.send(ack).await);
            }
        }
        Ok(())
    }

    /// A fault of the batch is a refusal in its acknowledgement. One that a retry may mend ends the call.
    async fn queue(&self, caller: &Caller, batch: api::Batch) -> Result<PendingAck> {
        let by: Grant<may::Ingest> = Grant::of(&self.access.caller(caller.hash).await?)?;
        by.allowance.spend()?;
        let (stream_id, sequence, clock) =
            (batch.stream_id.chars().take(128).collect(), batch.sequence, self.clock.clone());
        let submitted = match self.submit(&by, batch) {
            Err(error) if error.retry_after().is_some() => return Err(error),
            submitted => submitted,
        };
        Ok(Box::pin(async move {
            let ack = match async { submitted?.await }.await {
                Ok(ack) => ack,
                Err(error) if error.retry_after().is_some() || matches!(error, Error::BadToken) => {
                    return Err(error.into());
                }
                Err(error) => api::Ack {
                    stream_id,
                    sequence,
                    server_time: Some(timestamp(clock.now())),
                    refusal: Some(api::Refusal {
                        reason: error.reason().to_owned(),
                        message: error.message(),
                    }),
                    ..api::Ack::default()
                },
            };
            Ok(api::StreamResponse { ack: Some(ack) })
        }))
    }
}
