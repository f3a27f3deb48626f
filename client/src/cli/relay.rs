//! Passes what a live source delivers to a gateway, on this machine's clock.

use std::{collections::VecDeque, time::Duration};

use serde_json::json;
use stridegate::{Client, Gateway, GatewayOptions, Report, Wear};
use stridegate_engine::{Micros, SECOND, signal::Recording};
use stridegate_recordings::WornRow;

use crate::{output::Output, timeline::Timeline};

pub struct Relay {
    gateway: Gateway,
    out: Output,
    timeline: Timeline,
    wear: Wear,
    told: Report,
}

impl Relay {
    pub fn new(subject: &str, device: &str, client: &Client, out: Output) -> Self {
        let options = GatewayOptions { buffer: 1_000_000, ..GatewayOptions::new(subject, device) };
        Self {
            gateway: Gateway::start(client.clone(), options),
            out,
            timeline: Timeline::default(),
            wear: Wear::Unknown,
            told: Report::default(),
        }
    }

    pub fn has_begun(&self) -> bool {
        !self.timeline.is_empty()
    }

    /// For a source that has stopped saying whether it is worn, or whose word may have been lost.
    pub fn forget_wear(&mut self) {
        self.wear = Wear::Unknown;
        self.gateway.report_wear(Wear::Unknown);
    }

    /// A source that runs ahead is held back.
    pub async fn pass(&mut self, samples: Option<Recording>, worn: Vec<WornRow>) -> anyhow::Result<()> {
        let stretches = samples.map(|samples| self.timeline.place(&samples, now())).unwrap_or_default();
        let mut worn = VecDeque::from(worn);
        for piece in stretches.iter().flat_map(|stretch| stretch.pieces(SECOND)) {
            let ahead = piece.end() - now() - SECOND;
            if ahead > 0 {
                tokio::time::sleep(Duration::from_micros(ahead as u64)).await;
            }
            while let Some(row) =
                worn.pop_front_if(|row| row.at.is_none_or(|at| self.timeline.placed(at) <= piece.end()))
            {
                self.report_wear(row);
            }
            for track in piece.tracks() {
                let position = track.position().to_string();
                let mut rates = track.gyro().iter().peekable();
                for sample in track.samples() {
                    let is_last = sample.at == track.end();
                    while let Some(rate) = rates.next_if(|rate| is_last || rate.at <= sample.at) {
                        self.gateway.push_gyro(&position, rate.at, rate.value);
                    }
                    self.gateway.push(&position, sample.at, sample.value);
                }
            }
        }
        worn.into_iter().for_each(|row| self.report_wear(row));
        self.tell(self.gateway.report())
    }

    fn report_wear(&mut self, row: WornRow) {
        self.wear = match self.wear {
            _ if !row.is_worn => Wear::Off,
            Wear::Since(since) => Wear::Since(since),
            Wear::Unknown | Wear::Off => {
                Wear::Since(row.at.map_or(now(), |at| self.timeline.placed(at).min(now())))
            }
        };
        self.gateway.report_wear(self.wear);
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

    pub async fn close(self) -> anyhow::Result<()> {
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

fn now() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}
