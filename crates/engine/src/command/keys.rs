//! Which of a command's arguments are keys, and what it does with them.

use levee_protocol::Args;

/// A run of arguments that are keys.
#[derive(Clone, Copy)]
pub(crate) struct KeySpec {
    pub(crate) first: usize,
    /// How many keys there are, or `None` if they go on to the last argument.
    pub(crate) count: Option<usize>,
    pub(crate) step: usize,
    pub(crate) flags: &'static [KeyFlag],
    /// Works out narrower flags from the arguments, if they depend on those.
    pub(crate) exact_flags: Option<fn(Args) -> &'static [KeyFlag]>,
}

/// The first four say how the key's value is touched, and the rest what a user must be allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyFlag {
    Reads,
    Changes,
    Overwrites,
    Removes,
    Access,
    Update,
    Insert,
    Delete,
}

impl KeyFlag {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Reads => "RO",
            Self::Changes => "RW",
            Self::Overwrites => "OW",
            Self::Removes => "RM",
            Self::Access => "access",
            Self::Update => "update",
            Self::Insert => "insert",
            Self::Delete => "delete",
        }
    }
}

impl KeySpec {
    pub(crate) const fn at(position: usize, flags: &'static [KeyFlag]) -> Self {
        Self { first: position, count: Some(1), step: 1, flags, exact_flags: None }
    }

    /// Every argument from `first` on.
    pub(crate) const fn from(first: usize, flags: &'static [KeyFlag]) -> Self {
        Self { count: None, ..Self::at(first, flags) }
    }

    pub(crate) const fn count(self, count: usize) -> Self {
        Self { count: Some(count), ..self }
    }

    pub(crate) const fn every(self, step: usize) -> Self {
        Self { step, ..self }
    }

    /// Visits the position of each key in a request that the command accepts.
    #[inline]
    pub(crate) fn for_each(&self, args: Args, mut visit: impl FnMut(usize)) {
        let end = self.count.map_or(args.len(), |count| self.first + count * self.step);
        let mut position = self.first;
        while position < end {
            visit(position);
            position += self.step;
        }
    }

    pub(crate) fn flags_for(&self, args: Args) -> &'static [KeyFlag] {
        self.exact_flags.map_or(self.flags, |exact_flags| exact_flags(args))
    }
}
