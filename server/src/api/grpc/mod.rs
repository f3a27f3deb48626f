//! The gRPC services. Each handler asks for the grant that its operation's signature demands.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{Router, middleware::from_fn_with_state};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, ready},
    stream::{self, BoxStream},
};
use prost::Message;
use stridegate_proto::{
    self as api, LARGEST_MESSAGE, audit_service_server::*, enrollment_service_server::*,
    ingest_service_server::*, policy_service_server::*, subject_service_server::*, token_service_server::*,
    verify_service_server::*,
};
use tokio::sync::mpsc::{self, error::TrySendError};
use tonic::{Code, Request, Response, Status, Streaming, service::Routes};
use tonic_health::ServingStatus;

use super::{
    admission::{Admission, Capacity, Incoming, Route, Takes, admit},
    bodies::{Messages, PREFIX},
    observation::{Observer, observe},
};
use crate::{
    error::{Error, Result},
    listener::WINDOW,
    services::{App, Caller, Grant, Permission, may},
};

/// Batches of one call that are scored while earlier ones await their commit.
const BATCHES_IN_FLIGHT: usize = 64;

const LARGEST_MESSAGE_WITHOUT_SAMPLES: usize = 4 << 20;
const EXPORT_CHUNK: usize = 1 << 20;

/// The path of every method of the API.
static METHODS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let files = prost_types::FileDescriptorSet::decode(api::DESCRIPTORS).unwrap_or_default().file;
    let services = files.iter().flat_map(|file| &file.service);
    let paths =
        services.flat_map(|service| service.method.iter().map(|method| (service.name(), method.name())));
    paths.map(|(service, method)| format!("/stridegate.v1.{service}/{method}")).collect()
});

#[derive(Clone)]
struct Api(Arc<App>);

type Answer<T> = Result<Response<T>, Status>;
type Answers<T> = BoxStream<'static, Result<T, Status>>;

pub fn router(app: &Arc<App>, capacity: &Arc<Capacity>) -> anyhow::Result<Router> {
    let api = Api(app.clone());
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(app.closing.clone().run_until_cancelled_owned(report_health(app.clone(), reporter)));
    let routes = Routes::new(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(IngestServiceServer::new(api.clone()).max_decoding_message_size(LARGEST_MESSAGE))
        .add_service(VerifyServiceServer::new(api.clone()).max_decoding_message_size(LARGEST_MESSAGE))
        .add_service(EnrollmentServiceServer::new(api.clone()).max_decoding_message_size(LARGEST_MESSAGE))
        .add_service(SubjectServiceServer::new(api.clone()))
        .add_service(TokenServiceServer::new(api.clone()))
        .add_service(PolicyServiceServer::new(api.clone()))
        .add_service(AuditServiceServer::new(api));
    let refuse = |error| Status::from(error).into_http();
    let admission = Admission { app: app.clone(), capacity: capacity.clone(), route, refuse };
    let observer = Observer::new(app.metrics.clone(), method_label, code_label);
    let router = routes.into_axum_router().layer(from_fn_with_state(admission, admit));
    Ok(router.layer(from_fn_with_state(observer, observe)))
}

fn route(path: &str) -> Route {
    let method = path.rsplit('/').next().unwrap_or_default();
    let (takes, largest_message) = match method {
        "Stream" => (Takes::Batches, LARGEST_MESSAGE),
        "Send" | "Verify" | "AddRecording" => (Takes::OneMessage, LARGEST_MESSAGE),
        "ServerReflectionInfo" => (Takes::Messages, 4096),
        _ => (Takes::OneMessage, LARGEST_MESSAGE_WITHOUT_SAMPLES),
    };
    Route {
        is_open_to_guests: matches!(path, "/grpc.health.v1.Health/Check" | "/grpc.health.v1.Health/Watch"),
        takes,
        largest_message,
        answers_with_a_stream: matches!(method, "Stream" | "Watch" | "ServerReflectionInfo"),
    }
}

fn method_label(path: &str) -> &'static str {
    METHODS.get(path).and_then(|path| path.rsplit('/').next()).unwrap_or("other")
}

