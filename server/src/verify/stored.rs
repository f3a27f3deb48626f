//! A subject's answer on the evidence that their devices have streamed.

use itertools::Itertools;
use stridegate_engine::{
    Micros,
    device::Status,
    trust::{Answer, Decision, Policy, Reason},
};

use crate::{
    devices,
    error::{Error, Result},
    store::{
        devices::{DeviceName, StatusRow},
        subjects::SubjectRow,
    },
    vault::SubjectKey,
};

/// An answer, and what it speaks of.
pub struct Verdict {
    pub answer: Answer,
    pub subject: String,
    pub model_version: i32,
    pub device: Option<DeviceName>,
    pub at: Micros,
}

impl Verdict {
    pub fn new(answer: Answer, subject: &SubjectRow, device: Option<DeviceName>, at: Micros) -> Self {
        Self { answer, subject: subject.name.clone(), model_version: subject.version, device, at }
    }

    /// `GATEWAY/DEVICE`, or nothing.
    pub fn device_name(&self) -> String {
        self.device.as_ref().map(DeviceName::to_string).unwrap_or_default()
    }
}

/// The answer of the device that is `asked` for. If that is empty, the one that ranks highest.
pub fn judge(
    subject: &SubjectRow,
    all: &[StatusRow],
    key: &SubjectKey,
    asked: &str,
    policy: Policy,
    now: Micros,
) -> Result<Verdict> {
    let candidates = match asked {
        "" => all.iter().filter(|device| gives_answers(device)).collect_vec(),
        _ => named(all, asked)?.into_iter().collect(),
    };
    // A watch on the owner must not cover a stolen phone.
    let policy = if asked.is_empty() { Policy { hold: 0, ..policy } } else { policy };
    let mut answers = Vec::new();
    for device in candidates {
        let situation = devices::situation(subject, devices::others_lockout(device, all), policy, now);
        answers.push((devices::open_status(device, key)?.answer(&situation), device));
    }
    // Revoking a stolen device's gateway must not answer its reject.
    let concerned =
        all.iter().filter(|row| row.rejected_at.is_some() && (asked.is_empty() || is_called(row, asked)));
    let statuses: Vec<_> = concerned.map(|row| devices::open_status(row, key)).try_collect()?;
    let last_reject = statuses
        .iter()
        .filter_map(Status::unanswered_reject)
        .max_by_key(|reject| (reject.is_takeover, reject.at));
    Ok(match answers.into_iter().max_by_key(|(answer, _)| rank(answer)) {
        Some((answer, device)) => {
            Verdict::new(Answer { last_reject, ..answer }, subject, Some(device.name.clone()), now)
        }
        None => {
            let reason = if subject.suspended { Reason::Suspended } else { Reason::NoEvidence };
            Verdict::new(Answer { last_reject, ..Answer::bare(reason) }, subject, None, now)
        }
    })
}

/// The device called `GATEWAY/DEVICE`, or by a bare name that only one gateway uses.
pub fn named<'a>(devices: &'a [StatusRow], asked: &str) -> Result<Option<&'a StatusRow>> {
    let found = devices.iter().filter(|row| gives_answers(row) && is_called(row, asked)).at_most_one();
    found.map_err(|_| {
        Error::Invalid(format!("several gateways have a device {asked:?}; name it as GATEWAY/DEVICE"))
    })
}

fn is_called(row: &StatusRow, asked: &str) -> bool {
    match asked.split_once('/') {
        Some((gateway, device)) => row.name.gateway == gateway && row.name.device == device,
        None => row.name.device == asked,
    }
}

fn gives_answers(row: &StatusRow) -> bool {
    !row.name.is_inline() && !row.orphaned
}

/// A reject wins, then an accept, and then the newest evidence.
fn rank(answer: &Answer) -> impl Ord + use<> {
    let decision = answer.decision();
    (
        decision == Decision::Reject,
        decision == Decision::Accept,
        answer.newest,
        answer.reason != Reason::NoEvidence,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(gateway: &str, name: &str, orphaned: bool) -> StatusRow {
        let name = DeviceName { gateway: gateway.into(), device: name.into() };
        StatusRow {
            name,
            revision: 1,
            scored_by: 1,
            lockout: Default::default(),
            orphaned,
            summary: None,
            presence: None,
            confirmed_at: None,
            rejected_at: None,
        }
    }

    #[test]
    fn a_bare_name_must_be_unique_among_the_devices_that_answer() {
        let all = [
            device("old", "phone", true),
            device("a", "phone", false),
            device("a", "watch", false),
            device("b", "watch", false),
        ];
        let found = |asked| named(&all, asked).map(|found| found.map(|device| device.name.to_string()));
        assert_eq!(found("phone").unwrap().as_deref(), Some("a/phone"));
        assert_eq!(found("b/watch").unwrap().as_deref(), Some("b/watch"));
        assert_eq!(found("old/phone").unwrap(), None);
        assert!(found("watch").is_err());
    }

    #[test]
    fn an_old_reject_outranks_a_new_accept() {
        let at = |reason, newest| rank(&Answer { newest: Some(newest), ..Answer::bare(reason) });
        assert!(
            at(Reason::Mismatch, 1) > at(Reason::Match, 2) && at(Reason::Match, 2) > at(Reason::TooLittle, 3)
        );
    }
}
