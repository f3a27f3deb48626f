//! `VerifyService`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use prost::Message;
use stridegate_engine::signal::Recording;
use stridegate_proto::{self as api, timestamp, verify_service_server::VerifyService};
use tonic::Request;

use super::call::{Answer, Answers, answer, authorise};
use crate::{
    api::messages,
    auth::{Caller, Grant, may},
    error::Result,
    store::changes::Change,
    text::probability,
    vault::sha256,
    verify::{InlineQuestion, Question, Reply, Verifier, Watched, Watches},
};

pub(super) struct Service {
    pub verifier: Arc<Verifier>,
    pub watches: Arc<Watches>,
}

#[tonic::async_trait]
impl VerifyService for Service {
    type WatchStream = Answers<api::WatchResponse>;

    async fn verify(&self, request: Request<api::VerifyRequest>) -> Answer<api::VerifyResponse> {
        let (by, request) = authorise::<may::Verify, _>(request)?;
        let Reply { verdict, policy, assertion } = self.verifier.verify(&by, question(&by, request)?).await?;
        answer(api::VerifyResponse {
            answer: Some(messages::answer(&verdict, &policy)),
            assertion: assertion.unwrap_or_default(),
        })
    }

    async fn watch(&self, request: Request<api::WatchRequest>) -> Answer<Self::WatchStream> {
        let (by, request) = authorise(request)?;
        let changes = self.watches.watch(&by, &request.subject, &request.cursor).await?;
        let response = |watched: Watched| api::WatchResponse {
            cursor: watched.cursor.to_string(),
            change: watched.change.map(describe),
        };
        answer(changes.map_ok(response).err_into().boxed())
    }
}

fn question(caller: &Arc<Caller>, request: api::VerifyRequest) -> Result<Question> {
    let mut inline = None;
    if !request.recordings.is_empty() {
        inline = Some(InlineQuestion {
            by: Grant::of(caller)?,
            recordings: request.recordings.iter().map(Recording::try_from).try_collect()?,
            digest: sha256(&request.encode_to_vec()),
            idempotency_key: request.idempotency_key,
        });
    }
    let api::VerifyRequest { subject, device, policy, audience, nonce, .. } = request;
    Ok(Question { subject, device, policy, audience, nonce, inline })
}

fn describe(change: Change) -> api::Change {
    api::Change {
        time: Some(timestamp(change.at)),
        subject: change.subject,
        device: change.device,
        decision: messages::decision(change.reason.decision()).into(),
        reason: messages::reason(change.reason).into(),
        confidence: probability(change.confidence),
        since: change.since.map(timestamp),
        unanswered_reject: change.last_reject.is_some(),
        takeover: change.last_reject.is_some_and(|reject| reject.is_takeover),
    }
}
