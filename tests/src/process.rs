//! The real binaries, as processes of their own.

use std::{
    fs,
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
        Self::start_at(site, free_address()).await
    }

    /// It may never come to listen.
    pub fn launch(site: &Site) -> Self {
        let (mut command, address) = (binary("stridegate-server"), free_address());
        command.args(["serve", "--log", "error"]).args(site.arguments(&address));
        Self { child: command.spawn().unwrap(), address }
    }

    pub async fn start_at(site: &Site, address: String) -> Self {
        let mut command = binary("stridegate-server");
        command.args(["serve", "--log", "error"]).args(site.arguments(&address));
        Self::spawn(command, address).await
    }

    /// It logs as by default, to the site's file `log`, and may have only so many files open.
    pub async fn start_logging(site: &Site, open_files: u32) -> Self {
        let (mut command, address) = (Command::new("sh"), free_address());
        command
            .args(["-c", &format!("ulimit -n {open_files} && exec \"$@\""), "sh"])
            .arg(binary("stridegate-server").get_program())
            .arg("serve")
            .args(site.arguments(&address))
            .stderr(fs::File::create(site.path("log")).unwrap());
        Self::spawn(command, address).await
    }

    pub fn resident_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    }

    async fn spawn(mut command: Command, address: String) -> Self {
        let child = command.spawn().unwrap();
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

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
