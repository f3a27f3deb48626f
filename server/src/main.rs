//! `stridegate-server`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use stridegate_server::{
    Clock, Server, demo, offline,
    settings::{Settings, Storage},
};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Recognises people by how they move.
#[derive(Parser)]
#[command(name = "stridegate-server", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// What to log, such as `debug`, which logs every call
    #[arg(long, global = true, env = "STRIDEGATE_LOG", value_name = "LEVEL", default_value = "info")]
    log: String,

    /// Log as JSON
    #[arg(long, global = true, env = "STRIDEGATE_LOG_JSON")]
    log_json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Serve; the first start writes admin.token to the data folder, and the master key
    Serve(Settings),
    /// Show the whole story on a throw-away server, with simulated walkers
    Demo,
    /// Write all data to a file
    Backup {
        file: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Fill a new data folder or an empty database from a backup
    Restore {
        file: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Replace a lost admin token; needs the master key
    ResetAdminToken(Storage),
    /// Put all data under a new master key
    RotateMasterKey {
        /// Made if it does not exist
        new_key_file: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Make a master key, a database password and a self-signed TLS certificate, unless they exist
    Secrets {
        dir: PathBuf,
        /// Names and addresses by which clients reach the server
        #[arg(
            long = "host",
            env = "STRIDEGATE_HOSTS",
            value_delimiter = ',',
            default_value = "localhost,127.0.0.1"
        )]
        hosts: Vec<String>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            drop(writeln!(io::stderr(), "error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

async fn run(Arguments { command, log, log_json }: Arguments) -> anyhow::Result<()> {
    let level = if matches!(command, Command::Serve(_)) { &log } else { "warn" };
    let logger = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(format!(
            "warn,sqlx=error,rustls=off,h2=off,stridegate_server={level}"
        ))?)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    if log_json {
        logger.json().init()
    } else {
        logger.with_ansi(io::stderr().is_terminal()).init()
    }

    let done = match command {
        Command::Serve(settings) => return serve(settings).await,
        Command::Demo => return demo::run(&mut io::stdout()).await,
        Command::Backup { file, storage } => offline::backup(&storage, &file).await?,
        Command::Restore { file, storage } => offline::restore(&storage, &file).await?,
        Command::ResetAdminToken(storage) => offline::reset_admin_token(&storage).await?,
        Command::RotateMasterKey { new_key_file, storage } => {
            offline::rotate_master_key(&storage, &new_key_file).await?
        }
        Command::Secrets { dir, hosts } => offline::secrets(&dir, hosts)?,
    };
    Ok(writeln!(io::stdout(), "{done}")?)
}

async fn serve(settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let server = Server::start(settings, Clock::default()).await?;
    tracing::info!(grpc = server.url(), http = server.http_url(), "serving");
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    server.stop().await
}
