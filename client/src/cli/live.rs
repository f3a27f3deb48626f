//! `stream` from a source that has no end: standard input, or an MQTT topic.

use std::{
    io::{self, BufRead, Read},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS, Transport};
use stridegate::{Client, new_stream_id};
use stridegate_engine::{device::Wear, signal::Recording};
use stridegate_recordings::{LiveReader, Problem, WornRow, sensor_logger::Message};
use tokio::sync::mpsc;

use crate::{output::Output, relay::Relay, stream::Stream};

/// How long input is gathered at a time. Input that ends within the first such time is a file.
const GATHER: Duration = Duration::from_millis(250);

const LONGEST_LINE: u64 = 1 << 17;
const LARGEST_MESSAGE: usize = 8 << 20;
const LINES_AT_ONCE: usize = 1 << 18;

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
    let (mut reader, mut relay) =
        (LiveReader::new(stream.reading.hints(0)), Relay::new(&stream.subject, &stream.device, client, out));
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
            let worn = reader.take_worn();
            if ended && samples.is_some() && worn.is_empty() && !relay.has_begun() {
                return anyhow::Ok(samples);
            }
            relay.pass(samples, worn).await?;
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
    let (mut reader, mut relay) =
        (LiveReader::new(hints.clone()), Relay::new(&stream.subject, &stream.device, client, out));
    let (mut last_wear, mut last_wear_at) = (Wear::Unknown, 0);
    let mut read = |payload: &[u8], relay: &mut Relay| {
        if !payload.trim_ascii_start().starts_with(b"{") {
            return Ok((reader.feed(&[payload.trim_ascii_end(), b"\n"].concat())?, reader.take_worn()));
        }
        let message = Message::parse(payload)?;
        let track = message.track(hints.position.ok_or(Problem::NoPosition)?)?;
        let (wear, wear_at) = message.wear();
        // A new "worn since" means that it was off in between.
        let words: &[bool] = match wear {
            Wear::Unknown => {
                relay.forget_wear();
                &[]
            }
            Wear::Off => &[false],
            // A message that is published again is no heartbeat.
            Wear::Since(_) if wear == last_wear && wear_at <= last_wear_at => &[],
            Wear::Since(_) if wear == last_wear || last_wear == Wear::Unknown => &[true],
            Wear::Since(_) => &[false, true],
        };
        last_wear = wear;
        last_wear_at = last_wear_at.max(wear_at);
        let worn = words.iter().map(|is_worn| WornRow { is_worn: *is_worn, at: None }).collect();
        Ok((track.map(|track| Recording::new(vec![track])).transpose()?, worn))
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
                    match read(&message.payload, &mut relay) {
                        Ok((samples, worn)) => relay.pass(samples, worn).await?,
                        Err(problem @ Problem::NoPosition) => return Err(problem.into()),
                        Err(problem) => {
                            relay.forget_wear();
                            out.note(format!("Skipped a message: {problem}"));
                        }
                    }
                }
                Ok(_) => {}
                Err(error) if !connected => bail!("cannot reach the broker ({error}); check --mqtt"),
                Err(error) => {
                    relay.forget_wear();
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
