//! Crashes and overload. `STRIDEGATE_TEST_FAULTS` sets the number of faults; it is 4 by default.

use std::{cell::Cell, time::Duration};

use rand::{RngExt, SeedableRng};
use stridegate::{
    Client, Error,
    api::{self, Decision, Reason},
};
use stridegate_engine::{BodyPart, SECOND, simulate::Walker};
use stridegate_tests::*;
use tokio::time::sleep;
use tonic::Code;

/// Repeats `call` while it fails in a way that may pass.
async fn persist<T>(call: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    for _ in 0..3000 {
        match call().await {
            Err(error) if error.retry_after().is_some() => sleep(Duration::from_millis(20)).await,
            outcome => return outcome,
        }
    }
    panic!("service did not return");
}

/// Streams, enrolls, erases and revokes while `fault` strikes at random moments. Then checks that
/// whatever was acknowledged holds, and that the evidence is just what a calm run leaves.
pub async fn survives(admin: &Client, mut fault: impl AsyncFnMut()) {
    for name in ["alice", "calm", "target"] {
        admin.enroll(opening(name), [(&person(1).walk(0.0..30.0)).into()], "twins").await.unwrap();
    }
    let (origin, over) = (admin.server_time().await.unwrap() - 7200 * SECOND, Cell::new(false));
    let second = |n: u32| {
        person(1).walk(f64::from(100 + n)..f64::from(101 + n)).starting_at(origin + i64::from(n) * SECOND)
    };

    let strike = async {
        let mut random = rand_pcg::Pcg64::seed_from_u64(7);
        for _ in 0..std::env::var("STRIDEGATE_TEST_FAULTS").map_or(4, |count| count.parse().unwrap()) {
            sleep(Duration::from_millis(random.random_range(100..600))).await;
            fault().await;
        }
        over.set(true);
    };
    let stream = async {
        let (device, mut sent) = (Device::new(admin, "alice", "phone"), 0);
        while !over.get() && sent < 4000 {
            let batch = device.batch(&second(sent));
            persist(async || admin.send(batch.clone()).await).await.unwrap();
            sent += 1;
            sleep(Duration::from_millis(5)).await;
        }
        sent
    };
    let intrude = async {
        let (device, mut rejects) = (Device::new(admin, "target", "phone"), 0);
        for from in (0..).map(|n| 100.0 + 6.0 * f64::from(n)).take_while(|_| !over.get()) {
            let now = persist(async || admin.server_time().await).await.unwrap();
            let batch = device.batch(&person(2).walk(from..from + 6.0).ending_at(now));
            persist(async || admin.send(batch.clone()).await).await.unwrap();
            let decision = persist(async || admin.verify("target", "").await).await.unwrap().decision();
            assert_ne!(decision, Decision::Accept);
            rejects += usize::from(decision == Decision::Reject);
            sleep(Duration::from_millis(20)).await;
        }
        assert!(rejects > 1, "the stranger was hardly tried");
    };
    let administer = async {
        // Whether each subject, and each token, must exist.
        let (mut subjects, mut tokens) = (Vec::new(), Vec::new());
        for round in (0..).take_while(|_| !over.get()) {
            let (name, keep) = (format!("n{round}"), round % 2 == 0);
            let enrolled = admin
                .enroll(opening(&name), [(&Walker::new(round, [BodyPart::Waist]).walk(0.0..12.0)).into()], "")
                .await
                .is_ok();
            if enrolled
                && (keep
                    || admin
                        .subjects()
                        .erase_subject(api::EraseSubjectRequest { subject: name.clone() })
                        .await
                        .is_ok())
            {
                subjects.push((name.clone(), keep));
            }
            let created = admin
                .tokens()
                .create_token(api::CreateTokenRequest { token: Some(gateway(&name)), lifetime: None })
                .await
                .is_ok();
            if created
                && (keep
                    || admin
                        .tokens()
                        .revoke_token(api::RevokeTokenRequest { name: name.clone() })
                        .await
                        .is_ok())
            {
                tokens.push((name, keep));
            }
            sleep(Duration::from_millis(20)).await;
        }
        (subjects, tokens)
    };
    let ((), sent, (), (subjects, tokens)) = tokio::join!(strike, stream, intrude, administer);

    let calm = Device::new(admin, "calm", "phone");
    for n in 0..sent {
        let batch = calm.batch(&second(n));
        persist(async || admin.send(batch.clone()).await).await.unwrap();
    }
    let (shaken, calm) = (export(admin, "alice").await, export(admin, "calm").await);
    for part in ["/devices/0/evidence", "/devices/0/sketch", "/sketches"] {
        assert!(
            shaken.pointer(part).unwrap() == calm.pointer(part).unwrap(),
            "{part} differs after {sent} batches"
        );
    }
    for (name, kept) in &subjects {
        let refusal = persist(async || admin.verify(name, "").await).await.err().map(|error| error.reason());
        assert_eq!(refusal.as_deref(), (!kept).then_some("UNKNOWN_SUBJECT"), "subject {name}");
    }
    for (name, kept) in &tokens {
        let rotation = api::RotateTokenRequest { name: name.clone(), ..Default::default() };
        let rotated = persist(async || Ok(admin.tokens().rotate_token(rotation.clone()).await?)).await;
        assert_eq!(
            rotated.err().map(|error| error.code()),
            (!kept).then_some(Code::NotFound),
            "token {name}"
        );
    }
    assert!(sent > 5 && subjects.len() > 1 && tokens.len() > 1);
    println!(
        "{sent} batches, {} enrollments or erasures, {} tokens made or revoked",
        subjects.len(),
        tokens.len()
    );
}

