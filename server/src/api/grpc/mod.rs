//! The gRPC services. Each handler asks for the grant that its operation's signature demands.

mod audit;
mod call;
mod enrollment;
mod ingest;
mod policies;
mod subjects;
mod tokens;
mod verify;

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{Router, middleware::from_fn_with_state};
use prost::Message;
use stridegate_proto::{
    self as api, LARGEST_MESSAGE, audit_service_server::AuditServiceServer,
    enrollment_service_server::EnrollmentServiceServer, ingest_service_server::IngestServiceServer,
    policy_service_server::PolicyServiceServer, subject_service_server::SubjectServiceServer,
    token_service_server::TokenServiceServer, verify_service_server::VerifyServiceServer,
};
use tonic::{Code, Status, service::Routes};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    admission::{Admission, Capacity, Route, Takes, admit},
    observation::{Observer, observe},
};
use crate::{auth::Access, components::Components};

const LARGEST_MESSAGE_WITHOUT_SAMPLES: usize = 4 << 20;

/// The path of every method of the API.
static METHODS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let files = prost_types::FileDescriptorSet::decode(api::DESCRIPTORS).unwrap_or_default().file;
    let services = files.iter().flat_map(|file| &file.service);
    let paths =
        services.flat_map(|service| service.method.iter().map(|method| (service.name(), method.name())));
    paths.map(|(service, method)| format!("/stridegate.v1.{service}/{method}")).collect()
});

pub fn router(components: &Components, capacity: &Arc<Capacity>) -> anyhow::Result<Router> {
    let Components { access, metrics, .. } = components;
    let ingest = ingest::Service {
        intake: components.intake.clone(),
        access: access.clone(),
        clock: components.clock.clone(),
    };
    let verify =
        verify::Service { verifier: components.verifier.clone(), watches: components.watches.clone() };
    let enrollment = enrollment::Service {
        enrollments: components.enrollments.clone(),
        vouches: components.vouches.clone(),
        logins: components.logins.clone(),
    };
    let subjects = subjects::Service {
        subjects: components.subjects.clone(),
        overviews: components.overviews.clone(),
        exports: components.exports.clone(),
    };
    let tokens =
        tokens::Service { tokens: components.tokens.clone(), signing_keys: components.signing_keys.clone() };

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(access.closing.clone().run_until_cancelled_owned(report_health(access.clone(), reporter)));
    let routes = Routes::new(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(IngestServiceServer::new(ingest).max_decoding_message_size(LARGEST_MESSAGE))
        .add_service(VerifyServiceServer::new(verify).max_decoding_message_size(LARGEST_MESSAGE))
        .add_service(EnrollmentServiceServer::new(enrollment).max_decoding_message_size(LARGEST_MESSAGE))
        .add_service(SubjectServiceServer::new(subjects))
        .add_service(TokenServiceServer::new(tokens))
        .add_service(PolicyServiceServer::from_arc(components.policies.clone()))
        .add_service(AuditServiceServer::from_arc(components.audit_log.clone()));
    let refuse = |error| Status::from(error).into_http();
    let admission = Admission { access: access.clone(), capacity: capacity.clone(), route, refuse };
    let observer = Observer::new(metrics.clone(), method_label, code_label);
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

async fn report_health(access: Arc<Access>, reporter: HealthReporter) {
    let mut reported = ServingStatus::Serving;
    loop {
        let status =
            if access.readiness().await.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if status != reported {
            reporter.set_service_status("", status).await;
            reported = status;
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
