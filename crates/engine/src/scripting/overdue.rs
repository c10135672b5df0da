//! What other clients can learn of, and do to, a script that has run for too long.
//!
//! Invariant: a script is never both killed and let write, since one lock decides each.

use parking_lot::Mutex;

use super::Kind;
use crate::error::{CommandError, Result};

const NOT_BUSY: CommandError = CommandError::Fixed("NOTBUSY No scripts in execution right now.");
const UNKILLABLE: CommandError = CommandError::Fixed(
    "UNKILLABLE Sorry the script already executed write commands against the dataset. You can \
     either wait the script termination or kill the server in a hard way using the SHUTDOWN \
     NOSAVE command.",
);

/// The script that is past `busy-reply-threshold`, if there is one. No client sees one sooner.
#[derive(Default)]
pub(crate) struct Overdue(Mutex<Option<Report>>);

pub(crate) struct Report {
    pub(super) kind: Kind,
    pub(crate) name: Vec<u8>,
    pub(crate) command: Vec<Vec<u8>>,
    pub(crate) started_ms: i64,
    pub(super) fate: Fate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Open,
    HasWritten,
    Killed,
}

impl Overdue {
    pub(super) fn set(&self, report: Option<Report>) {
        *self.0.lock() = report;
    }

    pub(super) fn is_killed(&self) -> bool {
        self.0.lock().as_ref().is_some_and(|report| report.fate == Fate::Killed)
    }

    /// Puts the script beyond killing, and says whether that was in time.
    pub(super) fn begin_writing(&self) -> bool {
        self.0.lock().as_mut().is_none_or(|report| {
            if report.fate == Fate::Open {
                report.fate = Fate::HasWritten;
            }
            report.fate == Fate::HasWritten
        })
    }

    /// Has the script stop, if it is of this kind.
    pub(crate) fn kill(&self, kind: Kind) -> Result {
        match &mut *self.0.lock() {
            None => Err(NOT_BUSY),
            Some(Report { fate: Fate::HasWritten, .. }) => Err(UNKILLABLE),
            Some(report) if report.kind != kind => Err(report.kind.error()),
            Some(report) => {
                report.fate = Fate::Killed;
                Ok(())
            }
        }
    }

    /// Has the script stop, whatever its kind, unless it has written.
    pub(crate) fn kill_any(&self) {
        for kind in [Kind::Script, Kind::Function] {
            _ = self.kill(kind);
        }
    }

    /// Looks at the function that is running. It fails if that is a script instead.
    pub(crate) fn inspect_function(&self, look: impl FnOnce(Option<&Report>)) -> Result {
        match &*self.0.lock() {
            Some(Report { kind: Kind::Script, .. }) => return Err(Kind::Script.error()),
            report => look(report.as_ref()),
        }
        Ok(())
    }
}
