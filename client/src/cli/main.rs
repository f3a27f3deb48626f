//! `stridegate`, the command line.

mod access;
mod audit;
mod bench;
mod connect;
mod enroll;
mod evaluate;
mod files;
mod inspect;
mod json;
mod live;
mod output;
mod pages;
mod relay;
mod simulate;
mod stream;
mod subject;
mod timeline;
mod verify;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use crate::{connect::Connect, output::Output};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  stridegate inspect walk.csv --position pocket
  stridegate enroll alice walk.csv --position pocket
  stridegate stream alice later.csv --position pocket --device phone
  stridegate verify alice

Every command exits 2 on an error.";

/// Recognises people by how they move.
#[derive(Parser)]
#[command(name = "stridegate", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    connect: Connect,

    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Enroll(enroll::Enroll),
    /// Look after an enrollment that is open
    #[command(subcommand)]
    Enrollment(enroll::Enrollment),
    Vouch(enroll::Vouch),
    Stream(stream::Stream),
    Verify(verify::Verify),
    Watch(verify::Watch),
    /// List, explain, suspend, export and erase subjects
    #[command(subcommand)]
    Subject(subject::Subject),
    Retrain(subject::Retrain),
    /// Create, rotate and revoke tokens
    #[command(subcommand)]
    Token(access::Token),
    /// List and edit the policies that Verify judges by
    #[command(subcommand)]
    Policy(access::Policy),
    /// Publish a new key for assertions, which signs from ten minutes later
    RotateSigningKey,
    Audit(audit::Audit),
    /// Succeed if the server and its database answer; needs no token
    Health,
    Inspect(inspect::Inspect),
    Simulate(simulate::Simulate),
    Eval(evaluate::Eval),
    Population(evaluate::Fit),
    Bench(bench::Bench),
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  stridegate completions bash > ~/.local/share/bash-completion/completions/stridegate"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write man pages to a folder
    #[command(after_help = "Example:\n  stridegate man ~/.local/share/man/man1")]
    Man {
        dir: PathBuf,
    },
}

fn main() -> ExitCode {
    let Arguments { command, connect, json } = Arguments::parse();
    let out = Output { json };
    // One thread is plenty for a client, and leaves the processors to a server beside it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(command, &connect, out)));
    outcome.unwrap_or_else(|error| match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        // What a shell reports of a program whose reader has gone.
        Some(io::ErrorKind::BrokenPipe) => ExitCode::from(141),
        _ => {
            out.error(error);
            ExitCode::from(2)
        }
    })
}

async fn run(command: Command, connect: &Connect, out: Output) -> anyhow::Result<ExitCode> {
    match command {
        Command::Verify(verify) => return verify.run(&connect.client()?, out).await,
        Command::Enroll(enroll) => enroll.run(&connect.client()?, out).await,
        Command::Enrollment(enrollment) => enrollment.run(&connect.client()?, out).await,
        Command::Vouch(vouch) => vouch.run(&connect.client()?, out).await,
        Command::Stream(stream) => stream.run(&connect.client()?, out).await,
        Command::Watch(watch) => watch.run(&connect.client()?, out).await,
        Command::Subject(subject) => subject.run(&connect.client()?, out).await,
        Command::Retrain(retrain) => retrain.run(&connect.client()?, out).await,
        Command::Token(token) => token.run(&connect.client()?, out).await,
        Command::Policy(policy) => policy.run(&connect.client()?, out).await,
        Command::RotateSigningKey => access::rotate_signing_key(&connect.client()?, out).await,
        Command::Audit(audit) => audit.run(&connect.client()?, out).await,
        Command::Health => connect.check_health(out).await,
        Command::Inspect(inspect) => inspect.run(out),
        Command::Simulate(simulate) => simulate.run(out),
        Command::Eval(eval) => eval.run(out),
        Command::Population(fit) => fit.run(out),
        Command::Bench(bench) => bench.run(connect, out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "stridegate", &mut script);
            out.bytes(&script)
        }
        Command::Man { dir } => {
            std::fs::create_dir_all(&dir)?;
            clap_mangen::generate_to(Arguments::command(), &dir)?;
            out.result(
                serde_json::json!({ "dir": dir }),
                format!("Wrote the man pages to {}.", dir.display()),
            )
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
