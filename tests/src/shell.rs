//! The command line, beside a server of its own.

use std::process::{Command, Output};

use serde_json::Value;

use crate::{Process, Site, binary};

pub struct Shell {
    server: Process,
    pub site: Site,
}

impl Shell {
    pub async fn new() -> Self {
        let site = Site::new().await;
        Self { server: Process::start(&site).await, site }
    }

    /// `line` is split at spaces, and runs in the site's folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = binary("stridegate");
        command.args(line.split(' ')).current_dir(self.site.path(""));
        command
            .env("STRIDEGATE_SERVER", self.server.url())
            .env("STRIDEGATE_DATA_DIR", self.site.path("data"));
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        let output = self.run(&format!("{line} --json"));
        assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn simulate(&self, file: &str, flags: &str) {
        self.site.write(file, self.run(&format!("simulate {flags}")).stdout);
    }
}
