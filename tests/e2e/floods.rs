//! Floods on loopback, against a server of its own with few open files allowed. Under each, every
//! valid Verify is answered and the server's memory stays within a bound.

use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::{StreamExt, future::join_all, stream};
use stridegate::{
    Client,
    api::{self, Reason, Role},
};
use stridegate_tests::*;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};
use tower::ServiceExt;

const MEGABYTE: usize = 1 << 20;
const HEALTH: &str = "/grpc.health.v1.Health/Check";

struct Target {
    server: Process,
    site: Site,
    verifier: String,
    gateway: String,
}

impl Target {
    async fn new() -> Self {
        let site = Site::new().await;
        let server = Process::start_logging(&site, 1024).await;
        let admin = site.admin(&server.url());
        admin.enroll(opening("alice"), [(&person(1).walk(0.0..30.0)).into()], "").await.unwrap();
        let walk = person(1).walk(100.0..110.0).ending_at(admin.server_time().await.unwrap());
        Device::new(&admin, "alice", "phone").send(&walk).await.unwrap();
        let secret = async |token| {
            let request = api::CreateTokenRequest { token: Some(token), lifetime: None };
            admin.tokens().create_token(request).await.unwrap().into_inner().secret
        };
        let (verifier, gateway) = (secret(token("sso", Role::Verifier)).await, secret(gateway("door")).await);
        Self { server, site, verifier, gateway }
    }

    /// Each client has a connection of its own.
    fn client(&self, token: Option<&str>) -> Client {
        token
            .into_iter()
            .fold(Client::builder(&self.server.url()), stridegate::Builder::token)
            .build()
            .unwrap()
    }

    /// Runs `flood` for some seconds, and returns by how many megabytes the server grew.
    async fn withstands(&self, flood: impl Future) -> usize {
        let before = self.server.resident_bytes();
        let mut most = before;
        let verify = async {
            for _ in 0..40 {
                sleep(Duration::from_millis(100)).await;
                let answer = self.client(Some(&self.verifier)).verify("alice", "phone").await;
                assert_eq!(answer.unwrap().reason(), Reason::Match);
                most = most.max(self.server.resident_bytes());
            }
        };
        let endless = async {
            let _held_open = flood.await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = verify => {}
            () = endless => {}
        }
        (most - before) / MEGABYTE
    }
}

/// A call that sends `bytes` and never ends. The response is returned, so that it can be held open.
async fn unfinished(client: &Client, path: &str, bytes: Bytes) -> impl Sized + use<> {
    let body = stream::iter([Ok::<_, std::io::Error>(bytes)]).chain(stream::pending());
    let request = axum::http::Request::post(path)
        .header("content-type", "application/grpc")
        .body(tonic::body::Body::new(Body::from_stream(body)))
        .unwrap();
    client.connection().oneshot(request).await
}

/// All but the last byte of a message.
fn nearly_a_message(length: usize) -> Bytes {
    [&[0][..], &(length as u32).to_be_bytes(), &vec![0; length - 1]].concat().into()
}

#[tokio::test]
async fn health_checks_that_never_send_their_body() {
    let target = Target::new().await;
    let clients: Vec<_> = (0..9).map(|_| target.client(None)).collect();
    let calls = clients.iter().cycle().take(9000).map(|client| unfinished(client, HEALTH, Bytes::new()));
    assert!(target.withstands(join_all(calls)).await < 100);
}

#[tokio::test]
async fn unfinished_messages_without_a_token() {
    let target = Target::new().await;
    let (clients, message) = ([(); 24].map(|()| target.client(None)), nearly_a_message(4 * MEGABYTE));
    let calls = clients.iter().cycle().take(240).map(|client| unfinished(client, HEALTH, message.clone()));
    assert!(target.withstands(join_all(calls)).await < 100);
}

#[tokio::test]
async fn unfinished_messages_of_a_gateway() {
    let target = Target::new().await;
    let clients = [(); 20].map(|()| target.client(Some(&target.gateway)));
    let message = nearly_a_message(api::LARGEST_MESSAGE);
    let paths = ["Send", "Stream"].map(|method| format!("/stridegate.v1.IngestService/{method}"));
    let calls = clients.iter().cycle().zip(paths.iter().cycle()).take(60);
    let calls = calls.map(|(client, path)| unfinished(client, path, message.clone()));
    assert!(target.withstands(join_all(calls)).await < 200);
}

#[tokio::test]
async fn open_streams_keep_nothing_of_a_refused_batch() {
    let target = Target::new().await;
    let door = target.client(Some(&target.gateway));
    let samples = api::Samples { x: vec![0.0; 15 * MEGABYTE / 4], ..Default::default() };
    let batch = api::Batch { samples: vec![samples], ..Default::default() };
    let (before, mut open) = (target.server.resident_bytes(), Vec::new());
    for _ in 0..40 {
        let request = api::StreamRequest { batch: Some(batch.clone()) };
        let requests = stream::iter([request]).chain(stream::pending());
        let mut acks = door.ingest().stream(requests).await.unwrap().into_inner();
        assert!(acks.message().await.unwrap().unwrap().ack.unwrap().refusal.is_some());
        open.push(acks);
    }
    assert!(target.server.resident_bytes() < before + 300 * MEGABYTE);
}

#[tokio::test]
async fn wrong_tokens_and_none() {
    let target = Target::new().await;
    let guess = async |token: Option<String>| {
        let client = target.client(token.as_deref());
        join_all((0..50).map(|_| client.verify("alice", ""))).await;
    };
    let tokens = (0..4000).map(|number| (number % 2 == 0).then(|| format!("sg_guess{number}")));
    assert!(target.withstands(stream::iter(tokens).for_each_concurrent(100, &guess)).await < 200);
    let log = std::fs::metadata(target.site.path("log")).unwrap().len();
    assert!(log < 100_000, "{log} bytes of log");
}

#[tokio::test]
async fn silent_connections_and_half_sent_headers() {
    let target = Target::new().await;
    let connect = async |number: usize| {
        let mut connection = TcpStream::connect(&target.server.address).await.unwrap();
        let opening: &[u8] =
            [&b""[..], b"GET / HTTP/1.1\r\nHost: ", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"][number % 3];
        drop(connection.write_all(opening).await);
        connection
    };
    // More than the server may have files open.
    rustix::process::setrlimit(rustix::process::Resource::Nofile, {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        rustix::process::Rlimit { current: limit.maximum, ..limit }
    })
    .unwrap();
    let mut connections: Vec<_> = stream::iter(0..1100).then(&connect).collect().await;
    assert!(target.withstands(async {}).await < 100);

    let closed = join_all(connections.iter_mut().map(async |open| open.read_to_end(&mut Vec::new()).await));
    timeout(Duration::from_secs(30), closed).await.expect("silent connections stay open");
}
