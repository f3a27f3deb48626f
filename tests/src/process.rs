//! The real binaries, as processes of their own.

use std::{
    net::TcpListener,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Site, eventually};

/// A `stridegate-server serve`. Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    pub address: String,
}

/// `cargo test` builds both binaries, as their crates have tests of their own.
pub fn binary(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap().parent().unwrap().with_file_name(name));
    command.env_clear().stdin(Stdio::null());
    command
}

impl Process {
    pub async fn start(site: &Site) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        Self::start_at(site, free.to_string()).await
    }

    pub async fn start_at(site: &Site, address: String) -> Self {
        let child = binary("stridegate-server")
            .args(["serve", "--log", "error"])
            .args(site.arguments(&address))
            .spawn()
            .unwrap();
        let mut process = Self { child, address };
        eventually("the server listens", async || {
            assert_eq!(process.child.try_wait().unwrap(), None, "the server ended");
            tokio::net::TcpStream::connect(&process.address).await.is_ok()
        })
        .await;
        process
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub async fn terminate(mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        eventually("the server ends", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
