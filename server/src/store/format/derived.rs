//! What the engine works out, and can do without: a model, which is rebuilt from its signal, and a
//! device's unscored seconds, last walk and template for today.
//!
//! These alone are stored as the engine's own types. The engine's version comes first, and what another
//! version wrote is never decoded.

use serde::{Serialize, de::DeserializeOwned};
use stridegate_engine::VERSION;

use super::stored::{Stored, read, write};
use crate::error::{Error, Result};

/// None if another engine made it, or it does not decode.
pub struct Derived<T>(pub Option<T>);

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Serialize + DeserializeOwned> Stored for Derived<T> {
    const VERSION: u8 = 2;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&(VERSION, &self.0), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        match version {
            2 if read::<u32>(bytes)? == VERSION => {
                Ok(Self(read::<(u32, _)>(bytes).ok().and_then(|(_, value)| value)))
            }
            1 | 2 => Ok(Self(None)),
            _ => Err(Error::Unreadable),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use itertools::Itertools;
    use serde_json::Value;
    use stridegate_engine::{
        BodyPart,
        device::{Analysis, Batch, Device, Scoring, Situation},
        matching::{EnrolledStrides, Matcher, Method, Model},
        population::Population,
        signal::Signal,
        simulate::Walker,
    };

    use super::*;

    #[test]
    fn what_another_engine_wrote_is_not_decoded() {
        let other = write(&(VERSION + 1, "anything"), Vec::new()).unwrap();
        assert!(Derived::<Model>::decode(2, &other).unwrap().0.is_none());
        let own = write(&(VERSION, "anything"), Vec::new()).unwrap();
        assert!(Derived::<Model>::decode(2, &own).unwrap().0.is_none());
        assert!(Derived::<Model>::decode(1, b"anything").unwrap().0.is_none());
    }

    /// The names of the fields in their order, and the kind of each value.
    fn shape(value: &Value) -> String {
        match value {
            Value::Object(fields) => format!(
                "{{{}}}",
                fields.iter().map(|(name, value)| format!("{name}:{}", shape(value))).join(",")
            ),
            Value::Array(items) => format!("[{}]", items.iter().map(shape).sorted().dedup().join(",")),
            Value::Number(number) if number.is_f64() => "float".into(),
            Value::Number(_) => "integer".into(),
            _ => "other".into(),
        }
    }

    #[test]
    fn a_change_to_a_derived_type_comes_with_a_new_engine_version() {
        let (walker, population) =
            (Walker::new(1, [BodyPart::Pocket, BodyPart::Wrist]).with_gyro(), Population::shipped());
        let enrollment = EnrolledStrides::new(&Signal::from_iter([&walker.walk(0.0..20.0)]), &population);
        let model = Arc::new(Model::train(&enrollment, Method::Stride, &[], &population).unwrap());
        let matcher = Matcher::new(0, model.clone(), Arc::default(), population.clone()).unwrap();
        let batch = Batch {
            samples: Walker::new(2, [BodyPart::Pocket]).with_gyro().walk(30.0..50.0),
            ..Batch::default()
        };
        let mut device = Device::default();
        device.receive(&batch, &Analysis::Score(Scoring::alone(&matcher)), &Situation::default()).unwrap();

        device.sign_in("", &Situation::default());
        let batch = Batch { sequence: 1, samples: walker.walk(50.0..60.0), ..batch };
        device.receive(&batch, &Analysis::Score(Scoring::alone(&matcher)), &Situation::default()).unwrap();
        assert!(device.today.is_some());

        let train = |method| Model::train(&enrollment, method, &[&enrollment; 2], &population).unwrap();
        let (arm_swing, trees) = (train(Method::ArmSwing { features: 6 }), train(Method::BoostedTrees));
        let shape = shape(&serde_json::json!([
            model,
            arm_swing,
            trees,
            device.streams,
            device.last_walk,
            device.today
        ]));
        let digest = hex::encode(
            &aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, shape.as_bytes()).as_ref()[..4],
        );
        assert_eq!(
            (VERSION, &*digest),
            (2, "635f075f"),
            "raise the engine's VERSION, and note the new digest here"
        );
    }
}
