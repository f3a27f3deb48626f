//! Several servers on one Postgres, and faults of the way to it.

use std::time::Duration;

use sqlx::{Connection, PgConnection};
use stridegate::api::{self, Reason};
use stridegate_engine::SECOND;
use stridegate_server::Server;
use stridegate_tests::*;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::sleep,
};

use crate::faults::survives;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    /// Connections close, and new ones are refused.
    Cut,
    /// Connections, old and new, never answer again.
    Stalled,
}

/// A site whose way to its database is the test's to break.
async fn behind_a_link() -> (Site, watch::Sender<Link>) {
    let mut site = Site::new().await;
    let url = site.database_url.clone().unwrap();
    let target = url.rsplit_once('@').unwrap().1.split_once('/').unwrap().0.to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    site.database_url = Some(url.replace(&target, &listener.local_addr().unwrap().to_string()));
    let (link, state) = watch::channel(Link::Up);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut state) = (TcpStream::connect(&target).await.unwrap(), state.clone());
            near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
            tokio::spawn(async move {
                let stalled = tokio::select! {
                    biased;
                    broken = state.wait_for(|link| *link != Link::Up) => broken.is_ok_and(|link| *link == Link::Stalled),
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => false,
                };
                drop(far);
                if stalled {
                    std::future::pending::<()>().await;
                }
            });
        }
    });
    (site, link)
}

#[tokio::test]
async fn two_servers_start_together_and_answer_as_one() {
    let first = Site::new().await;
    first.write("master.key", "5a".repeat(32));
    let sites = [first.replica(), first];
    let start = async |site: &Site| Server::start(site.settings(), Default::default()).await.unwrap();
    let servers = futures::future::join_all(sites.iter().map(start)).await;
    let founders: Vec<_> = sites.iter().filter(|site| site.path("data/admin.token").exists()).collect();
    assert_eq!(founders.len(), 1);
    let admins = [0, 1].map(|index| founders[0].admin(servers[index].url()));

    for (admin, name) in admins.iter().zip(["alice", "twin"]) {
        admin.enroll(opening(name), [(&person(1).walk(0.0..30.0)).into()], "twins").await.unwrap();
    }
    let walk = person(1).walk(100.0..250.0).ending_at(admins[0].server_time().await.unwrap());
    let [alternating, single] = ["alice", "twin"].map(|name| Device::new(&admins[0], name, "phone"));
    for (piece, admin) in walk.pieces(SECOND).zip(admins.iter().cycle()) {
        // Both servers get the batch at once, as after a hasty retry.
        let batch = alternating.batch(&piece);
        tokio::try_join!(admin.send(batch.clone()), admins[0].send(batch), single.send(&piece)).unwrap();
    }
    let (two, one) = (export(&admins[1], "alice").await, export(&admins[0], "twin").await);
    assert_eq!(
        (&two["devices"][0]["evidence"], &two["sketches"]),
        (&one["devices"][0]["evidence"], &one["sketches"])
    );
    assert_eq!(admins[1].verify("twin", "").await.unwrap().reason(), Reason::Match);

    let replay = person(1).walk(120.0..130.0).ending_at(walk.end());
    Device::new(&admins[1], "twin", "replayer").send(&replay).await.unwrap();
    assert_eq!(admins[0].verify("twin", "replayer").await.unwrap().reason(), Reason::Replay);
}

#[tokio::test]
async fn a_revocation_reaches_the_other_server_within_a_second() {
    let rig = Rig::new().await;
    let replica = rig.site.replica();
    let other = Server::start(replica.settings(), Default::default()).await.unwrap();
    let door =
        stridegate::Client::builder(other.url()).token(&rig.secret(gateway("door")).await).build().unwrap();
    let (_sender, idle) = tokio::sync::mpsc::channel(1);
    let mut acks =
        door.ingest().stream(tokio_stream::wrappers::ReceiverStream::new(idle)).await.unwrap().into_inner();

    rig.admin.tokens().revoke_token(api::RevokeTokenRequest { name: "door".into() }).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(refusal(door.server_time().await), "BAD_TOKEN");
    assert_eq!(refusal(acks.message().await), "BAD_TOKEN");
}

