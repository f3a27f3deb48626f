//! The state of one stream between batches: the few seconds that are not yet scored.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    CLOCK_TOLERANCE, Memory, Observation, Reason, Sketch, StepPhase,
    evidence::ScoredWindow,
    replay::Trail,
    today::{LastWalk, TodaysTemplate, WELL_KNOWN, WalkedStride},
};
use crate::{
    Micros, Position, SECOND,
    matching::{Matcher, PackedPattern},
    population::Population,
    signal::{Grid, LONGEST_STEP, RATE, Recording, Run, TICK, Track},
    stride::{HOP, Harmonics, OPEN_FOR, Onset, Stride, WINDOW, Window, window_ends},
};

/// Every window of a bout's first seconds is scored, for a quick first answer. Later ones overlap
/// so much that every third one tells as much.
const CLOSELY_SCORED: u32 = 16;
const SPARSE: i64 = 3 * HOP;

/// Movement less like the subject than this is no use to a replayer. It is not remembered, so that
/// nobody can fill the bounded memory with it.
const FORGETTABLE: f32 = -0.25;

/// Below this, a walk's prints are also kept with its patterns, so that no stretch falls between the two.
const NEARLY_FORGETTABLE: f32 = 0.25;

/// Batches that are stamped as they are sent may overlap by this much, with no jump of the clock.
const JITTER: Micros = SECOND;

/// A longer pause, in ticks, ends a bout.
const PAUSE: i64 = 5 * RATE as i64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StreamScorer {
    /// When the stream began. Ticks count from here.
    origin: Option<Micros>,
    /// What is added to the stream's times, since its clock went back.
    shift: Micros,
    sensors: Vec<Sensor>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sensor {
    position: Position,
    heard: Micros,
    grid: Grid,
    /// Between batches, the end of the last run only.
    runs: Vec<Run>,
    /// Windows that end here or earlier have been analysed.
    analysed: i64,
    trail: Trail,
    onset: Onset,
    /// Windows that count only if a walk follows at once.
    unconfirmed: Vec<Scored>,
    /// Where the last scored window ended, and how many the bout has had.
    bout: Option<(i64, u32)>,
    /// The running mean of the bout's scores, with replays counted as a stranger's.
    likeness: f32,
}

/// What a device adds to the scoring of its stream.
#[derive(Default)]
pub struct Wearer<'a> {
    /// Earlier movement may have been someone else's, as the device was off the body since.
    pub trusted_from: Option<Micros>,
    pub today: Option<&'a TodaysTemplate>,
    pub last_walk: Option<&'a mut LastWalk>,
}

/// What a batch showed against the model alone, and with today's template beside it.
#[derive(Default)]
pub struct Observations {
    pub by_model: Observation,
    pub with_today: Observation,
}

/// One stride, scored.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Scored {
    /// The sensor's, with this stride.
    likeness: f32,
    by_model: ScoredWindow,
    with_today: ScoredWindow,
    walked: WalkedStride,
}

/// A window that waits to be analysed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    end: i64,
    sensor: usize,
    run: usize,
}

/// Observes a whole recording as one stream.
pub fn observe(recording: &Recording, matcher: &Matcher, memory: Memory) -> Observation {
    StreamScorer::default().observe(recording, matcher, memory)
}

/// Observes a whole recording, with nothing remembered but the enrollment.
pub fn observe_alone(recording: &Recording, matcher: &Matcher) -> Observation {
    observe(recording, matcher, Memory::only(&mut Sketch::default()))
}