async fn report_health(app: Arc<App>, reporter: tonic_health::server::HealthReporter) {
    let mut reported = true;
    loop {
        let ready = app.is_ready().await;
        if std::mem::replace(&mut reported, ready) != ready {
            reporter
                .set_service_status(
                    "",
                    if ready { ServingStatus::Serving } else { ServingStatus::NotServing },
                )
                .await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn code_label(response: &axum::response::Response) -> &'static str {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..=16).map(|code| format!("{:?}", Code::from_i32(code))).collect());
    let code =
        response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    if code == Code::Ok { "OK" } else { &NAMES[code as usize] }
}

fn grant<P: Permission, T>(request: &Request<T>) -> Result<Grant<P>> {
    request.extensions().get::<Arc<Caller>>().ok_or(Error::NoToken)?.grant()
}

/// Implements a service whose unary methods go straight to the [`App`] method of the same name.
macro_rules! service {
    ($service:ident { $($method:ident($request:ident) -> $response:ident;)* } $($streaming:tt)*) => {
        #[tonic::async_trait]
        impl $service for Api {
            $(async fn $method(&self, request: Request<api::$request>) -> Answer<api::$response> {
                Ok(Response::new(self.0.$method(&grant(&request)?, request.into_inner()).await?))
            })*
            $($streaming)*
        }
    };
}

service! {
    IngestService {
        send(SendRequest) -> SendResponse;
        get_clock(GetClockRequest) -> GetClockResponse;
    }

    type StreamStream = Answers<api::StreamResponse>;

    async fn stream(&self, request: Request<Streaming<api::StreamRequest>>) -> Answer<Self::StreamStream> {
        let by = grant(&request)?;
        let batches = request.extensions().get().and_then(Incoming::take);
        let batches = batches.ok_or_else(|| Error::internal("a stream without its messages"))?;
        Ok(Response::new(acknowledge(self.0.clone(), by, batches)))
    }
}

service! {
    VerifyService {
        verify(VerifyRequest) -> VerifyResponse;
    }

    type WatchStream = Answers<api::WatchResponse>;

    async fn watch(&self, request: Request<api::WatchRequest>) -> Answer<Self::WatchStream> {
        Ok(Response::new(self.0.watch(&grant(&request)?, request.into_inner()).await?.err_into().boxed()))
    }
}

service! {
    EnrollmentService {
        open_enrollment(OpenEnrollmentRequest) -> OpenEnrollmentResponse;
        add_recording(AddRecordingRequest) -> AddRecordingResponse;
        get_enrollment(GetEnrollmentRequest) -> GetEnrollmentResponse;
        finish_enrollment(FinishEnrollmentRequest) -> FinishEnrollmentResponse;
        abandon_enrollment(AbandonEnrollmentRequest) -> AbandonEnrollmentResponse;
        vouch(VouchRequest) -> VouchResponse;
    }
}

service! {
    SubjectService {
        list_subjects(ListSubjectsRequest) -> ListSubjectsResponse;
        get_subject(GetSubjectRequest) -> GetSubjectResponse;
        set_suspended(SetSuspendedRequest) -> SetSuspendedResponse;
        update_aliases(UpdateAliasesRequest) -> UpdateAliasesResponse;
        unlock(UnlockRequest) -> UnlockResponse;
        roll_back(RollBackRequest) -> RollBackResponse;
        retrain(RetrainRequest) -> RetrainResponse;
        erase_subject(EraseSubjectRequest) -> EraseSubjectResponse;
    }

    type ExportSubjectStream = Answers<api::ExportSubjectResponse>;

    async fn export_subject(&self, request: Request<api::ExportSubjectRequest>) -> Answer<Self::ExportSubjectStream> {
        let json = self.0.export_subject(&grant(&request)?, request.into_inner()).await?;
        let response = |json: &[u8]| Ok(api::ExportSubjectResponse { json: json.to_vec() });
        let chunks: Vec<_> = json.chunks(EXPORT_CHUNK).map(response).collect();
        Ok(Response::new(stream::iter(chunks).boxed()))
    }
}

service! {
    TokenService {
        create_token(CreateTokenRequest) -> CreateTokenResponse;
        list_tokens(ListTokensRequest) -> ListTokensResponse;
        update_scope(UpdateScopeRequest) -> UpdateScopeResponse;
        rotate_token(RotateTokenRequest) -> RotateTokenResponse;
        revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
        rotate_signing_key(RotateSigningKeyRequest) -> RotateSigningKeyResponse;
    }
}

service! {
    PolicyService {
        list_policies(ListPoliciesRequest) -> ListPoliciesResponse;
        set_policy(SetPolicyRequest) -> SetPolicyResponse;
        delete_policy(DeletePolicyRequest) -> DeletePolicyResponse;
    }
}

service! {
    AuditService {
        search_audit(SearchAuditRequest) -> SearchAuditResponse;
    }
}

type PendingAck = BoxFuture<'static, Result<api::StreamResponse, Status>>;

/// Acknowledges batches in order, until they end, the token does, or the server stops.
fn acknowledge(app: Arc<App>, by: Grant<may::Ingest>, batches: Messages) -> Answers<api::StreamResponse> {
    let (acks, mut pending) = mpsc::channel::<PendingAck>(BATCHES_IN_FLIGHT);
    tokio::spawn(async move {
        let ended = tokio::select! {
            outcome = read_batches(&app, &by, batches, &acks) => outcome,
            error = app.ending(&by) => Err(error.into()),
            () = acks.closed() => Ok(()),
        };
        if let Err(status) = ended {
            drop(acks.send(ready(Err(status)).boxed()).await);
        }
    });
    stream::poll_fn(move |context| pending.poll_recv(context)).then(|ack| ack).boxed()
}

async fn read_batches(
    app: &Arc<App>,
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
        let ack = queue(app, caller, request.batch.unwrap_or_default()).await?;
        if let Err(TrySendError::Full(ack)) = acks.try_send(ack) {
            // While nothing is read, the connection holds what the gateway sends ahead.
            let _unread = batches.budget.reserve(WINDOW)?;
            drop(acks.send(ack).await);
        }
    }
    Ok(())
}

/// A fault of the batch is a refusal in its acknowledgement. One that a retry may mend ends the call.
async fn queue(app: &Arc<App>, caller: &Caller, batch: api::Batch) -> Result<PendingAck> {
    let by = app.reauthenticate(caller).await?.grant()?;
    by.spend()?;
    let (stream_id, sequence, clock) =
        (batch.stream_id.chars().take(128).collect(), batch.sequence, app.clock.clone());
    let submitted = match batch.try_into().and_then(|upload| app.submit(&by, upload)) {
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
                server_time: Some(api::timestamp(clock.now())),
                refusal: Some(api::Refusal { reason: error.kind().1.to_owned(), message: error.message() }),
                ..api::Ack::default()
            },
        };
        Ok(api::StreamResponse { ack: Some(ack) })
    }))
}
