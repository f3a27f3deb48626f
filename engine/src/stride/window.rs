//! The stretch of signal that is analysed at a time.

use std::ops::Range;

use crate::{
    lanes::{Lanes, WIDTH, vectorised},
    signal::{GYRO_RESOLUTION, RESOLUTION, Run},
};

/// Ticks in a window: two strides of a slow walk. A longer one blurs the period and misses short
/// walks.
pub(crate) const WINDOW: usize = 140;

/// Ticks from one window to the next.
pub(crate) const HOP: i64 = 25;

/// Groups of lanes that hold a window.
pub(super) const GROUPS: usize = WINDOW.div_ceil(WIDTH);

/// One value a tick, with zeros after the window's end.
pub(super) type Series = [Lanes; GROUPS];

/// Three axes, in m/s² or rad/s.
pub(crate) struct Window(pub(super) [Series; 3]);

impl Window {
    pub fn new(run: &Run, end: i64) -> Self {
        Self::unpacked(run.packed_bytes(end - WINDOW as i64..end), RESOLUTION)
    }

    pub fn of_gyro(run: &Run, end: i64) -> Option<Self> {
        Some(Self::unpacked(run.gyro_bytes(end - WINDOW as i64..end)?, GYRO_RESOLUTION))
    }

    fn unpacked(bytes: &[u8], resolution: f32) -> Self {
        let mut stored = [0; 3 * GROUPS * WIDTH];
        for (value, bytes) in stored.iter_mut().zip(bytes.as_chunks().0) {
            *value = i16::from_le_bytes(*bytes);
        }
        Self(by_axis(&stored, resolution))
    }
}

vectorised! {
    fn by_axis(stored: &[i16; 3 * GROUPS * WIDTH], resolution: f32) -> [Series; 3] {
        let mut axes = [[Lanes::ZERO; GROUPS]; 3];
        for (group, ticks) in stored.as_chunks::<{ 3 * WIDTH }>().0.iter().enumerate() {
            axes[0][group] = Lanes::from_fn(|lane| ticks[3 * lane].into()) * resolution;
            axes[1][group] = Lanes::from_fn(|lane| ticks[3 * lane + 1].into()) * resolution;
            axes[2][group] = Lanes::from_fn(|lane| ticks[3 * lane + 2].into()) * resolution;
        }
        axes
    }
}

/// Where the windows that fit in `ticks` end. They keep to one grid, so that all positions of a
/// stream are analysed at the same instants.
pub(crate) fn window_ends(ticks: Range<i64>) -> impl Iterator<Item = i64> {
    // The resampler yields its first tick at 1, and the first window starts there.
    const FIRST_END: i64 = 1 + WINDOW as i64;
    let earliest = ticks.start + WINDOW as i64;
    (earliest + (FIRST_END - earliest).rem_euclid(HOP)..=ticks.end).step_by(HOP as usize)
}

/// The number of each tick in a group of lanes.
#[inline(always)]
pub(super) fn tick_numbers(group: usize) -> Lanes {
    Lanes::from_fn(|lane| lane as f32) + (group * WIDTH) as f32
}

/// A series as plain numbers, padded with zeros to `N`.
#[inline(always)]
pub(super) fn flatten<const N: usize>(series: &Series) -> [f32; N] {
    let mut flat = [0.0; N];
    for (group, lanes) in series.iter().enumerate() {
        flat[group * WIDTH..][..WIDTH].copy_from_slice(&lanes.0);
    }
    flat
}