impl StreamScorer {
    /// Dates the stream's next batch. If the device's clock went back, the batch and those after it
    /// are moved to just after what came before, so that what came last is judged last.
    /// Such movement may be a backlog after all, so it can speak against the subject, but not for them.
    pub fn dated<'a>(&mut self, batch: &'a Recording, now: Micros) -> Cow<'a, Recording> {
        let went_back = |track: &Track| self.sensors.iter().any(|sensor| sensor.went_back(track, self.shift));
        let room = (now - batch.end()).max(0);
        if batch.tracks().iter().any(went_back) {
            let heard = self.sensors.iter().map(|sensor| sensor.heard).max().unwrap_or(now);
            self.shift = (heard + 2 * LONGEST_STEP - batch.start()).min(room);
            self.sensors.clear();
        } else if self.shift > room + CLOCK_TOLERANCE {
            // The clock has been put right again.
            self.shift = room;
            self.sensors.clear();
        }
        match self.shift {
            0 => Cow::Borrowed(batch),
            shift => Cow::Owned(batch.clone().starting_at(batch.start() + shift)),
        }
    }

    /// Scores what `batch` completes. How the stream was cut into batches makes no difference.
    pub fn observe(&mut self, batch: &Recording, matcher: &Matcher, memory: Memory) -> Observation {
        self.observe_wearer(batch, matcher, memory, Wearer::default()).by_model
    }

    /// The same on a device that knows something of its wearer.
    pub fn observe_wearer(
        &mut self,
        batch: &Recording,
        matcher: &Matcher,
        mut memory: Memory,
        wearer: Wearer,
    ) -> Observations {
        let origin = *self.origin.get_or_insert(batch.start());
        let mut due = self.resample(origin, batch);
        due.sort_unstable();

        let worn: Vec<_> = self.sensors.iter().map(|sensor| sensor.position).collect();
        let is_misdated = self.shift > CLOCK_TOLERANCE;
        let mut seen = Observation { heard: batch.end(), ..Observation::default() };
        let (mut with_today, mut walked, mut prints) =
            (Observation::default(), Vec::new(), Sketch::default());
        for Due { end, sensor, run } in due {
            let sensor = &mut self.sensors[sensor];
            let Some(harmonics) = Harmonics::of(&Window::new(&sensor.runs[run], end)) else { continue };
            sensor.trail.push(end, &harmonics);
            if sensor.is_due(end) {
                let stride = Stride::new(
                    &sensor.runs[run],
                    end,
                    harmonics,
                    sensor.position.part(),
                    &matcher.population().gate,
                );
                let is_gait = stride.is_gait(sensor.position.part(), &mut sensor.onset);
                seen.usable |= is_gait;
                match template_for(matcher, sensor.position, &worn, &stride) {
                    Err(obstacle) if is_gait => seen.obstacle = Some(obstacle),
                    Ok(template) if stride.passes_gate() => {
                        let scored =
                            sensor.score(origin, &stride, (run, template), matcher, wearer.today, &memory);
                        sensor.unconfirmed.push(scored);
                    }
                    _ => {}
                }
                sensor.unconfirmed.retain(|scored| origin + (end - OPEN_FOR) * TICK <= scored.by_model.at);
                for scored in sensor.unconfirmed.extract_if(.., |_| is_gait) {
                    let began = scored.by_model.at - WINDOW as Micros * TICK;
                    let is_trusted = !is_misdated && wearer.trusted_from.is_none_or(|from| began >= from);
                    if is_trusted && scored.by_model.replayed == Some(false) {
                        walked.push(scored.walked);
                    }
                    seen.is_misdated |= is_misdated;
                    seen.add(scored.by_model, scored.likeness, is_trusted);
                    with_today.add(scored.with_today, scored.likeness, is_trusted);
                }
            } else {
                // The gate passed this walk a moment ago.
                seen.usable |= sensor.unconfirmed.is_empty() && sensor.onset.is_open(end);
            }
            // Stumbles within a walk are remembered too, or a replay of it would lose the trail there.
            let is_walking = sensor.bout.is_some_and(|(last, _)| end - last <= WINDOW as i64);
            if is_walking && sensor.likeness > FORGETTABLE {
                memory.remember(sensor.position, &mut sensor.trail);
            }
            if is_walking && sensor.likeness < NEARLY_FORGETTABLE {
                prints.note(sensor.position, &sensor.trail);
            }
        }

        self.trim(matcher.model().method().lookback());
        if let Some(last_walk) = wearer.last_walk {
            last_walk.extend(walked, prints);
        }
        let with_today =
            Observation { windows: with_today.windows, first_doubts: with_today.first_doubts, ..seen };
        Observations { by_model: seen, with_today }
    }

    /// Whether `batch` completes any gait, for a subject who has no model yet.
    pub fn listen(&mut self, batch: &Recording, population: &Population) -> bool {
        let origin = *self.origin.get_or_insert(batch.start());
        let mut usable = false;
        for Due { end, sensor, run } in self.resample(origin, batch) {
            let sensor = &mut self.sensors[sensor];
            let part = sensor.position.part();
            let stride = Stride::at(&sensor.runs[run], end, part, &population.gate);
            usable |= stride.is_some_and(|stride| stride.is_gait(part, &mut sensor.onset));
        }
        self.trim(WINDOW);
        usable
    }

    fn trim(&mut self, ticks: usize) {
        for sensor in &mut self.sensors {
            let keep = |run: &Run| run.slice(sensor.analysed - ticks as i64..run.ticks().end);
            sensor.runs = sensor.runs.last().map(keep).into_iter().collect();
        }
    }

    fn resample(&mut self, origin: Micros, batch: &Recording) -> Vec<Due> {
        let mut due = Vec::new();
        for track in batch.tracks() {
            let known = self.sensors.iter().position(|sensor| sensor.position == track.position());
            let index = known.unwrap_or_else(|| {
                self.sensors.push(Sensor::new(track.position()));
                self.sensors.len() - 1
            });
            let sensor = &mut self.sensors[index];
            sensor.heard = sensor.heard.max(track.end());
            sensor.grid.push(origin, track, &mut sensor.runs);
            let complete = sensor.runs.last().map_or(0, |run| sensor.grid.complete_until(run.ticks().end));
            for (run, ticks) in sensor.runs.iter().map(Run::ticks).enumerate() {
                let ticks = if run + 1 == sensor.runs.len() { ticks.start..complete } else { ticks };
                let fresh = window_ends(ticks.clone()).filter(|end| *end > sensor.analysed);
                due.extend(fresh.map(|end| Due { end, sensor: index, run }));
                sensor.analysed = sensor.analysed.max(ticks.end);
            }
        }
        due
    }
}

