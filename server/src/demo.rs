//! Shows the whole story on a throw-away server, through gRPC.

use std::{ffi::OsString, io::Write};

use anyhow::ensure;
use clap::Parser;
use stridegate::{
    Client,
    api::{self, Reason},
};
use stridegate_engine::{
    BodyPart, HOUR, MINUTE, Micros,
    device::{Batch, Wear},
    signal::Recording,
    simulate::Walker,
};

use crate::{clock::Clock, server::Server, settings::Settings};

/// One of Alice's devices. The server's clock is stepped, so that nobody has to wait.
struct Device<'a> {
    name: &'static str,
    wear: Wear,
    sequence: u64,
    /// Seconds of the endless simulated walks that are used up.
    walked: f64,
    client: &'a Client,
    clock: &'a Clock,
}

pub async fn run(out: &mut impl Write) -> anyhow::Result<()> {
    writeln!(
        out,
        "The walkers in this demo are simulated. The server, its Postgres and the gRPC calls are real."
    )?;
    writeln!(out, "Starting a throw-away server, which takes a few seconds.\n")?;
    let folder = tempfile::tempdir()?;
    let mut settings = Settings::try_parse_from([OsString::from("demo")])?;
    // Whatever the environment says, the demo must not touch a real deployment.
    settings.storage.data_dir = folder.path().join("data");
    settings.storage.master_key_file = folder.path().join("master.key");
    settings.storage.database_url = None;
    settings.network = crate::settings::Network::loopback();
    let clock = Clock::default();
    let server = Server::start(settings, clock.clone()).await?;
    let token = std::fs::read_to_string(folder.path().join("data/admin.token"))?;
    let told = tell(&Client::builder(server.url()).token(token.trim()).build()?, &clock, out).await;
    server.stop().await.and(told)
}

async fn tell(client: &Client, clock: &Clock, out: &mut impl Write) -> anyhow::Result<()> {
    let [alice, stranger] = [1, 2].map(|seed| Walker::new(seed, [BodyPart::Wrist]));
    // Other trousers change a pocket's signal about as much as another person does.
    let [in_jeans, in_a_suit] = [1, 3].map(|seed| Walker::new(seed, [BodyPart::Pocket]));
    let open = api::OpenEnrollmentRequest { subject: "alice".into(), ..Default::default() };
    client.enroll(open, [&alice, &in_jeans].map(|walker| (&walker.walk(0.0..40.0)).into()), "").await?;
    writeln!(out, "Alice enrolls her watch and her phone, with a walk of 40 s each.")?;
    let device = |name, wear| Device { name, wear, sequence: 0, walked: 100.0, client, clock };

    let mut watch = device("watch", Wear::Since(clock.now()));
    watch.walk(&alice, 40.0).await?;
    watch.ask("She puts on the watch and walks to work.", Reason::Match, out).await?;
    watch.wait(3 * HOUR).await?;
    watch.ask("She sits at her desk for three hours.", Reason::StillWorn, out).await?;
    watch.wear = Wear::Off;
    watch.wait(MINUTE).await?;
    watch.ask("She takes the watch off.", Reason::NotWorn, out).await?;
    watch.wear = Wear::Since(clock.now());
    watch.wait(MINUTE).await?;
    watch.ask("A stranger puts it on.", Reason::NoMovement, out).await?;
    watch.walk(&stranger, 20.0).await?;
    watch.ask("The stranger walks off with it.", Reason::Mismatch, out).await?;

    clock.step(20 * HOUR);
    let mut phone = device("phone", Wear::Unknown);
    phone.walk(&in_a_suit, 40.0).await?;
    phone.ask("The next day her phone is in other trousers.", Reason::Mismatch, out).await?;
    let vouch =
        api::VouchRequest { subject: "alice".into(), device: "phone".into(), present: true, duration: None };
    client.enrollments().vouch(vouch).await?;
    clock.step(HOUR);
    phone.walk(&in_a_suit, 20.0).await?;
    phone.ask("She signs in with it, and walks again later.", Reason::MatchesToday, out).await?;
    Ok(writeln!(out, "\nNext: stridegate-server serve")?)
}

impl Device<'_> {
    async fn walk(&mut self, walker: &Walker, seconds: f64) -> anyhow::Result<()> {
        let walk = walker.walk(self.walked..self.walked + seconds).starting_at(self.clock.now());
        self.walked += seconds;
        self.clock.step(walk.end() - self.clock.now());
        self.send(walk).await
    }

    /// With a heartbeat now and then.
    async fn wait(&mut self, length: Micros) -> anyhow::Result<()> {
        let step = length.min(5 * MINUTE);
        for _ in 0..length / step {
            self.clock.step(step);
            self.send(Recording::default()).await?;
        }
        Ok(())
    }

    async fn send(&mut self, samples: Recording) -> anyhow::Result<()> {
        self.sequence += 1;
        let batch = Batch {
            stream: "demo".into(),
            sequence: self.sequence,
            samples,
            wear: self.wear,
            wear_at: self.clock.now(),
        };
        self.client.send(api::Batch::new("alice", self.name, &batch)).await?;
        Ok(())
    }

    async fn ask(&self, story: &str, expected: Reason, out: &mut impl Write) -> anyhow::Result<()> {
        let answer = self.client.verify("alice", self.name).await?;
        let note = match (answer.unanswered_reject, answer.takeover) {
            (true, true) => ", a takeover",
            (true, false) => ", but no takeover",
            (false, _) => "",
        };
        let (decision, reason) = (answer.decision().name(), answer.reason().name());
        writeln!(out, "{story:<46}{decision:<14}confidence {:.2}  {reason}{note}", answer.confidence)?;
        ensure!(answer.reason() == expected, "the demo expected {}", expected.name());
        Ok(())
    }
}
