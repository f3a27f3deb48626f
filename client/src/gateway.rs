//! Streams one device's samples, through breaks in the network.
//!
//! Samples gather into batches, and batches wait in a bounded buffer. They are sent one at a time,
//! and each is sent again, unchanged, until the server has answered it.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use stridegate_proto as api;
use tokio::{sync::Notify, task::JoinHandle};
use tonic::Code;

use crate::{Client, Error, retry};

/// A batch spans less than this, in microseconds, however rarely batches are sent.
const LONGEST_BATCH: i64 = 30_000_000;

/// A clock that is further from the server's than this is corrected anew, in a new stream.
const CLOCK_SLACK: i64 = 1_000_000;

/// A gyroscope's samples that may wait for the accelerometer's next: a second at the highest rate.
const MOST_WAITING_RATES: usize = 500;

/// In rad/s, and far beyond any gyroscope.
const FASTEST_TURN: f32 = 1000.0;

/// A rate of turn is dropped if the next acceleration is taken this much earlier or later, in microseconds.
const LONGEST_LAG: u64 = 900_000;

#[derive(Clone, Debug)]
pub struct GatewayOptions {
    pub subject: String,
    pub device: String,
    /// How often samples are sent.
    pub interval: Duration,
    /// Samples that may wait for the server. Beyond that, the oldest are dropped.
    pub buffer: usize,
}

/// What has become of the samples so far.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub stored_samples: u64,
    /// Those in batches that held gait.
    pub usable_samples: u64,
    /// Pushed out of a full buffer, or still in it when the gateway was closed.
    pub dropped_samples: u64,
    /// In batches that the server refused.
    pub refused_samples: u64,
    pub retries: u64,
    /// The server's clock minus this device's, in microseconds.
    pub clock_offset: i64,
    pub last_error: Option<Error>,
    /// The gateway has given up, as its token no longer works.
    pub stopped: bool,
}

/// What a device knows of being on a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wear {
    /// It cannot tell.
    #[default]
    Unknown,
    Off,
    /// On a body without a break since this time, by the device's clock.
    Since(i64),
}

pub struct Gateway {
    shared: Arc<Shared>,
    sender: JoinHandle<()>,
}

struct Shared {
    options: GatewayOptions,
    state: Mutex<State>,
    closing: Notify,
}

#[derive(Default)]
struct State {
    /// The last is still being filled.
    batches: VecDeque<Waiting>,
    buffered: usize,
    /// For each position, rates of turn that go with its next acceleration.
    waiting_rates: HashMap<String, VecDeque<(i64, [f32; 3])>>,
    wear: Wear,
    report: Report,
}

/// A batch, by the device's clock.
#[derive(Default)]
struct Waiting {
    samples: Vec<api::Samples>,
    wear: Wear,
    /// When that was last reported, if it was during this batch.
    wear_at: Option<i64>,
}

/// A random stream id.
pub fn new_stream_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

impl GatewayOptions {
    /// A batch a second, and a buffer for about ten minutes of three sensors at 50 Hz.
    pub fn new(subject: &str, device: &str) -> Self {
        Self {
            subject: subject.to_owned(),
            device: device.to_owned(),
            interval: Duration::from_secs(1),
            buffer: 100_000,
        }
    }
}

impl Gateway {
    /// Must be called within a tokio runtime.
    pub fn start(client: Client, options: GatewayOptions) -> Self {
        let shared = Arc::new(Shared { options, state: Mutex::default(), closing: Notify::new() });
        let sender = Sender {
            client,
            shared: shared.clone(),
            offset: None,
            stream_id: String::new(),
            sequence: 0,
            worn_since: None,
        };
        Self { shared, sender: tokio::spawn(sender.run()) }
    }

