//! The flags of `bench`.

use clap::Args;
use stridegate_engine::matching::Method;

use crate::files;

/// Put load on a running server; needs an admin's token
///
/// It enrolls simulated subjects, streams for them and verifies them on a fixed schedule, so that
/// queueing shows in the percentiles, and then erases them. Use a server that is not in service.
#[derive(Args)]
#[command(after_help = "\
Examples:
  stridegate bench
  stridegate bench --streams 5000 --seconds 60 --verify-rate 0 --cpu-of $(pidof stridegate-server) --json")]
pub struct Bench {
    /// Subjects, each with one open stream
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) streams: u32,
    /// Further subjects who are only enrolled
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) idle_subjects: u32,
    /// How long the load lasts
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) seconds: u32,
    /// How many times faster than life the streams run; 0 for no ingest
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) speed: u32,
    /// Verify calls a second
    #[arg(long, value_name = "N", default_value_t = 200)]
    pub(super) verify_rate: u32,
    /// Afterwards, call Verify as fast as this many callers can, for as long again
    #[arg(long, value_name = "N")]
    pub(super) verify_callers: Option<usize>,
    /// The length of a batch
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=60))]
    pub(super) batch_seconds: u32,
    /// Sensors on each subject
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=9))]
    pub(super) positions: u8,
    /// Their rate
    #[arg(long, value_name = "HZ", default_value = "50", value_parser = files::rate)]
    pub(super) hz: f64,
    /// Each sensor has a gyroscope too
    #[arg(long)]
    pub(super) gyro: bool,
    /// The subjects sit still
    #[arg(long)]
    pub(super) still: bool,
    /// The subjects' method
    #[arg(long, default_value = "stride")]
    pub(super) method: Method,
    /// Also measure the CPU time of these processes and their children, on this machine (Linux)
    #[arg(long, value_name = "PID", num_args = 1..)]
    pub(super) cpu_of: Vec<u32>,
    /// Leave the subjects on the server
    #[arg(long)]
    pub(super) keep: bool,
}
