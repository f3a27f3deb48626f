//! Shows the whole story on a throw-away server, through gRPC.

use std::{ffi::OsString, io::Write};

use anyhow::ensure;
use clap::Parser;
use stridegate::{Client, api};
use stridegate_engine::{BodyPart, SECOND, simulate::Walker};

use crate::{clock::Clock, server::Server, settings::Settings};

const BATCH_SECONDS: i64 = 2;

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
    let [alice, stranger] = [1, 2].map(|seed| Walker::new(seed, [BodyPart::Pocket, BodyPart::Wrist]));
    let open = api::OpenEnrollmentRequest { subject: "alice".into(), ..Default::default() };
    let model = client.enroll(open, [(&alice.walk(0.0..40.0)).into()], "").await?.model.unwrap_or_default();
    writeln!(out, "Alice enrolls with a walk of 40 s. She must wear {}.", model.must_wear)?;

    let acts = [
        ("Later she walks, and her gateway streams.", &alice, 50..56, api::Decision::Accept),
        ("A stranger takes her sensors and walks on.", &stranger, 56..68, api::Decision::Reject),
    ];
    let began = clock.now();
    for (story, walker, batches, expected) in acts {
        writeln!(out, "\n{story}")?;
        let mut decision = api::Decision::Unspecified;
        for sequence in batches {
            // The server's clock is stepped, so that nobody has to wait for the walk.
            let (from, elapsed) = (sequence * BATCH_SECONDS, (sequence - 49) * BATCH_SECONDS);
            clock.step(began + elapsed * SECOND - clock.now());
            let samples = walker
                .walk(from as f64..(from + BATCH_SECONDS) as f64)
                .starting_at(began + (elapsed - BATCH_SECONDS) * SECOND);
            let batch = api::Batch {
                subject: "alice".into(),
                device: "phone".into(),
                stream_id: "demo".into(),
                sequence: sequence as u64,
                samples: api::Recording::from(&samples).samples,
            };
            client.send(batch).await?;
            let answer = client.verify("alice", "phone").await?;
            decision = answer.decision();
            writeln!(
                out,
                "  {elapsed:>3} s  {:<12}  confidence {:.2}  {}",
                decision.name(),
                answer.confidence,
                answer.reason().name()
            )?;
        }
        ensure!(decision == expected, "the demo expected {}", expected.name());
    }
    Ok(writeln!(out, "\nAlice was accepted and the stranger rejected. Next: stridegate-server serve")?)
}