#[tokio::test]
async fn cut_connections_lose_nothing() {
    let (site, link) = behind_a_link().await;
    let server = Process::start(&site).await;
    survives(&site.admin(&server.url()), async || {
        link.send_replace(Link::Cut);
        sleep(Duration::from_millis(200)).await;
        link.send_replace(Link::Up);
    })
    .await;
}

#[tokio::test]
async fn a_stalled_database_fails_readiness_and_verify_and_service_returns() {
    let (site, link) = behind_a_link().await;
    let rig = Rig::on(site, Default::default()).await;
    rig.enroll("alice", &person(1)).await;
    let phone = rig.device("phone");
    rig.walk(&phone, &person(1), 8.0).await;

    link.send_replace(Link::Stalled);
    let ready = async || crate::http::get(&rig, "/readyz", &[]).await.status;
    eventually("readiness fails", async || ready().await == 503).await;
    assert_eq!(refusal(rig.admin.verify("alice", "").await), "UNAVAILABLE");
    assert_eq!(crate::http::get(&rig, "/livez", &[]).await.status, 200);

    link.send_replace(Link::Up);
    eventually("batches are stored again", async || {
        rig.play(&phone, rig.fresh(&person(1), 6.0)).await.is_ok()
    })
    .await;
    eventually("Verify answers", async || {
        rig.admin.verify("alice", "").await.is_ok_and(|answer| answer.reason() == Reason::Match)
    })
    .await;
    assert_eq!(ready().await, 200);
}

/// `STRIDEGATE_TEST_RESTART` is a shell command that restarts the database; nothing else may use it.
#[tokio::test]
async fn a_database_that_ends_its_sessions_or_restarts_loses_nothing() {
    let site = Site::new().await;
    let server = Process::start(&site).await;
    survives(&site.admin(&server.url()), async || match std::env::var("STRIDEGATE_TEST_RESTART") {
        Ok(command) => {
            let restart = move || std::process::Command::new("sh").args(["-c", &command]).status();
            assert!(tokio::task::spawn_blocking(restart).await.unwrap().unwrap().success());
        }
        Err(_) => {
            let mut db = PgConnection::connect(site.database_url.as_deref().unwrap()).await.unwrap();
            let others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
            sqlx::raw_sql(others).execute(&mut db).await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn one_recording_sent_to_two_servers_at_once_counts_on_one_device() {
    let rig = Rig::with_alice(&person(1)).await;
    let replica = rig.site.replica();
    let other = Server::start(replica.settings(), rig.clock.clone()).await.unwrap();
    let far = |name| Device::new(&rig.site.admin(other.url()), "alice", name);
    crate::replays::sent_at_once_counts_on_one(&rig, &[rig.device("a"), far("b"), rig.device("c"), far("d")])
        .await;
}

#[tokio::test]
async fn a_new_token_works_on_the_other_server_at_once() {
    let rig = Rig::new().await;
    let replica = rig.site.replica();
    let other = Server::start(replica.settings(), Default::default()).await.unwrap();
    for name in ["a", "b", "c"] {
        let secret = rig.secret(gateway(name)).await;
        stridegate::Client::builder(other.url()).token(&secret).build().unwrap().server_time().await.unwrap();
    }
}

#[tokio::test]
async fn failed_housekeeping_is_counted() {
    let (site, link) = behind_a_link().await;
    let rig = Rig::on(site, Default::default()).await;
    link.send_replace(Link::Cut);
    eventually("a failure shows in the metrics", async || {
        let metrics = crate::http::get(&rig, "/metrics", &[]).await.body;
        metrics.contains(r#"stridegate_housekeeping_failures_total{chore="reviewing answers"}"#)
    })
    .await;
}
