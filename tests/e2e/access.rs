//! Tokens, roles, scopes and rates.

use std::time::Duration;

use prost::Message;
use stridegate::{
    Client,
    api::{self, Reason, Role},
};
use stridegate_server::offline;
use stridegate_tests::*;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

/// The roles besides admin that may make each call.
fn rule(method: &str) -> &'static [Role] {
    match method {
        "Stream" | "Send" | "GetClock" => &[Role::Gateway],
        "Verify" | "Watch" => &[Role::Verifier, Role::Operator],
        "OpenEnrollment" | "AddRecording" | "GetEnrollment" | "FinishEnrollment" | "AbandonEnrollment"
        | "Vouch" | "ListSubjects" | "GetSubject" | "SetSuspended" | "UpdateAliases" | "Unlock"
        | "RollBack" | "ReplaceKey" | "Retrain" | "ExportSubject" | "EraseSubject" | "ListPolicies"
        | "SearchAudit" => &[Role::Operator],
        "CreateToken" | "ListTokens" | "UpdateScope" | "RotateToken" | "RevokeToken" | "RotateSigningKey"
        | "SetPolicy" | "DeletePolicy" => &[],
        _ => panic!("{method} has no rule; decide who may call it, and add it here"),
    }
}

/// Calls any method with an empty message.
async fn call(client: &Client, path: &str) -> Code {
    let mut grpc = tonic::client::Grpc::new(client.connection());
    grpc.ready().await.unwrap();
    let response = grpc.server_streaming::<(), (), _>(
        tonic::Request::new(()),
        path.parse().unwrap(),
        tonic_prost::ProstCodec::default(),
    );
    response.await.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn every_call_has_a_rule_for_every_role() {
    let rig = Rig::new().await;
    let mut callers =
        vec![(Role::Admin, rig.admin.clone()), (Role::Gateway, rig.client_with(gateway("gateway")).await)];
    for role in [Role::Verifier, Role::Operator] {
        callers.push((role, rig.client_with(token(&role.name(), role)).await));
    }
    let strangers = [Client::builder(rig.server.url()).build().unwrap(), rig.client("sg_guess")];

    let files = prost_types::FileDescriptorSet::decode(api::DESCRIPTORS).unwrap().file;
    for service in files.iter().flat_map(|file| &file.service) {
        for method in &service.method {
            let path = format!("/stridegate.v1.{}/{}", service.name(), method.name());
            for stranger in &strangers {
                assert_eq!(call(stranger, &path).await, Code::Unauthenticated, "{path}");
            }
            for (role, client) in &callers {
                let (code, allowed) =
                    (call(client, &path).await, *role == Role::Admin || rule(method.name()).contains(role));
                let expected: &[_] =
                    if allowed { &[Code::Ok, Code::InvalidArgument] } else { &[Code::PermissionDenied] };
                assert!(expected.contains(&code), "{path} as {role:?}: {code:?}");
            }
        }
    }
    assert_eq!(call(&strangers[0], "/grpc.health.v1.Health/Check").await, Code::Ok);
    let reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    assert_eq!(
        (call(&strangers[0], reflection).await, call(&callers[1].1, reflection).await),
        (Code::Unauthenticated, Code::Ok)
    );
}

#[tokio::test]
async fn inline_verify_needs_its_own_permission() {
    let rig = Rig::with_alice(&person(1)).await;
    for (inline, code) in [(false, Code::PermissionDenied), (true, Code::Ok)] {
        let sso = rig.client_with(api::Token { inline, ..token(&inline.to_string(), Role::Verifier) }).await;
        let request = api::VerifyRequest {
            subject: "alice".into(),
            recordings: vec![(&rig.fresh(&person(1), 8.0)).into()],
            ..Default::default()
        };
        assert_eq!(
            sso.verifier().verify(request).await.map_or_else(|status| status.code(), |_| Code::Ok),
            code
        );
    }
}

#[tokio::test]
async fn a_scope_hides_who_exists_and_can_be_changed_live() {
    let rig = Rig::with_alice(&person(1)).await;
    let only_bob = |name, role| api::Token { subjects: vec!["bob".into()], ..token(name, role) };
    let (door, sso) = (
        rig.client_with(only_bob("door", Role::Gateway)).await,
        rig.client_with(only_bob("sso", Role::Verifier)).await,
    );
    let send =
        async |subject| rig.play(&Device::new(&door, subject, "phone"), rig.fresh(&person(1), 8.0)).await;
    for errors in [
        [send("alice").await.unwrap_err(), send("nobody").await.unwrap_err()],
        [sso.verify("alice", "").await.unwrap_err(), sso.verify("nobody", "").await.unwrap_err()],
    ] {
        let [exists, does_not] = errors.map(|error| (error.code(), error.reason(), error.to_string()));
        assert_eq!((&exists, exists.0), (&does_not, Code::PermissionDenied));
    }

    let rescope = async |add, remove| {
        rig.admin
            .tokens()
            .update_scope(api::UpdateScopeRequest { name: "door".into(), add, remove, ..Default::default() })
            .await
            .unwrap()
    };
    rescope(vec!["alice".into()], vec![]).await;
    send("alice").await.unwrap();
    assert_eq!(rig.reason("").await, Reason::Match);
    rescope(vec![], vec!["alice".into()]).await;
    assert_eq!(
        (refusal(send("alice").await), rig.reason("").await),
        ("OUT_OF_SCOPE".into(), Reason::NoEvidence)
    );
}

#[tokio::test]
async fn tokens_rotate_with_an_overlap_and_expire() {
    let rig = Rig::new().await;
    let old = rig.client_with(gateway("door")).await;
    let [overlap, lifetime] = [60, 600].map(|seconds| Duration::from_secs(seconds).try_into().ok());
    let rotated = rig
        .admin
        .tokens()
        .rotate_token(api::RotateTokenRequest { name: "door".into(), overlap, lifetime })
        .await;
    let new = rig.client(&rotated.unwrap().into_inner().secret);
    for (wait, working) in [(50, (true, true)), (20, (false, true)), (600, (false, false))] {
        rig.wait(wait).await;
        assert_eq!((old.server_time().await.is_ok(), new.server_time().await.is_ok()), working);
    }
}

#[tokio::test]
async fn revoking_ends_open_streams_and_voids_their_evidence() {
    let rig = Rig::with_alice(&person(1)).await;
    let (door, sso) =
        (rig.client_with(gateway("door")).await, rig.client_with(token("sso", Role::Verifier)).await);
    rig.walk(&Device::new(&door, "alice", "phone"), &person(1), 8.0).await;
    let (_sender, idle) = tokio::sync::mpsc::channel(1);
    let mut acks = door.ingest().stream(ReceiverStream::new(idle)).await.unwrap().into_inner();
    let mut changes = sso.verifier().watch(api::WatchRequest::default()).await.unwrap().into_inner();
    changes.message().await.unwrap();

    for name in ["sso", "door"] {
        rig.admin.tokens().revoke_token(api::RevokeTokenRequest { name: name.into() }).await.unwrap();
    }
    assert_eq!(refusal(acks.message().await), "BAD_TOKEN");
    assert_eq!(refusal(changes.message().await), "BAD_TOKEN");
    assert_eq!(rig.reason("").await, Reason::NoEvidence);
}

#[tokio::test]
async fn a_token_over_its_rate_is_told_when_to_retry_and_starves_nobody() {
    let rig = Rig::new().await;
    let greedy = rig.client_with(api::Token { rate_limit: 2, ..gateway("greedy") }).await;
    let modest = rig.client_with(gateway("modest")).await;
    let calls = futures::future::join_all((0..50).map(|_| greedy.server_time())).await;
    let refused: Vec<_> = calls.into_iter().filter_map(Result::err).collect();
    assert!((30..=48).contains(&refused.len()), "{}", refused.len());
    assert!(refused[0].code() == Code::ResourceExhausted && refused[0].retry_after().is_some());
    modest.server_time().await.unwrap();
}

#[tokio::test]
async fn a_lost_admin_token_is_replaced_with_the_master_key_only() {
    let site = Rig::new().await.stop().await;
    let (old, key) = (site.admin_token(), site.key());
    site.write("master.key", "0".repeat(64));
    let refused = offline::reset_admin_token(&site.settings().storage).await.unwrap_err();
    assert!(refused.to_string().contains("is not this database's master key"));
    site.write("master.key", key);
    offline::reset_admin_token(&site.settings().storage).await.unwrap();

    let rig = Rig::on(site, Default::default()).await;
    assert_eq!(refusal(rig.client(&old).server_time().await), "BAD_TOKEN");
    assert_eq!(rig.audited("admin").await, ["token.create", "token.reset"]);
}

#[tokio::test]
async fn batches_that_wait_during_a_revocation_put_nothing_back() {
    let rig = Rig::with_alice(&person(1)).await;
    let device = Device::new(&rig.client_with(gateway("door")).await, "alice", "phone");
    let walk = rig.fresh(&person(1), 100.0).ending_at(rig.clock.now());
    let batches: Vec<_> =
        walk.pieces(200_000).map(|piece| api::StreamRequest { batch: Some(device.batch(&piece)) }).collect();
    let mut acks = device
        .client
        .ingest()
        .stream(futures::StreamExt::chain(futures::stream::iter(batches), futures::stream::pending()))
        .await
        .unwrap()
        .into_inner();
    acks.message().await.unwrap();
    rig.admin.tokens().revoke_token(api::RevokeTokenRequest { name: "door".into() }).await.unwrap();
    let last = futures::StreamExt::collect::<Vec<_>>(acks).await.pop().unwrap();
    assert_eq!(refusal(last), "BAD_TOKEN");
    assert_eq!(rig.reason("").await, Reason::NoEvidence);
}
