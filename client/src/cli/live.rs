//! `stream` from a source that has no end: standard input, or an MQTT topic.

use std::{
    io::{self, BufRead, Read},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS, Transport};
use serde_json::json;
use stridegate::{Client, Gateway, GatewayOptions, Report, new_stream_id};
use stridegate_engine::{SECOND, signal::Recording};
use stridegate_recordings::{LiveReader, Problem, sensor_logger::Message};
use tokio::sync::mpsc;

use crate::{output::Output, stream::Stream, timeline::Timeline};

/// How long input is gathered at a time. Input that ends within the first such time is a file.
const GATHER: Duration = Duration::from_millis(250);

const LONGEST_LINE: u64 = 1 << 17;
const LARGEST_MESSAGE: usize = 8 << 20;
const LINES_AT_ONCE: usize = 1 << 18;

/// Passes samples to a gateway, on this machine's clock.
struct Relay {
    gateway: Gateway,
    out: Output,
    timeline: Timeline,
    told: Report,
}

pub async fn from_stdin(stream: &Stream, client: &Client, out: Output) -> anyhow::Result<()> {
    let (sender, mut lines) = mpsc::channel(LINES_AT_ONCE);
    std::thread::spawn(move || {
        let (mut input, mut line) = (io::stdin().lock(), Vec::new());
        while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            if sender.blocking_send(std::mem::take(&mut line)).is_err() {
                break;
            }
        }
    });
    let (mut reader, mut relay) = (LiveReader::new(stream.reading.hints(0)), Relay::new(stream, client, out));
    let relayed = async {
        loop {
            let mut gathered: Vec<_> = lines.recv().await.into_iter().collect();
            tokio::time::sleep(GATHER).await;
            gathered.extend(std::iter::from_fn(|| lines.try_recv().ok()).take(LINES_AT_ONCE));
            let ended = lines.is_closed() && lines.is_empty();
            let mut samples = reader.feed(&gathered.concat())?;
            if ended {
                samples = samples.or(reader.finish()?);
            }
            match samples {
                Some(whole) if ended && relay.timeline.is_empty() => return anyhow::Ok(Some(whole)),
                Some(samples) => relay.pass(samples).await?,
                None => {}
            }
            if ended {
                return Ok(None);
            }
        }
    };
    match until_interrupted(relayed).await? {
        Some(whole) => stream.send(whole, client, out).await,
        None => relay.close().await,
    }
}

pub async fn from_mqtt(
    stream: &Stream,
    broker: &str,
    topic: &str,
    client: &Client,
    out: Output,
) -> anyhow::Result<()> {
    ensure!(!rumqttc::has_wildcards(topic), "a wildcard would mix several wearers; give one device's topic");
    let mut options = MqttOptions::parse_url(format!("{broker}?client_id=stridegate-{}", new_stream_id()))
        .ok()
        .context("--mqtt is not like mqtts://HOST:8883")?;
    let is_local = Client::builder(&format!("http://{}", options.broker_address().0)).is_loopback();
    ensure!(
        is_local || !matches!(options.transport(), Transport::Tcp),
        "plain MQTT would expose movement beyond this machine; use mqtts://"
    );
    options.set_max_packet_size(LARGEST_MESSAGE, LARGEST_MESSAGE);

    let (mqtt, mut events) = AsyncClient::new(options, 8);
    let hints = stream.reading.hints(0);
    let (mut reader, mut relay) = (LiveReader::new(hints.clone()), Relay::new(stream, client, out));
    let mut read = |payload: &[u8]| match payload.trim_ascii_start().first() {
        Some(b'{') => {
            let track = Message::parse(payload)?.track(hints.position.ok_or(Problem::NoPosition)?)?;
            Ok(track.map(|track| Recording::new(vec![track])).transpose()?)
        }
        _ => reader.feed(&[payload.trim_ascii_end(), b"\n"].concat()),
    };
    let relayed = async {
        let mut connected = false;
        loop {
            match events.poll().await {
                Ok(Event::Incoming(Packet::ConnAck(_))) => mqtt.subscribe(topic, QoS::AtLeastOnce).await?,
                Ok(Event::Incoming(Packet::SubAck(_))) => {
                    connected = true;
                    out.note(format!("Subscribed to {topic}."));
                }
                // A retained message is old movement.
                Ok(Event::Incoming(Packet::Publish(message))) if !message.retain => {
                    match read(&message.payload) {
                        Ok(Some(samples)) => relay.pass(samples).await?,
                        Ok(None) => {}
                        Err(problem @ Problem::NoPosition) => return Err(problem.into()),
                        Err(problem) => out.note(format!("Skipped a message: {problem}")),
                    }
                }
                Ok(_) => {}
                Err(error) if !connected => bail!("cannot reach the broker ({error}); check --mqtt"),
                Err(error) => {
                    out.note(format!("Lost the broker ({error}); trying again."));
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
            }
        }
    };
    until_interrupted::<()>(relayed).await?;
    relay.close().await
}

async fn until_interrupted<T>(
    work: impl Future<Output = anyhow::Result<Option<T>>>,
) -> anyhow::Result<Option<T>> {
    tokio::select! {
        outcome = work => outcome,
        _ = tokio::signal::ctrl_c() => Ok(None),
    }
}

impl Relay {
    fn new(stream: &Stream, client: &Client, out: Output) -> Self {
        let options =
            GatewayOptions { buffer: 1_000_000, ..GatewayOptions::new(&stream.subject, &stream.device) };
        Self {
            gateway: Gateway::start(client.clone(), options),
            out,
            timeline: Timeline::default(),
            told: Report::default(),
        }
    }

    /// A source that runs ahead is held back.
    async fn pass(&mut self, samples: Recording) -> anyhow::Result<()> {
        let now = || jiff::Timestamp::now().as_microsecond();
        let stretches = self.timeline.place(&samples, now());
        for piece in stretches.iter().flat_map(|stretch| stretch.pieces(SECOND)) {
            let ahead = piece.end() - now() - SECOND;
            if ahead > 0 {
                tokio::time::sleep(Duration::from_micros(ahead as u64)).await;
            }
            for track in piece.tracks() {
                let position = track.position().to_string();
                track
                    .samples()
                    .iter()
                    .for_each(|sample| self.gateway.push(&position, sample.at, sample.value));
            }
        }
        self.tell(self.gateway.report())
    }

    /// Says what has gone wrong since it was last called.
    fn tell(&mut self, report: Report) -> anyhow::Result<()> {
        let message = |report: &Report| report.last_error.as_ref().map(ToString::to_string);
        match &report.last_error {
            Some(error) if report.stopped => return Err(error.clone().into()),
            Some(error) if message(&report) != message(&self.told) => self.out.note(error),
            _ => {}
        }
        if report.dropped_samples > self.told.dropped_samples {
            self.out.note(format!("The buffer is full: {} samples dropped so far.", report.dropped_samples));
        }
        self.told = report;
        Ok(())
    }

    async fn close(self) -> anyhow::Result<()> {
        let Report { stored_samples, usable_samples, dropped_samples, refused_samples, last_error, .. } =
            self.gateway.close(Duration::from_secs(10)).await;
        self.out.result(
            json!({
                "stored_samples": stored_samples,
                "usable_samples": usable_samples,
                "dropped_samples": dropped_samples,
                "refused_samples": refused_samples,
            }),
            format!(
                "Stored {stored_samples} samples, {usable_samples} of them usable; \
                 {dropped_samples} were dropped and {refused_samples} refused."
            ),
        )?;
        last_error.filter(|_| stored_samples == 0).map_or(Ok(()), |error| Err(error.into()))
    }
}
