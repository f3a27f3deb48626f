//! The JSON that the Sensor Logger app pushes over HTTP or MQTT.

use serde::Deserialize;
use stridegate_engine::{
    Micros, Position,
    device::Wear,
    signal::{Sample, Track},
};

use crate::{Problem, Unit, archive::with_gravity, unit::Levels};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Counts up within a recording.
    pub message_id: u64,
    /// The same throughout one recording.
    pub session_id: String,
    pub device_id: String,
    payload: Vec<Entry>,
    #[serde(default, deserialize_with = "never_null")]
    wear: Option<WearEntry>,
}

/// `"wear": null` may be meant as off, so it must not pass for saying nothing.
fn never_null<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<WearEntry>, D::Error> {
    WearEntry::deserialize(json).map(Some)
}

/// The app sends none. It is for other senders of this format. Times are nanoseconds since 1970.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WearEntry {
    time: f64,
    /// Null while the device is off the body.
    worn_since: Option<f64>,
}

#[derive(Debug, Deserialize)]
struct Entry {
    name: String,
    /// Nanoseconds since 1970.
    #[serde(default)]
    time: f64,
    /// Some versions nest the axes, and some put them beside the name.
    #[serde(default)]
    values: serde_json::Value,
    x: Option<f32>,
    y: Option<f32>,
    z: Option<f32>,
}

impl Message {
    pub fn parse(json: &[u8]) -> Result<Self, Problem> {
        Ok(serde_json::from_slice(json)?)
    }

    /// The phone's acceleration, with gravity if the message has it in any form; none if it has no
    /// acceleration, like the app's test message.
    ///
    /// `accelerometer` never includes gravity. Android sends the whole as `totalacceleration`; on
    /// iOS it is the sum with `gravity`, or `accelerometeruncalibrated`, which is in g there.
    /// `gyroscope` is in rad/s on both, and is left out if it cannot be used.
    pub fn track(&self, position: Position) -> Result<Option<Track>, Problem> {
        let [total, linear, gravity, mut raw] =
            ["totalacceleration", "accelerometer", "gravity", "accelerometeruncalibrated"]
                .map(|name| self.samples(name));
        let samples = if !total.is_empty() {
            total
        } else if !linear.is_empty() && !gravity.is_empty() {
            with_gravity(&Track::new(position, linear)?, &Track::new(position, gravity)?)
        } else if !raw.is_empty() {
            let unit = if Levels::of(&raw).mean() < 4.0 { Unit::G } else { Unit::MetresPerSecondSquared };
            raw.iter_mut().for_each(|s| s.value = s.value.map(|v| v * unit.in_metres_per_second_squared()));
            raw
        } else {
            linear
        };
        if samples.is_empty() {
            return Ok(None);
        }
        let track = Track::new(position, samples)?;
        Ok(Some(track.clone().with_gyro(self.samples("gyroscope")).unwrap_or(track)))
    }

    /// What the device says of being worn, and when it knew that.
    pub fn wear(&self) -> (Wear, Micros) {
        let micros = |nanos: f64| (nanos / 1000.0) as Micros;
        match &self.wear {
            Some(wear) => {
                (wear.worn_since.map_or(Wear::Off, |since| Wear::Since(micros(since))), micros(wear.time))
            }
            None => (Wear::Unknown, 0),
        }
    }

    fn samples(&self, name: &str) -> Vec<Sample> {
        let sample = |entry: &Entry| {
            let axis =
                |flat: Option<f32>, axis| flat.or_else(|| Some(entry.values.get(axis)?.as_f64()? as f32));
            let value = [axis(entry.x, "x")?, axis(entry.y, "y")?, axis(entry.z, "z")?];
            Some(Sample { at: (entry.time / 1000.0) as i64, value })
        };
        let named = self.payload.iter().filter(|entry| entry.name.eq_ignore_ascii_case(name));
        named.filter_map(sample).collect()
    }
}
