//! Tells units of acceleration apart by gravity.

use itertools::Itertools;
use stridegate_engine::{
    GRAVITY, SECOND,
    signal::{Sample, Unit},
};

use crate::Problem;

/// What two-second stretches of raw values are like.
pub(crate) struct Levels {
    /// The length of each stretch's mean, ascending.
    means: Vec<f32>,
    /// The root mean square about the mean, of the livelier stretches.
    movement: f32,
}

impl Levels {
    /// Rows of zeros, which some loggers write while asleep, are left out.
    pub fn of(samples: &[Sample]) -> Self {
        const MOST_STRETCHES: usize = 2000;
        let stretches = samples.chunk_by(|a, b| a.at.div_euclid(2 * SECOND) == b.at.div_euclid(2 * SECOND));
        let level = |stretch: &[Sample]| {
            let values = || stretch.iter().map(|s| s.value.map(f64::from)).filter(|v| *v != [0.0; 3]);
            let count = values().count() as f64;
            let mean = |axis: usize| values().map(|value| value[axis]).sum::<f64>() / count;
            let steady = mean(0).powi(2) + mean(1).powi(2) + mean(2).powi(2);
            let power = values().flatten().map(|value| value * value).sum::<f64>() / count;
            (count > 0.0).then(|| (steady.sqrt() as f32, (power - steady).max(0.0).sqrt() as f32))
        };
        let step = (samples.len() / (100 * MOST_STRETCHES)).max(1);
        let (mut means, movements): (Vec<f32>, Vec<f32>) = stretches.step_by(step).filter_map(level).unzip();
        means.sort_by(f32::total_cmp);
        let movement = movements.iter().copied().sorted_by(f32::total_cmp).nth(movements.len() * 3 / 4);
        Self { means, movement: movement.unwrap_or(0.0) }
    }

    /// The unit, and whether the values include gravity. `forced` is the user's word, `stated` the
    /// file's, and `usual` a custom.
    pub fn settle(
        &self,
        forced: Option<Unit>,
        stated: Option<Unit>,
        usual: Option<Unit>,
    ) -> Result<(Unit, bool), Problem> {
        let measured = Unit::ALL.into_iter().find(|unit| self.shows_gravity_in(*unit));
        let mean = self.mean();
        let unit = match (forced, stated, measured) {
            (Some(given), _, Some(measured)) | (None, Some(given), Some(measured)) if given != measured => {
                // Only a unit that is too small can be true: the movement then lacks gravity.
                let smaller = given.in_metres_per_second_squared() < measured.in_metres_per_second_squared();
                if !(smaller && forced.is_some()) {
                    return Err(Problem::WrongUnit { stated: given, measured });
                }
                given
            }
            (Some(unit), ..) | (_, Some(unit), _) | (.., Some(unit)) => unit,
            _ if mean > 3.0 * GRAVITY && mean > self.movement => return Err(Problem::UnknownScale(mean)),
            _ => usual.or(self.unit_of_walking()).ok_or(Problem::NoUnit)?,
        };
        Ok((unit, mean * unit.in_metres_per_second_squared() > GRAVITY / 2.0))
    }

    /// Swinging limbs add to gravity, but nothing takes much of it away for long.
    fn shows_gravity_in(&self, unit: Unit) -> bool {
        let in_g = |value: f32| value * unit.in_metres_per_second_squared() / GRAVITY;
        let (low, middle) = (in_g(self.quantile(0.25)), in_g(self.quantile(0.5)));
        low > 0.75 && middle < 1.15 + in_g(self.movement).min(1.5) && in_g(self.movement) < 1.0 + 1.2 * middle
    }

    /// Movement of these sizes is gait in one unit only.
    fn unit_of_walking(&self) -> Option<Unit> {
        match self.movement {
            1.8..40.0 => Some(Unit::MetresPerSecondSquared),
            80.0..3000.0 => Some(Unit::MilliG),
            _ => None,
        }
    }

    pub fn mean(&self) -> f32 {
        self.quantile(0.5)
    }

    fn quantile(&self, share: f32) -> f32 {
        self.means.get((self.means.len() as f32 * share) as usize).copied().unwrap_or(0.0)
    }
}
