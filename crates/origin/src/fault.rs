//! What can go wrong with an origin.

use std::fmt::{self, Display};
use std::io;

const WITH_STATE: &str = "it answered with SQLSTATE ";

pub(crate) type Result<T = (), E = Fault> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    /// For clients. It has nothing that the origin or the configuration has said, but for a code.
    pub(crate) brief: String,
    /// For the log.
    detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// There is no working connection.
    Unreachable,
    /// It is too slow, or says that it cannot cope.
    Overloaded,
    /// It is well, but has no answer to this question.
    Refused,
}

impl Fault {
    pub(crate) fn new(kind: Kind, brief: impl Display, detail: impl Display) -> Self {
        Self { kind, brief: brief.to_string(), detail: detail.to_string() }
    }

    pub(crate) fn unreachable(detail: impl Display) -> Self {
        Self::new(Kind::Unreachable, "the connection failed", detail)
    }

    pub(crate) fn timed_out() -> Self {
        Self::new(Kind::Overloaded, "no answer came in time", "")
    }

    pub(crate) fn refused(brief: impl Display) -> Self {
        Self::new(Kind::Refused, brief, "")
    }

    /// For a database that is not ready for what is asked of it.
    pub(crate) fn not_set_up(detail: impl Display) -> Self {
        Self::new(Kind::Refused, "it is not set up", detail)
    }

    /// An error from a database, whose `state` is a code of the SQL standard.
    pub(crate) fn of_sql(kind: Kind, state: &str, message: impl Display) -> Self {
        let state: String = state.chars().filter(char::is_ascii_alphanumeric).take(5).collect();
        Self::new(kind, format_args!("{WITH_STATE}{state}"), message)
    }

    pub(crate) fn several_rows() -> Self {
        Self::refused("the query gave more than one row")
    }

    pub(crate) fn several_servers() -> Self {
        Self::unreachable("its address leads to more than one server")
    }

    pub(crate) fn too_large() -> Self {
        Self::refused("the answer is larger than 64 MB")
    }

    /// Whether a database has answered with a state that begins in this way.
    pub(crate) fn has_state(&self, start: &str) -> bool {
        self.brief.strip_prefix(WITH_STATE).is_some_and(|state| state.starts_with(start))
    }

    pub(crate) fn with_hint_for(mut self, state: &str, hint: &str) -> Self {
        if self.has_state(state) {
            self.detail = format!("{}; {hint}", self.detail);
        }
        self
    }

    /// The same fault, where it has left no connection.
    pub(crate) fn while_connecting(self) -> Self {
        Self { kind: Kind::Unreachable, ..self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::unreachable(error)
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.brief)?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, ": {}", self.detail) }
    }
}
