//! What is kept once for the accelerometer, and once more where there is a gyroscope.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BySensor<T> {
    pub acceleration: T,
    pub rotation: Option<T>,
}

impl<T> BySensor<T> {
    pub fn each_ref(&self) -> BySensor<&T> {
        BySensor { acceleration: &self.acceleration, rotation: self.rotation.as_ref() }
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> BySensor<U> {
        BySensor { acceleration: change(self.acceleration), rotation: self.rotation.map(change) }
    }

    /// The gyroscope's, or else the accelerometer's.
    pub fn fullest(self) -> T {
        self.rotation.unwrap_or(self.acceleration)
    }

    /// Pairs what both have.
    pub fn zip<U>(self, other: BySensor<U>) -> BySensor<(T, U)> {
        BySensor {
            acceleration: (self.acceleration, other.acceleration),
            rotation: self.rotation.zip(other.rotation),
        }
    }

    /// Gathers what all of `many` have.
    pub fn gather(many: impl IntoIterator<Item = Self>) -> BySensor<Vec<T>> {
        let (acceleration, rotation): (_, Vec<_>) =
            many.into_iter().map(|one| (one.acceleration, one.rotation)).unzip();
        BySensor { acceleration, rotation: rotation.into_iter().collect() }
    }
}
