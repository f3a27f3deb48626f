//! Results go to standard output, and everything else to standard error. Text from a server or a
//! file is escaped here, so that it cannot steer a terminal.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use stridegate::api::{self, Decision};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` with `--json`, and otherwise `text`.
    pub fn result(self, value: Value, text: impl Display) -> anyhow::Result<()> {
        let line = if self.json { value.to_string() } else { plain(text) };
        self.bytes(format!("{}\n", line.trim_end()).as_bytes())
    }

    /// As [`Self::result`], with the decision first, in colour on a terminal.
    pub fn decision(self, value: Value, decision: Decision, text: impl Display) -> anyhow::Result<()> {
        if !self.json {
            let word = console::style(decision.name()).bold();
            let word = match decision {
                Decision::Accept => word.green(),
                Decision::Reject => word.red(),
                _ => word.yellow(),
            };
            self.bytes(word.to_string().as_bytes())?;
        }
        self.result(value, text)
    }

    pub fn bytes(self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(bytes)?;
        Ok(stdout.flush()?)
    }

    pub fn note(self, text: impl Display) {
        drop(writeln!(io::stderr(), "{}", plain(text)));
    }

    pub fn error(self, error: anyhow::Error) {
        let call = error.downcast_ref::<tonic::Status>().cloned().map(stridegate::Error::from);
        let call = call.or_else(|| error.downcast_ref::<stridegate::Error>().cloned());
        let message = call.as_ref().map_or_else(|| format!("{error:#}"), with_advice);
        match self.json {
            true => self.note(json!({ "error": message, "reason": call.map(|call| call.reason()) })),
            false => self.note(format!("error: {message}")),
        }
    }
}

/// The server names no command, so the one that helps is added here.
fn with_advice(error: &stridegate::Error) -> String {
    let advice = match &*error.reason() {
        "BAD_TOKEN" => "an admin's own: `stridegate-server reset-admin-token`",
        "FORBIDDEN" => "see `stridegate token create --help` and `stridegate token scope --help`",
        "ALREADY_ENROLLED" => "--add or --replace",
        "ADDITION_MISMATCH" | "DOUBTFUL_ENROLLMENT" => "--override REASON",
        _ => return error.to_string(),
    };
    format!("{error} ({advice})")
}

/// Columns without rules. The first row is the header.
pub fn table<R: IntoIterator<Item: Display>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| plain(cell).replace('\n', " ")));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A table of `items` under `header`.
pub fn listing<T, const N: usize>(
    header: [&str; N],
    items: impl IntoIterator<Item = T>,
    row: impl Fn(T) -> [String; N],
) -> String {
    table([header.map(str::to_uppercase)].into_iter().chain(items.into_iter().map(row)))
}

/// In UTC, to the second.
pub fn time(time: Option<api::Timestamp>) -> String {
    let known = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    known.map_or("-".to_owned(), |time| time.to_string())
}

/// Drawn only on a terminal. With no `length` it only shows that work goes on.
pub fn progress(length: Option<usize>) -> ProgressBar {
    let template = if length.is_some() { "{prefix} {bar:30} {pos}/{len} {msg}" } else { "{spinner} {msg}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(length.unwrap_or(0) as u64)
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Reads a length of time such as `90s`, `12h` or `30d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let span: jiff::Span = text.parse().map_err(|_| "use a length such as 90s, 12h or 30d")?;
    let length = span
        .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
        .map_err(|_| "use days at most, such as 365d")?;
    length.try_into().map_err(|_| "it cannot be negative".to_owned())
}

/// Escapes control characters, and those that reorder text.
fn plain(text: impl Display) -> String {
    let steers = |letter: char| {
        (letter.is_control() && letter != '\n')
            || matches!(letter, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::new();
    for letter in text.to_string().chars() {
        if steers(letter) { shown.extend(letter.escape_unicode()) } else { shown.push(letter) }
    }
    shown
}
