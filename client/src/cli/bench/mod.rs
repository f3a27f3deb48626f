//! `bench`: load against a running server, with simulated walkers.

mod cpu;
mod crowd;
mod load;
mod options;
mod outcomes;

use std::time::Duration;

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use stridegate::{api, new_stream_id};
use stridegate_engine::{Position, matching::Method, simulate::Walker};

pub use self::options::Bench;
use self::{cpu::Cpu, crowd::Crowd, outcomes::Outcomes};
use crate::{
    connect::Connect,
    output::{self, Output},
};

/// Different simulated people. Further subjects walk as one of these does.
const WALKERS: usize = 48;

const STREAMS_A_CONNECTION: usize = 500;
const POSITIONS: [&str; 9] = [
    "right_thigh",
    "left_shin",
    "left_foot",
    "left_wrist",
    "waist",
    "chest",
    "right_upper_arm",
    "head",
    "right_ankle",
];

impl Bench {
    pub async fn run(self, connect: &Connect, out: Output) -> anyhow::Result<()> {
        let positions: Vec<Position> =
            POSITIONS[..self.positions.into()].iter().map(|name| name.parse()).try_collect()?;
        let walker = |seed: usize| {
            let walker = Walker::new(seed as u64, positions.clone()).at_rate(self.hz);
            if self.gyro { walker.with_gyro() } else { walker }
        };
        let crowd = Crowd {
            prefix: format!("bench-{}", &new_stream_id()[..6]),
            walkers: (0..WALKERS.min(self.streams as usize)).map(walker).collect(),
            clients: (0..(self.streams as usize).div_ceil(STREAMS_A_CONNECTION))
                .map(|_| connect.client())
                .try_collect()?,
        };
        let measured = tokio::select! {
            measured = self.measure(&crowd) => measured,
            _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        };
        let erased = if self.keep { Ok(()) } else { self.erase(&crowd).await };
        let phases = measured?;
        let figures = phases.iter().flat_map(|(phase, figures)| {
            figures
                .as_object()
                .into_iter()
                .flatten()
                .map(move |(name, value)| [phase.clone(), name.replace('_', " "), value.to_string()])
        });
        out.result(Value::Object(phases.clone()), output::table(figures))?;
        erased
    }

    async fn measure(&self, crowd: &Crowd) -> anyhow::Result<Map<String, Value>> {
        let length = Duration::from_secs(self.seconds.into());
        let mut phases = Map::new();
        phases.insert("enroll".into(), self.enroll(crowd).await?);

        let bar = output::progress(None).with_message("simulating");
        let walks = load::walks(self, crowd);
        bar.set_message("loading");
        let cpu = Cpu::start(&self.cpu_of)?;
        let (ingest, verify) =
            tokio::join!(load::ingest(self, crowd, &walks), load::verify_on_schedule(self, crowd));
        let (ingest, spent) = (ingest?, cpu.seconds()?);
        if self.speed > 0 {
            let in_a_batch = f64::from(self.batch_seconds * u32::from(self.positions));
            let mut figures = ingest.figures(length);
            figures["sensor_seconds_per_second"] = json!((ingest.rate(length) * in_a_batch).round());
            figures["sensor_seconds_per_cpu_second"] =
                json!(spent.map(|spent| (ingest.answered() as f64 * in_a_batch / spent).round()));
            phases.insert("ingest".into(), figures);
        }
        if self.verify_rate > 0 {
            phases.insert("verify".into(), verify.figures(length));
        }
        if let Some(callers) = self.verify_callers {
            phases.insert(
                "verify_flat_out".into(),
                load::verify_flat_out(self, crowd, callers).await.figures(length),
            );
        }
        Ok(phases)
    }

    async fn enroll(&self, crowd: &Crowd) -> anyhow::Result<Value> {
        let count = (self.streams + self.idle_subjects) as usize;
        ensure!(
            self.method != Method::BoostedTrees || count > 2,
            "boosted trees need three or more subjects"
        );
        let bar = output::progress(Some(count)).with_message("enrolling");
        let (outcomes, cpu, began) =
            (Outcomes::default(), Cpu::start(&self.cpu_of)?, tokio::time::Instant::now());
        let enroll = async |index: usize| {
            // Trees need others to be trained against.
            let method =
                if self.method == Method::BoostedTrees && index < 2 { Method::Stride } else { self.method };
            let opening = api::OpenEnrollmentRequest {
                subject: crowd.name(index),
                method: method.to_string(),
                ..Default::default()
            };
            // Each has a stretch of their own, far from those that are streamed, as a copy would be refused.
            let from = 10_000.0 + 60.0 * (index / crowd.walkers.len()) as f64;
            let walk = (&crowd.walkers[index % crowd.walkers.len()].walk(from..from + 60.0)).into();
            let began = tokio::time::Instant::now();
            crowd.client(index).enroll(opening, [walk], "").await?;
            outcomes.record(began, Ok("enrolled".into()));
            bar.inc(1);
            anyhow::Ok(())
        };
        for wave in [0..count.min(2), count.min(2)..count] {
            stream::iter(wave).map(&enroll).buffer_unordered(4).try_collect::<()>().await?;
        }
        let mut figures = outcomes.figures(began.elapsed());
        figures["cpu_ms_each"] =
            json!(cpu.seconds()?.map(|spent| (1e4 * spent / count as f64).round() / 10.0));
        Ok(figures)
    }

    /// Newest first, so that no place in the cohort is handed on again and again.
    async fn erase(&self, crowd: &Crowd) -> anyhow::Result<()> {
        let count = (self.streams + self.idle_subjects) as usize;
        for index in output::progress(Some(count)).with_message("erasing").wrap_iter((0..count).rev()) {
            match crowd
                .client(index)
                .subjects()
                .erase_subject(api::EraseSubjectRequest { subject: crowd.name(index) })
                .await
            {
                Err(status) if status.code() != tonic::Code::NotFound => return Err(status.into()),
                _ => {}
            }
        }
        Ok(())
    }
}
