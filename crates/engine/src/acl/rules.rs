//! The text of rules: how words are grouped into them, and how they are refused.

use std::borrow::Cow;

use super::REDACTED;
use crate::error::CommandError;

/// One rule, or one word of a description.
pub(super) type Word = Vec<u8>;

/// Why a rule cannot be applied, in Redis's words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RuleError {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
         have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does \
         not have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
    #[error("Unmatched parenthesis in selector definition")]
    Unclosed,
    #[error("There may be no more than {0} {1}")]
    TooMany(usize, &'static str),
}

/// A rule that was refused.
pub(crate) struct BadRule {
    pub(super) error: RuleError,
    /// With no password in it.
    shown: Word,
    is_comment: bool,
}

impl BadRule {
    pub(super) fn new(rule: &[u8], error: RuleError) -> Self {
        // A missing space may have joined a password to the rule before it.
        let secret = rule.iter().position(|byte| b"><#!".contains(byte));
        let shown = secret.map_or_else(|| rule.to_vec(), |at| [&rule[..=at], REDACTED].concat());
        Self { error, shown, is_comment: rule == b"#" }
    }

    /// For a line of a file, whose reader may not know its passwords. A word that is no rule at
    /// all may be one that has lost its `>`, so only commands and categories are quoted.
    pub(super) fn in_file(&self) -> String {
        match self.error {
            RuleError::UnknownName => {
                let rule = self.shown.escape_ascii();
                format!("Error in applying operation '{rule}': {}", self.error)
            }
            RuleError::BadHash if self.is_comment => "A comment needs a line of its own".into(),
            error => error.to_string(),
        }
    }
}

impl From<BadRule> for CommandError {
    fn from(BadRule { error, shown, .. }: BadRule) -> Self {
        match error {
            RuleError::Unclosed => {
                Self::quoting("Unmatched parenthesis in acl selector starting at '", &shown, "'.")
            }
            _ => Self::quoting("Error in ACL SETUSER modifier '", &shown, &format!("': {error}")),
        }
    }
}

/// Joins the words of each selector into one rule.
pub(super) fn group<'a>(
    mut words: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<Cow<'a, [u8]>>, BadRule> {
    let mut rules = Vec::new();
    while let Some(first) = words.next() {
        let mut rule = Cow::from(first);
        while rule.starts_with(b"(") && !rule.ends_with(b")") {
            let next = words.next().ok_or_else(|| BadRule::new(first, RuleError::Unclosed))?;
            rule.to_mut().extend([b" ", next].concat());
        }
        rules.push(rule);
    }
    Ok(rules)
}

/// Whether `text` would stay in one piece on a line of a file.
pub(crate) fn is_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b'\t'..=b'\r' | b' '))
}

pub(super) fn check_room(len: usize, max: usize, what: &'static str) -> Result<(), RuleError> {
    if len < max { Ok(()) } else { Err(RuleError::TooMany(max, what)) }
}
