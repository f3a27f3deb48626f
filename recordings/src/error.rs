//! Why a file cannot be read, and what to do about it.

use std::path::{Path, PathBuf};

use stridegate_engine::signal::BadSamples;

use crate::{Unit, limits::LONGEST_LINE, limits::MOST_SAMPLES};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Csv(#[from] csv::Error),
    #[error("the zip cannot be read: {0}")]
    Zip(#[from] zip::result::ZipError),
    #[error("not a Sensor Logger message: {0}")]
    Json(#[from] serde_json::Error),
    #[error("this is not a population model of this release; fit it again")]
    NoPopulation,
    #[error("this is a binary file, not text; export it as CSV with the sensor's own software")]
    Binary,
    #[error("no rows of three or more numbers were found; export the raw samples as CSV")]
    NoSamples,
    #[error("a line is longer than {LONGEST_LINE} bytes; export one sample a line")]
    LongLine,
    #[error("there are more than {MOST_SAMPLES} samples or 8 GiB of text; split the recording")]
    TooLarge,
    #[error(
        "the zip holds no accelerometer table; unpack it and name the file, or if it is a workbook, save it as CSV"
    )]
    EmptyArchive,
    #[error(
        "by its name this is another sensor's file; give the accelerometer's, with a gyroscope's as --gyro FILE, or rename this one"
    )]
    OtherSensor,
    #[error("no x, y and z of acceleration among the columns {0}; name them with --columns X,Y,Z")]
    NoAcceleration(String),
    #[error("several sets of columns could be the acceleration ({0}); choose with --columns X,Y,Z")]
    SeveralAccelerations(String),
    #[error("--columns takes X,Y,Z or TIME,X,Y,Z, by name or number; the file has {0}")]
    UnknownColumns(String),
    #[error("--gyro-columns takes X,Y,Z, by name or number; the file has {0}")]
    UnknownGyroColumns(String),
    #[error("no x, y and z of a rate of turn among the columns {0}; name them with --gyro-columns X,Y,Z")]
    NoRotation(String),
    #[error("the recording has several positions, so it is not clear which one the gyroscope is at")]
    GyroForSeveral,
    #[error("the columns do not say where the sensor was worn; add --position, such as --position pocket")]
    NoPosition,
    #[error("{0}; rename the columns, or pick one sensor with --columns X,Y,Z and --position")]
    UnknownPosition(#[from] stridegate_engine::UnknownPosition),
    #[error("the columns name several positions, so --position cannot apply; leave it out")]
    PositionsNamed,
    #[error("there is no time column that advances, and no stated rate; add --rate HZ")]
    NoTime,
    #[error(
        "the times in {0} give no rate of 12-500 Hz; if a spreadsheet rounded them, add --rate HZ, \
         and check any --time-unit"
    )]
    NoRate(String),
    #[error("these are activity counts for each epoch, not raw samples; export the raw data instead")]
    Counts,
    #[error("line {line}: {value:?} is not {expected}; correct or delete that line")]
    BadCell { line: u64, value: String, expected: &'static str },
    #[error(
        "values such as {0:.2e} cannot be acceleration; a spreadsheet has probably taken decimal \
         points for thousands separators, so export the recording again and do not resave it"
    )]
    Ruined(f64),
    #[error("gravity measures {0:.0}, which is not g, mg or m/s²; export calibrated values, not counts")]
    UnknownScale(f32),
    #[error("the unit is not stated and there is no gravity to tell it by; add --unit g, mg or m/s2")]
    NoUnit,
    #[error("the unit is given as {stated}, but gravity measures one {measured}; add --unit {measured}")]
    WrongUnit { stated: Unit, measured: Unit },
    #[error(transparent)]
    Samples(#[from] BadSamples),
    #[error("there is no {0:?} column; the first row must name the columns")]
    MissingColumn(&'static str),
    #[error("there are no rows below the header")]
    NoRows,
    #[error("line {0} has no {1}")]
    EmptyCell(u64, &'static str),
    #[error("this is no folder with a manifest.csv, or with WISDM, MotionSense, DSADS or REALDISP files")]
    NoDataset,
}

impl Problem {
    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}