    /// Adds a sample in m/s², taken `at` microseconds since 1970 by this device's clock. It never waits.
    pub fn push(&self, position: &str, at: i64, [x, y, z]: [f32; 3]) {
        let mut state = self.shared.state();
        let wear = state.wear;
        let fits = |batch: &Waiting| {
            let is_near = |first: &api::Samples| at.abs_diff(first.start_unix_micros) < LONGEST_BATCH as u64;
            batch.wear == wear
                && count(&batch.samples) <= self.shared.options.buffer / 4
                && batch.samples.first().is_none_or(is_near)
        };
        let mut waiting =
            state.batches.pop_back_if(|batch| fits(batch)).unwrap_or(Waiting { wear, ..Waiting::default() });
        let batch = &mut waiting.samples;
        let index = batch.iter().position(|samples| samples.position == position).unwrap_or_else(|| {
            let unit = api::Unit::MetersPerSecondSquared.into();
            batch.push(api::Samples {
                position: position.to_owned(),
                unit,
                start_unix_micros: at,
                ..Default::default()
            });
            batch.len() - 1
        });
        let samples = &mut batch[index];
        samples.x.push(x);
        samples.y.push(y);
        samples.z.push(z);
        samples.offsets_micros.push(at - samples.start_unix_micros);
        let rates = state.waiting_rates.get_mut(position).into_iter().flat_map(|rates| rates.drain(..));
        for (turned_at, [x, y, z]) in rates.filter(|(turned_at, _)| turned_at.abs_diff(at) <= LONGEST_LAG) {
            let unit = api::GyroUnit::RadiansPerSecond.into();
            let gyro = samples.gyro.get_or_insert(api::Gyro { unit, ..Default::default() });
            gyro.x.push(x);
            gyro.y.push(y);
            gyro.z.push(z);
            gyro.offsets_micros.push(turned_at - samples.start_unix_micros);
        }
        state.batches.push_back(waiting);
        state.buffered += 1;
        while state.buffered > self.shared.options.buffer {
            let dropped = state.batches.pop_front().map_or(0, |batch| count(&batch.samples));
            state.buffered -= dropped;
            state.report.dropped_samples += dropped as u64;
        }
    }

    /// Adds a rate of turn in rad/s, on the axes and the clock of the position's accelerometer. It is sent with
    /// that one's next sample, so push the two within a second of each other. Reports do not count it.
    pub fn push_gyro(&self, position: &str, at: i64, rate: [f32; 3]) {
        // The server would refuse the whole batch for it.
        if !rate.iter().all(|axis| axis.abs() <= FASTEST_TURN) {
            return;
        }
        let mut state = self.shared.state();
        let waiting = state.waiting_rates.entry(position.to_owned()).or_default();
        if waiting.len() == MOST_WAITING_RATES {
            waiting.pop_front();
        }
        waiting.push_back((at, rate));
    }

    /// Says what the device knows now, which also goes for the samples that follow. Each call is a
    /// heartbeat, so make one at least every 30 s while no samples come. The gateway makes none of its
    /// own, as it cannot know that the device is still there.
    pub fn report_wear(&self, wear: Wear) {
        let mut state = self.shared.state();
        let wear = match (std::mem::replace(&mut state.wear, wear), wear) {
            // Only samples can say "cannot tell", and a hold must end even if none follow.
            (Wear::Since(_), Wear::Unknown) => Wear::Off,
            (_, Wear::Unknown) => return,
            _ => wear,
        };
        let last = state.batches.pop_back_if(|batch| batch.wear == wear).unwrap_or_default();
        state.batches.push_back(Waiting { wear, wear_at: Some(now()), ..last });
    }

    pub fn report(&self) -> Report {
        self.shared.state().report.clone()
    }

