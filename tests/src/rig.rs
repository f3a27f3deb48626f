//! A server in the test's own process, with a clock that the test moves.

use std::cell::Cell;

use stridegate::{Client, Error, api, new_stream_id};
use stridegate_engine::{
    Micros, SECOND,
    device::{Batch, Wear},
    signal::Recording,
    simulate::Walker,
};
use stridegate_server::{Clock, Server};

use crate::{Site, opening};

pub struct Rig {
    pub server: Server,
    pub site: Site,
    pub clock: Clock,
    pub admin: Client,
    /// Seconds of each walker's endless walk that are used up.
    walked: Cell<f64>,
}

/// One stream of one device.
pub struct Device {
    pub client: Client,
    subject: String,
    name: String,
    stream_id: String,
    sequence: Cell<u64>,
    /// What it says in each batch.
    pub wear: Cell<Wear>,
}

impl Rig {
    pub async fn new() -> Self {
        Self::on(Site::new().await, Clock::default()).await
    }

    /// With `walker` enrolled as alice.
    pub async fn with_alice(walker: &Walker) -> Self {
        let rig = Self::new().await;
        rig.enroll("alice", walker).await;
        rig
    }

    pub async fn on(site: Site, clock: Clock) -> Self {
        let server = Server::start(site.settings(), clock.clone()).await.unwrap();
        Self { admin: site.admin(server.url()), server, site, clock, walked: Cell::new(100.0) }
    }

    pub async fn stop(self) -> Site {
        self.server.stop().await.unwrap();
        self.site
    }

    pub async fn restart(self) -> Self {
        let (clock, walked) = (self.clock.clone(), self.walked.clone());
        Self { walked, ..Self::on(self.stop().await, clock).await }
    }

    pub async fn enroll(&self, subject: &str, walker: &Walker) -> api::Model {
        self.admin
            .enroll(opening(subject), [(&walker.walk(0.0..30.0)).into()], "")
            .await
            .unwrap()
            .model
            .unwrap()
    }

    pub async fn secret(&self, token: api::Token) -> String {
        let request = api::CreateTokenRequest { token: Some(token), lifetime: None };
        self.admin.tokens().create_token(request).await.unwrap().into_inner().secret
    }

    pub fn client(&self, secret: &str) -> Client {
        Client::builder(self.server.url()).token(secret).build().unwrap()
    }

    pub async fn client_with(&self, token: api::Token) -> Client {
        self.client(&self.secret(token).await)
    }

    /// A new stream of one of alice's devices, sent with the admin's token.
    pub fn device(&self, name: &str) -> Device {
        Device::new(&self.admin, "alice", name)
    }

    /// A stretch of `walker`'s walk that nobody has seen.
    pub fn fresh(&self, walker: &Walker, seconds: f64) -> Recording {
        let from = self.walked.replace(self.walked.get() + seconds);
        walker.walk(from..from + seconds)
    }

    pub async fn walk(&self, device: &Device, walker: &Walker, seconds: f64) -> api::Ack {
        self.play(device, self.fresh(walker, seconds)).await.unwrap()
    }

    /// Lets the recording's time pass, and sends it.
    pub async fn play(&self, device: &Device, recording: Recording) -> Result<api::Ack, Error> {
        self.clock.step(recording.end() - recording.start() + SECOND / 50);
        device.send(&recording.ending_at(self.clock.now())).await
    }

    /// A watch of alice's, put on now, on which `walker` has walked long enough for a hold.
    pub async fn held_watch(&self, client: &Client, walker: &Walker) -> Device {
        let watch = Device::new(client, "alice", "watch");
        watch.wear.set(Wear::Since(self.clock.now()));
        self.walk(&watch, walker, 40.0).await;
        self.sit(&watch, 180).await;
        assert_eq!(self.reason("watch").await, api::Reason::StillWorn);
        watch
    }

    /// Lets time pass, with a heartbeat at least every five minutes and at its end.
    pub async fn sit(&self, device: &Device, mut seconds: Micros) {
        while seconds > 0 {
            self.clock.step(seconds.min(300) * SECOND);
            seconds -= 300;
            device.client.send(device.heartbeat(self.clock.now())).await.unwrap();
        }
    }

    pub async fn sign_in(&self, by: &Client, device: &str) -> Result<api::VouchResponse, Error> {
        let request = api::VouchRequest {
            subject: "alice".into(),
            device: device.into(),
            present: true,
            duration: None,
        };
        Ok(by.enrollments().vouch(request).await?.into_inner())
    }

    /// Lets time pass, and the server notice.
    pub async fn wait(&self, seconds: Micros) {
        self.clock.step(seconds * SECOND);
        self.server.catch_up().await.unwrap();
    }

    /// Why alice's `device` gets the answer that it does.
    pub async fn reason(&self, device: &str) -> api::Reason {
        self.admin.verify("alice", device).await.unwrap().reason()
    }

    pub async fn inline(&self, recording: &Recording, key: &str) -> Result<api::Answer, Error> {
        let request = api::VerifyRequest {
            subject: "alice".into(),
            recordings: vec![recording.into()],
            idempotency_key: key.into(),
            ..Default::default()
        };
        Ok(self.admin.verifier().verify(request).await?.into_inner().answer.unwrap())
    }

    pub async fn show(&self, subject: &str) -> api::GetSubjectResponse {
        self.admin
            .subjects()
            .get_subject(api::GetSubjectRequest { subject: subject.into() })
            .await
            .unwrap()
            .into_inner()
    }

    /// The actions in the audit log on `target`, oldest first.
    pub async fn audited(&self, target: &str) -> Vec<String> {
        let request = api::SearchAuditRequest { target: target.into(), ..Default::default() };
        let entries = self.admin.audit().search_audit(request).await.unwrap().into_inner().entries;
        entries.into_iter().rev().map(|entry| entry.action).collect()
    }
}

impl Device {
    pub fn new(client: &Client, subject: &str, name: &str) -> Self {
        Self {
            client: client.clone(),
            subject: subject.into(),
            name: name.into(),
            stream_id: new_stream_id(),
            sequence: Cell::new(0),
            wear: Cell::default(),
        }
    }

    /// The stream's next batch.
    pub fn batch(&self, recording: &Recording) -> api::Batch {
        self.batch_at(recording, 0)
    }

    pub fn heartbeat(&self, at: Micros) -> api::Batch {
        self.batch_at(&Recording::default(), at)
    }

    fn batch_at(&self, recording: &Recording, wear_at: Micros) -> api::Batch {
        let sequence = self.sequence.replace(self.sequence.get() + 1);
        let batch = Batch {
            stream: self.stream_id.clone(),
            sequence,
            samples: recording.clone(),
            wear: self.wear.get(),
            wear_at,
        };
        api::Batch::new(&self.subject, &self.name, &batch)
    }

    pub async fn send(&self, recording: &Recording) -> Result<api::Ack, Error> {
        self.client.send(self.batch(recording)).await
    }
}
