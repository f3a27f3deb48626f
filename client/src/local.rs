//! Where a server on default settings keeps its files, and listens.

use std::{env, path::PathBuf};

pub const URL: &str = "http://127.0.0.1:50051";

/// Holds the embedded database and `admin.token`.
pub fn data_dir() -> PathBuf {
    xdg("XDG_DATA_HOME", ".local/share")
}

/// Holds the master key.
pub fn config_dir() -> PathBuf {
    xdg("XDG_CONFIG_HOME", ".config")
}

fn xdg(variable: &str, in_home: &str) -> PathBuf {
    let given = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    given.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(in_home)).join("stridegate")
}