    /// Sends what is left, for up to `patience`.
    pub async fn close(mut self, patience: Duration) -> Report {
        self.shared.closing.notify_one();
        drop(tokio::time::timeout(patience, &mut self.sender).await);
        let state = self.shared.state();
        Report {
            dropped_samples: state.report.dropped_samples + state.buffered as u64,
            ..state.report.clone()
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.sender.abort();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Sender {
    client: Client,
    shared: Arc<Shared>,
    /// What is added to the device's times. It stays the same throughout a stream.
    offset: Option<i64>,
    stream_id: String,
    sequence: u64,
    /// By the device's clock and by the server's. A later correction of the clock must not change it.
    worn_since: Option<(i64, i64)>,
}

impl Sender {
    async fn run(mut self) {
        loop {
            let closing = tokio::time::timeout(self.shared.options.interval, self.shared.closing.notified())
                .await
                .is_ok();
            let waiting = self.shared.state().batches.len();
            for _ in 0..waiting {
                let Some(batch) = self.shared.state().batches.pop_front() else { break };
                let size = count(&batch.samples);
                let outcome = self.deliver(batch).await;
                let mut state = self.shared.state();
                state.buffered -= size;
                state.report.note(size as u64, outcome);
                if state.report.stopped {
                    return;
                }
            }
            if closing {
                return;
            }
        }
    }

    async fn deliver(&mut self, Waiting { mut samples, wear, wear_at }: Waiting) -> Result<api::Ack, Error> {
        let offset = match self.offset {
            Some(offset) => offset,
            None => {
                let client = &self.client;
                let offset = self.persist(|| async { Ok(client.server_time().await? - now()) }).await?;
                (self.offset, self.stream_id, self.sequence) = (Some(offset), new_stream_id(), 0);
                self.shared.state().report.clock_offset = offset;
                offset
            }
        };
        for samples in &mut samples {
            samples.start_unix_micros += offset;
            samples.gyro.take_if(|gyro| is_too_slow(gyro));
        }
        let GatewayOptions { subject, device, .. } = self.shared.options.clone();
        let batch = api::Batch {
            subject,
            device,
            stream_id: self.stream_id.clone(),
            sequence: self.sequence,
            samples,
            wear: self.wear_state(wear, offset).map(|state| api::Wear {
                time_unix_micros: wear_at.map_or(0, |at| at + offset),
                state: Some(state),
            }),
        };
        self.sequence += 1;

        let outcome = self.persist(|| self.client.send(batch.clone())).await;
        let drifted = match &outcome {
            Ok(ack) => (ack.server_time.map_or(0, api::micros) - now() - offset).abs() > CLOCK_SLACK,
            Err(error) => error.reason() == "FROM_THE_FUTURE",
        };
        self.offset = self.offset.filter(|_| !drifted);
        outcome
    }

    fn wear_state(&mut self, wear: Wear, offset: i64) -> Option<api::wear::State> {
        match wear {
            Wear::Unknown => None,
            Wear::Off => Some(api::wear::State::Off(true)),
            Wear::Since(since) => {
                let known = self.worn_since.filter(|(own, _)| *own == since);
                let (_, sent) =
                    self.worn_since.insert(known.unwrap_or((since, since.saturating_add(offset))));
                Some(api::wear::State::WornSinceUnixMicros(*sent))
            }
        }
    }

    /// Repeats `call` for as long as its failure may pass.
    async fn persist<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        let note = |error| {
            let report = &mut self.shared.state().report;
            report.retries += 1;
            report.last_error = Some(error);
        };
        retry(usize::MAX, call, note).await
    }
}

impl Report {
    fn note(&mut self, samples: u64, outcome: Result<api::Ack, Error>) {
        match outcome {
            Ok(ack) => {
                self.stored_samples += samples;
                self.usable_samples += samples * u64::from(ack.usable);
            }
            Err(error) => {
                self.refused_samples += samples;
                self.stopped = matches!(error.code(), Code::Unauthenticated | Code::PermissionDenied);
                self.last_error = Some(error);
            }
        }
    }
}

fn count(batch: &[api::Samples]) -> usize {
    batch.iter().map(|samples| samples.x.len()).sum()
}

/// Under 12 Hz, for which the server would refuse the whole batch.
fn is_too_slow(gyro: &api::Gyro) -> bool {
    let span =
        gyro.offsets_micros.last().zip(gyro.offsets_micros.first()).map_or(0, |(last, first)| last - first);
    gyro.x.len() as i64 * 1_000_000 < 11 * span
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}
