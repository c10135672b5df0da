//! The keys, or the channels, that a selector allows.

use indexmap::IndexMap;

use super::rules::{RuleError, check_room, is_word};
use crate::command::KeyFlag;
use crate::glob;

const MAX_PATTERNS: usize = 100_000;

/// What may be done with a key, or what a command needs to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Rights(u8);

impl Rights {
    pub(super) const NONE: Self = Self(0);
    pub(crate) const READ: Self = Self(1);
    pub(crate) const WRITE: Self = Self(2);
    pub(super) const ALL: Self = Self(3);

    /// A command that needs neither, such as `EXISTS`, may be run with either.
    #[inline]
    pub(super) fn needed_for(flags: &[KeyFlag]) -> Self {
        let rights = flags.iter().map(|flag| match flag {
            KeyFlag::Access => Self::READ,
            KeyFlag::Insert | KeyFlag::Update | KeyFlag::Delete => Self::WRITE,
            _ => Self::NONE,
        });
        rights.fold(Self::NONE, Self::and)
    }

    /// Reads the letters between `%` and `~`.
    pub(super) fn parse(letters: &[u8]) -> Result<Self, RuleError> {
        match &*letters.to_ascii_uppercase() {
            b"R" => Ok(Self::READ),
            b"W" => Ok(Self::WRITE),
            b"RW" | b"WR" => Ok(Self::ALL),
            _ => Err(RuleError::Syntax),
        }
    }

    fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    fn cover(self, needed: Self) -> bool {
        self.0 & needed.0 == needed.0
    }
}

/// Nearly every pattern is a prefix or a name, which need no glob matcher.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Name,
    Prefix,
    Glob,
}

impl Shape {
    fn of(pattern: &[u8]) -> Self {
        match pattern.iter().position(|byte| b"*?[\\".contains(byte)) {
            None => Self::Name,
            Some(at) if &pattern[at..] == b"*" => Self::Prefix,
            Some(_) => Self::Glob,
        }
    }

    #[inline]
    fn matches(self, pattern: &[u8], name: &[u8]) -> bool {
        match self {
            Self::Name => name == pattern,
            Self::Prefix => name.starts_with(&pattern[..pattern.len() - 1]),
            Self::Glob => glob::matches(pattern, name),
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Patterns {
    All,
    /// In the order that they were first given.
    Only(IndexMap<Box<[u8]>, (Shape, Rights)>),
}

impl Default for Patterns {
    fn default() -> Self {
        Self::Only(IndexMap::new())
    }
}

impl Patterns {
    #[inline]
    pub(super) fn are_all(&self) -> bool {
        matches!(self, Self::All)
    }

    pub(super) fn add(&mut self, pattern: &[u8], rights: Rights) -> Result<(), RuleError> {
        let Self::Only(patterns) = self else { return Ok(()) };
        if !is_word(pattern) {
            return Err(RuleError::Syntax);
        }
        check_room(patterns.len(), MAX_PATTERNS, "patterns")?;
        let (_, held) = patterns.entry(pattern.into()).or_insert((Shape::of(pattern), rights));
        *held = held.and(rights);
        Ok(())
    }

    /// Whether any one pattern matches `name` and gives all that is `needed`.
    #[inline]
    pub(super) fn allow(&self, name: &[u8], needed: Rights) -> bool {
        let Self::Only(patterns) = self else { return true };
        let mut patterns = patterns.iter();
        patterns.any(|(pattern, (shape, held))| held.cover(needed) && shape.matches(pattern, name))
    }

    /// Whether one pattern plainly gives all that is `needed` to every name with this prefix.
    pub(super) fn allow_under(&self, prefix: &[u8], needed: Rights) -> bool {
        let Self::Only(patterns) = self else { return true };
        patterns.iter().any(|(pattern, (shape, held))| {
            held.cover(needed) && *shape == Shape::Prefix && shape.matches(pattern, prefix)
        })
    }

    /// Whether this very pattern is held, with all that is `needed`.
    pub(super) fn include(&self, pattern: &[u8], needed: Rights) -> bool {
        let Self::Only(patterns) = self else { return true };
        patterns.get(pattern).is_some_and(|(_, held)| held.cover(needed))
    }

    pub(super) fn listed(&self) -> Vec<(&[u8], Rights)> {
        match self {
            Self::All => vec![(b"*", Rights::ALL)],
            Self::Only(patterns) => patterns.iter().map(|(it, (_, held))| (&**it, *held)).collect(),
        }
    }
}
