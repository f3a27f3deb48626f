//! `stream`: acts as a gateway.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use serde_json::json;
use stridegate::{Client, api, new_stream_id, retry};
use stridegate_engine::{Micros, SECOND, seconds, signal::Recording};

use crate::{
    files::Reading,
    live,
    output::{self, Output},
};

/// Times that a batch is sent while the server asks for patience.
const TRIES: usize = 6;

/// Act as a gateway: send recordings as if they ended now, or live samples
#[derive(Args)]
#[command(after_help = "\
Examples:
  stridegate stream alice walk.csv --position pocket --device phone
  my-sensor | stridegate stream alice - --position wrist
  stridegate stream alice --mqtt mqtt://127.0.0.1 --topic sensor-logger --position pocket")]
pub struct Stream {
    pub subject: String,

    /// Recordings, sent one after the other; `-` reads a table from standard input as it comes
    #[arg(value_name = "FILE", required_unless_present = "mqtt")]
    files: Vec<PathBuf>,

    /// The device's name
    #[arg(long, default_value = "default")]
    pub device: String,

    /// Start now, and send a batch each second
    #[arg(long)]
    realtime: bool,

    /// Take rows of a table, or Sensor Logger's JSON, from this broker: mqtts://[USER:PASSWORD@]HOST[:PORT],
    /// or mqtt:// on this machine
    #[arg(long, env = "STRIDEGATE_MQTT", value_name = "URL", hide_env_values = true)]
    mqtt: Option<String>,

    /// The topic to subscribe to; one subject's device, so no wildcards
    #[arg(long, default_value = "sensor-logger")]
    topic: String,

    #[command(flatten)]
    pub reading: Reading,
}

impl Stream {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        match (&self.files[..], &self.mqtt) {
            ([], Some(broker)) => live::from_mqtt(&self, broker, &self.topic, client, out).await,
            ([only], _) if only.as_os_str() == "-" => live::from_stdin(&self, client, out).await,
            (files, _) => {
                self.send(Recording::in_sequence(self.reading.recordings(files, out)?), client, out).await
            }
        }
    }

    pub async fn send(&self, recording: Recording, client: &Client, out: Output) -> anyhow::Result<()> {
        let (now, began, stream_id) =
            (client.server_time().await?, tokio::time::Instant::now(), new_stream_id());
        let (recording, length) = if self.realtime {
            (recording.starting_at(now), SECOND)
        } else {
            (recording.ending_at(now), 30 * SECOND)
        };
        let total = seconds(recording.end() - recording.start());
        let bar = output::progress(Some(total as usize)).with_message("s");
        let (mut batches, mut usable) = (0, 0);
        for piece in recording.pieces(length) {
            let due: Micros = (piece.end() - now).max(0);
            tokio::time::sleep_until(began + Duration::from_micros(due as u64)).await;
            let batch = api::Batch {
                subject: self.subject.clone(),
                device: self.device.clone(),
                stream_id: stream_id.clone(),
                sequence: batches,
                samples: api::Recording::from(&piece).samples,
                wear: None,
            };
            usable += u64::from(retry(TRIES, || client.send(batch.clone()), drop).await?.usable);
            batches += 1;
            bar.set_position(seconds(piece.end() - recording.start()) as u64);
        }
        drop(bar);
        out.result(
            json!({
                "subject": self.subject,
                "device": self.device,
                "seconds": total.round(),
                "batches": batches,
                "usable_batches": usable,
            }),
            format!(
                "Sent {total:.0} s as device {}: {usable} of {batches} batches held usable movement.",
                self.device
            ),
        )
    }
}
