//! What a script or a library declares about itself, on a first line that begins with `#!`.

use levee_protocol::split_words;

use crate::error::{CommandError, Result};

const UNENDED_SHEBANG: CommandError = CommandError::Fixed("ERR Invalid script shebang");
const BAD_SHEBANG: CommandError = CommandError::Fixed("ERR Invalid engine in script shebang");
const NO_METADATA: CommandError = CommandError::Fixed("ERR Missing library metadata");
const BAD_METADATA: CommandError = CommandError::Fixed("ERR Invalid library metadata");
const NO_NAME: CommandError = CommandError::Fixed("ERR Library name was not given");
const TWO_NAMES: CommandError =
    CommandError::Fixed("ERR Invalid metadata value, name argument was given multiple times");

/// Redis says this of a function's name too.
pub(super) const BAD_NAME: &str = "ERR Library names can only contain letters, numbers, or \
                                   underscores(_) and must be at least one character long";

/// The last two matter only to a cluster.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ScriptFlag {
    NoWrites,
    AllowOom,
    AllowStale,
    NoCluster,
    AllowCrossSlotKeys,
}

const NAMES: [(ScriptFlag, &str); 5] = [
    (ScriptFlag::NoWrites, "no-writes"),
    (ScriptFlag::AllowOom, "allow-oom"),
    (ScriptFlag::AllowStale, "allow-stale"),
    (ScriptFlag::NoCluster, "no-cluster"),
    (ScriptFlag::AllowCrossSlotKeys, "allow-cross-slot-keys"),
];

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ScriptFlags(u8);

impl ScriptFlags {
    #[inline]
    pub(crate) fn has(self, flag: ScriptFlag) -> bool {
        self.0 & 1 << flag as u8 != 0
    }

    /// With one more, if there is a flag of that name.
    pub(super) fn and(self, name: &[u8]) -> Option<Self> {
        let (flag, _) = NAMES.iter().find(|(_, known)| known.as_bytes() == name)?;
        Some(Self(self.0 | 1 << *flag as u8))
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        NAMES.into_iter().filter(move |&(flag, _)| self.has(flag)).map(|(_, name)| name)
    }
}

/// A script's flags, if it has a shebang, and its code.
pub(crate) fn split_script(text: &[u8]) -> Result<(Option<ScriptFlags>, &[u8])> {
    if !text.starts_with(b"#!") {
        return Ok((None, text));
    }
    let (line, code) = split_first_line(text).ok_or(UNENDED_SHEBANG)?;
    let words = split_words(line).map_err(|_| BAD_SHEBANG)?;
    let (engine, options) = words.split_first().ok_or(BAD_SHEBANG)?;
    if engine != b"#!lua" {
        return Err(CommandError::quoting("Unexpected engine in script shebang: ", engine, ""));
    }
    let mut flags = ScriptFlags::default();
    for option in options {
        let Some(names) = option.strip_prefix(b"flags=") else {
            return Err(CommandError::quoting("Unknown lua shebang option: ", option, ""));
        };
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || CommandError::quoting("Unexpected flag in script shebang: ", name, "");
            flags = flags.and(name).ok_or_else(unknown)?;
        }
    }
    Ok((Some(flags), code))
}

/// A library's name and its code.
pub(super) fn split_library(text: &[u8]) -> Result<(String, &[u8])> {
    if !text.starts_with(b"#!") {
        return Err(NO_METADATA);
    }
    let (line, code) = split_first_line(text).ok_or(BAD_METADATA)?;
    let words = split_words(line).map_err(|_| BAD_METADATA)?;
    let (engine, options) = words.split_first().ok_or(BAD_METADATA)?;
    let mut name = None;
    for option in options {
        let parts = option.split_at_checked("name=".len());
        let Some((_, given)) = parts.filter(|(key, _)| key.eq_ignore_ascii_case(b"name=")) else {
            return Err(CommandError::quoting("Invalid metadata value given: ", option, ""));
        };
        if name.replace(given).is_some() {
            return Err(TWO_NAMES);
        }
    }
    let name = valid_name(name.ok_or(NO_NAME)?).ok_or(CommandError::Fixed(BAD_NAME))?;
    if !engine.eq_ignore_ascii_case(b"#!lua") {
        return Err(CommandError::quoting("Engine '", &engine["#!".len()..], "' not found"));
    }
    Ok((name.to_owned(), code))
}

pub(super) fn valid_name(name: &[u8]) -> Option<&str> {
    let is_allowed = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'_';
    str::from_utf8(name).ok().filter(|_| !name.is_empty() && name.iter().all(is_allowed))
}

/// The rest keeps the line break, so that its lines keep their numbers.
fn split_first_line(text: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(text.split_at(text.iter().position(|&byte| byte == b'\n')?))
}