impl Sensor {
    fn new(position: Position) -> Self {
        Self {
            position,
            heard: Micros::MIN / 2,
            grid: Grid::default(),
            runs: Vec::new(),
            analysed: i64::MIN,
            trail: Trail::default(),
            onset: Onset::default(),
            unconfirmed: Vec::new(),
            bout: None,
            likeness: 0.0,
        }
    }

    fn went_back(&self, track: &Track, shift: Micros) -> bool {
        if track.position() != self.position {
            return false;
        }
        // Sliding windows send the last samples again.
        let repeats = || track.samples().iter().any(|sample| Some(sample.value) == self.grid.last_value());
        track.end() + shift < self.heard - LONGEST_STEP
            || (track.start() + shift < self.heard - JITTER && !repeats())
    }

    /// The ticks since the bout's last scored window, and how many it has had.
    fn bout_at(&self, end: i64) -> (i64, u32) {
        self.bout
            .filter(|(last, _)| end - last <= PAUSE)
            .map_or((PAUSE, 0), |(last, count)| (end - last, count))
    }

    /// Whether the window before `end` is one to score. All positions choose the same ones.
    fn is_due(&self, end: i64) -> bool {
        let (since, count) = self.bout_at(end);
        count < CLOSELY_SCORED || since >= SPARSE || end.rem_euclid(SPARSE) < HOP
    }

    fn score(
        &mut self,
        origin: Micros,
        stride: &Stride,
        (run, index): (usize, usize),
        matcher: &Matcher,
        today: Option<&TodaysTemplate>,
        memory: &Memory,
    ) -> Scored {
        let (since, count) = self.bout_at(stride.end);
        self.bout = Some((stride.end, count.saturating_add(1)));
        let template = &matcher.model().templates[index];
        let (position, pace) = (template.coverage.position, stride.harmonics.pace);
        let today = today.and_then(|today| today.at(position));
        let compared = matcher.compare(index, stride, &self.runs[run], today.map(|today| &today.typical));
        let replayed = memory.check(self.position, &mut self.trail, matcher.model().sketch());
        let earlier = if count == 0 { 0.0 } else { self.likeness };
        self.likeness = 0.8 * earlier + 0.2 * if replayed == Some(true) { -1.0 } else { compared.with_today };

        let by_model = ScoredWindow {
            at: origin + stride.end * TICK,
            span: if count < CLOSELY_SCORED { HOP } else { SPARSE.min(since) } as u8,
            fresh: since.min(WINDOW as i64) as u8,
            position,
            score: compared.score,
            quality: compared.quality,
            novelty: compared.novelty,
            replayed,
            phase: StepPhase::of(&stride.harmonics),
        };
        let is_todays_pace = today.is_some_and(|today| today.paces.iter().any(|own| own.is_near(pace)));
        // Today's walk may be of any activity, so its pace excuses a match but proves no mismatch.
        let novelty = by_model.novelty.filter(|_| !is_todays_pace || compared.with_today <= 0.0);
        let with_today = ScoredWindow { score: compared.with_today, novelty, ..by_model };
        let pattern = (compared.score < WELL_KNOWN).then(|| PackedPattern::of(&compared.pattern));
        let walked = WalkedStride {
            at: by_model.at,
            position,
            seconds: f32::from(by_model.fresh) / RATE as f32,
            pace,
            pattern,
        };
        Scored { likeness: self.likeness, by_model, with_today, walked }
    }
}

/// The template that a stride at `position` is compared with, or why there is none.
fn template_for(
    matcher: &Matcher,
    position: Position,
    worn: &[Position],
    stride: &Stride,
) -> Result<usize, Reason> {
    let index = matcher.template_for(position, worn).ok_or(Reason::UnenrolledPosition)?;
    let is_comparable = matcher.model().templates[index].repertoire.takes(stride.harmonics.has_gravity());
    if is_comparable { Ok(index) } else { Err(Reason::GravityMismatch) }
}
