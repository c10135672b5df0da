//! The command line: `[FILE] [--setting value...]...`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use levee_protocol::split_words;

use crate::error::Problem;

pub(crate) struct CommandLine<'a> {
    pub file: Option<&'a OsStr>,
    /// Each flag, as the words of the line that would say the same in a file.
    pub flags: Vec<Vec<Vec<u8>>>,
}

impl<'a> CommandLine<'a> {
    pub(crate) fn parse(args: &'a [OsString]) -> Result<Self, Problem> {
        let is_value = |arg: &&[u8]| !arg.starts_with(b"--");
        let mut args = args.iter().map(|arg| arg.as_bytes()).peekable();
        let file = args.next_if(is_value).map(OsStr::from_bytes);

        let mut flags = Vec::new();
        while let Some(arg) = args.next() {
            let mut words = flag_words(arg.strip_prefix(b"--").ok_or(Problem::StrayArgument)?)?;
            match words.as_slice() {
                [] => return Err(Problem::NoName),
                // Redis reads a bare `--save` as `--save ""`, and scripts have come to rely on it.
                [name] if name.eq_ignore_ascii_case(b"save") => {
                    words.push(args.next_if(is_value).unwrap_or_default().to_vec());
                }
                // The first value may look like a flag, as a password can.
                [_] => words.extend(args.next().map(<[u8]>::to_vec)),
                _ => {}
            }
            while let Some(value) = args.next_if(is_value) {
                words.push(value.to_vec());
            }
            flags.push(words);
        }
        Ok(Self { file, flags })
    }
}

/// Splits one argument, which may carry its value as `name=value` or `name value`.
fn flag_words(flag: &[u8]) -> Result<Vec<Vec<u8>>, Problem> {
    match flag.iter().position(|&byte| byte == b'=' || byte == b' ') {
        Some(at) if flag[at] == b'=' => Ok(vec![flag[..at].to_vec(), flag[at + 1..].to_vec()]),
        _ => split_words(flag).map_err(|_| Problem::UnbalancedQuotes),
    }
}
