//! Fits a population model to folders of labelled recordings.

use std::path::PathBuf;

use stridegate_engine::population::{Example, Population};
use stridegate_recordings::{Hints, datasets};

use crate::calibration;

/// A label that names no gait marks movement that the gate must turn away. Subjects of one name are
/// taken as one person, which can only make the typical strides average more people.
pub fn fit(folders: &[PathBuf]) -> anyhow::Result<Population> {
    let mut examples = Vec::new();
    for folder in folders {
        for entry in datasets::read(folder, &Hints::default())? {
            let activity = entry.gait();
            let source = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            examples.push(Example {
                source,
                person: entry.subject,
                session: entry.session,
                activity,
                recording: entry.recording,
            });
        }
    }
    let calibration = calibration::fit(&examples)?;
    Ok(Population::fit(&examples.iter().collect::<Vec<_>>())?.calibrated(calibration)?)
}
