//! The load itself. Each call has a time at which it is due, and its latency counts from then.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use stridegate::{Client, Error, api};
use stridegate_engine::{Micros, SECOND};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_stream::wrappers::ReceiverStream;

use super::{crowd::Crowd, options::Bench, outcomes::Outcomes};

/// Seconds of each walker that are simulated. A longer run goes round again.
const LONGEST_WALK: u32 = 1800;

/// Verify calls that may be unanswered. Those that fall due meanwhile wait, and their latency shows it.
const MOST_CALLS: usize = 2000;

/// For each walker, the samples of each batch, with times from the batch's start.
type Walks = Vec<Vec<Vec<api::Samples>>>;

/// An open call of the ingest service's `Stream`.
struct Call {
    batches: mpsc::Sender<api::StreamRequest>,
    acks: tonic::Streaming<api::StreamResponse>,
}

pub(super) fn walks(bench: &Bench, crowd: &Crowd) -> Walks {
    let length = f64::from(bench.batch_seconds);
    let batches = (bench.seconds * bench.speed).min(LONGEST_WALK).div_ceil(bench.batch_seconds);
    let batch = |walker: &stridegate_engine::simulate::Walker, number: u32| {
        let span = 100.0 + length * f64::from(number)..100.0 + length * f64::from(number + 1);
        api::Recording::from(&if bench.still { walker.rest(span) } else { walker.walk(span) }.starting_at(0))
            .samples
    };
    crowd.walkers.iter().map(|walker| (0..batches).map(|number| batch(walker, number)).collect()).collect()
}

pub(super) async fn ingest(bench: &Bench, crowd: &Crowd, walks: &Walks) -> anyhow::Result<Outcomes> {
    let outcomes = Outcomes::default();
    if bench.speed == 0 {
        return Ok(outcomes);
    }
    let (length, step) = (
        Duration::from_secs(bench.seconds.into()),
        Duration::from_secs(bench.batch_seconds.into()) / bench.speed,
    );
    // Streams that run faster than life begin in the past, and reach the present as the load ends.
    let behind = Micros::from(bench.seconds * (bench.speed - 1) + bench.batch_seconds) * SECOND;
    let (origin, began) = (crowd.client(0).server_time().await? - behind, Instant::now());
    let follow = async |index: usize| {
        let (walk, stagger) =
            (&walks[index % walks.len()], step.mul_f64(index as f64 / f64::from(bench.streams)));
        let mut call = None;
        for (sequence, due) in (0..).map(|n| (n, stagger + step * n)).take_while(|(_, due)| *due < length) {
            sleep_until(began + due).await;
            let start = origin
                + stagger.as_micros() as Micros
                + Micros::from(sequence * bench.batch_seconds) * SECOND;
            let mut samples = walk[sequence as usize % walk.len()].clone();
            samples.iter_mut().for_each(|samples| samples.start_unix_micros += start);
            let (device, stream_id) = ("bench".to_owned(), crowd.prefix.clone());
            let batch = api::Batch {
                subject: crowd.name(index),
                device,
                stream_id,
                sequence: sequence.into(),
                samples,
                wear: None,
            };
            outcomes.record(began + due, send(&mut call, crowd.client(index), batch).await);
        }
        // The stream stays open to the end.
        sleep_until(began + length).await;
    };
    (0..bench.streams as usize).map(&follow).collect::<FuturesUnordered<_>>().count().await;
    Ok(outcomes)
}

/// Sends on `call`, which is opened first if it is not open, and closed if it fails.
async fn send(call: &mut Option<Call>, client: &Client, batch: api::Batch) -> Result<String, Error> {
    let mut open = match call.take() {
        Some(open) => open,
        None => {
            let (batches, receiver) = mpsc::channel(1);
            Call { batches, acks: client.ingest().stream(ReceiverStream::new(receiver)).await?.into_inner() }
        }
    };
    drop(open.batches.send(api::StreamRequest { batch: Some(batch) }).await);
    let ack = open
        .acks
        .message()
        .await?
        .and_then(|response| response.ack)
        .ok_or(tonic::Status::unavailable("ended"))?;
    *call = Some(open);
    match ack.refusal {
        Some(refusal) => Err(Error::Setup(refusal.message)),
        None => Ok(if ack.usable { "usable" } else { "not_usable" }.to_owned()),
    }
}

pub(super) async fn verify_on_schedule(bench: &Bench, crowd: &Crowd) -> Outcomes {
    let (outcomes, began) = (Outcomes::default(), Instant::now());
    let due = futures::stream::iter(0..u64::from(bench.verify_rate) * u64::from(bench.seconds)).then(
        async |number| {
            // Timers fire on whole milliseconds, which is no latency of the server's.
            let due = began + Duration::from_secs(number) / bench.verify_rate;
            let early = Instant::now() < due;
            sleep_until(due).await;
            (number as usize, if early { Instant::now() } else { due })
        },
    );
    due.for_each_concurrent(MOST_CALLS, async |(number, due)| {
        verify(bench, crowd, number, due, &outcomes).await
    })
    .await;
    outcomes
}

pub(super) async fn verify_flat_out(bench: &Bench, crowd: &Crowd, callers: usize) -> Outcomes {
    let (outcomes, end) = (Outcomes::default(), Instant::now() + Duration::from_secs(bench.seconds.into()));
    let numbers = futures::stream::iter((0..).take_while(|_| Instant::now() < end));
    numbers
        .for_each_concurrent(callers.max(1), async |number| {
            verify(bench, crowd, number, Instant::now(), &outcomes).await
        })
        .await;
    outcomes
}

async fn verify(bench: &Bench, crowd: &Crowd, number: usize, due: Instant, outcomes: &Outcomes) {
    let answer = crowd.client(0).verify(&crowd.name(number % bench.streams as usize), "").await;
    outcomes.record(due, answer.map(|answer| answer.decision().name()));
}
