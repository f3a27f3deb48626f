//! End-to-end tests. They are one program, so that the server is linked once.

#![allow(clippy::unwrap_used, reason = "clippy knows test functions, but not their helpers")]

mod access;
mod attacks;
mod backup;
mod cli;
mod clocks;
mod days;
mod enrollment;
mod faults;
mod floods;
mod gateways;
mod gyro;
mod holds;
mod http;
mod keys;
mod learning;
mod logins;
mod namesakes;
mod offsets;
mod privacy;
mod replays;
#[cfg(feature = "postgres")]
mod replicas;
mod streams;
mod tls;
mod trust;
mod upgrades;
mod vetting;