#[tokio::test]
async fn kill_9_loses_nothing_that_was_acknowledged() {
    let site = Site::new().await;
    let server = Process::start(&site).await;
    let (admin, address, mut server) = (site.admin(&server.url()), server.address.clone(), Some(server));
    survives(&admin, async || {
        drop(server.take());
        server = Some(Process::start_at(&site, address.clone()).await);
    })
    .await;
}

#[tokio::test]
async fn a_second_server_on_the_folder_is_refused_and_sigterm_ends_the_first_cleanly() {
    let site = Site::new().await;
    let server = Process::start(&site).await;
    let second =
        binary("stridegate-server").arg("serve").args(site.arguments("127.0.0.1:0")).output().unwrap();
    assert!(
        second.status.code() == Some(2)
            && String::from_utf8_lossy(&second.stderr).contains("another server is using")
    );

    let mut changes =
        site.admin(&server.url()).verifier().watch(api::WatchRequest::default()).await.unwrap().into_inner();
    changes.message().await.unwrap();
    assert!(server.terminate().await.success());
    assert_eq!(refusal(changes.message().await), "UNAVAILABLE");
}

#[tokio::test]
async fn overload_is_refused_with_a_hint_while_verify_answers() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&rig.device("phone"), &person(1), 8.0).await;
    rig.enroll("bob", &person(2)).await;

    // A token's share of the queue holds 1,000 small batches. These all arrive before one is done.
    let gateway = rig.secret(api::Token { rate_limit: 1_000_000, ..gateway("flood") }).await;
    let connections: Vec<_> = (0..8).map(|_| rig.client(&gateway)).collect();
    let (device, walk) = (Device::new(&connections[0], "bob", "phone"), person(2).walk(100.0..130.0));
    let batches =
        (0..5000).map(|n| device.batch(&walk.clone().ending_at(rig.clock.now() - (5000 - n) * 31 * SECOND)));
    let flood = futures::future::join_all(
        batches.zip(connections.iter().cycle()).map(|(batch, client)| client.send(batch)),
    );
    let (outcomes, reason) = tokio::join!(flood, rig.reason(""));
    assert_eq!(reason, Reason::Match);
    let refused: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!((1..=4000).contains(&refused.len()), "{}", refused.len());
    assert!(
        refused.iter().all(|error| error.code() == Code::ResourceExhausted && error.retry_after().is_some())
    );
}
