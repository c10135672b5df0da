//! Why a request was not allowed, and how that is put to the client.

use levee_protocol::{Args, Span};

use crate::command::Target;
use crate::error::{CommandError, excerpt};
use crate::session::Context;
use crate::stats::Counter;

/// In the order of the checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Password,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Password => "auth",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
        }
    }

    pub(crate) fn counter(self) -> Counter {
        match self {
            Self::Password => Counter::FailedAuthentications,
            Self::Command => Counter::DeniedCommands,
            Self::Key => Counter::DeniedKeys,
            Self::Channel => Counter::DeniedChannels,
        }
    }
}

/// The greater of two is the one whose request got further.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Denial {
    pub(crate) reason: Reason,
    /// Which argument is at fault.
    pub(super) position: usize,
}

impl Denial {
    /// For keys that a request reaches without naming them.
    pub(crate) const OF_PREFIX: Self = Self { reason: Reason::Key, position: 0 };

    /// The command, key or channel at fault.
    pub(crate) fn object<'a>(self, target: &Target, args: Args<'a>) -> &'a [u8] {
        match self.reason {
            Reason::Key | Reason::Channel => args.get(self.position).unwrap_or_default(),
            _ => target.command.name.as_bytes(),
        }
    }

    /// The whole story, for an operator.
    pub(crate) fn explain(self, user: &[u8], object: &[u8]) -> Vec<u8> {
        let verb = if self.reason == Reason::Command { "run" } else { "access" };
        let middle = format!(" has no permissions to {verb} the '");
        let (object, kind) = (excerpt(object, usize::MAX), self.reason.name().as_bytes());
        [b"User ", user, middle.as_bytes(), object, b"' ", kind].concat()
    }

    /// What the client is told, which names no key or channel.
    pub(crate) fn error(self, context: Context, user: &[u8], object: &[u8]) -> CommandError {
        let opening = match context {
            Context::Request => "NOPERM ",
            Context::Script => "ERR ACL failure in script: ",
            Context::Transaction => {
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and \
                 the EXEC call. This command is no longer allowed for the following reason: "
            }
        };
        let reason = match (self.reason, context == Context::Transaction) {
            (Reason::Key, false) => "No permissions to access a key".into(),
            (Reason::Channel, false) => "No permissions to access a channel".into(),
            (_, false) => self.explain(user, object),
            (Reason::Key, true) => "no permission to touch the specified keys".into(),
            (Reason::Channel, true) => {
                "no permission to access one of the channels used as arguments".into()
            }
            (_, true) => "no permission to execute the command or subcommand".into(),
        };
        CommandError::Composed([opening.as_bytes(), &reason].concat().into())
    }
}

/// A copy of the request that a client is blocked on, to be checked again if its user changes.
pub(crate) struct HeldRequest {
    pub(crate) target: &'static Target,
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl HeldRequest {
    pub(crate) fn new(target: &'static Target, args: Args) -> Self {
        let mut bytes = Vec::with_capacity(args.iter().map(<[u8]>::len).sum());
        let copy = |arg: &[u8]| {
            bytes.extend_from_slice(arg);
            Span::from(bytes.len() - arg.len()..bytes.len())
        };
        let spans = args.iter().map(copy).collect();
        Self { target, bytes, spans }
    }

    pub(crate) fn args(&self) -> Args<'_> {
        Args::new(&self.bytes, &self.spans)
    }
}
