//! What `DUMP` and `FUNCTION DUMP` give: a body, the format's version, and a checksum of both.

use std::io;

use crate::checksum;
use crate::error::{Problem, Result};
use crate::format::{Version, opcode};
use crate::input::Input;
use crate::lzf::Compressor;
use crate::output::Output;

/// The payload of `FUNCTION DUMP` for libraries with these sources, each with its `#!lua` line.
pub fn dump_functions(sources: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    seal(|payload| {
        let mut compressor = Compressor::default();
        let mut output = Output { sink: payload, compressor: Some(&mut compressor) };
        for source in sources {
            output.byte(opcode::FUNCTION)?;
            output.string(source.as_ref())?;
        }
        Ok(Version::PORTABLE)
    })
}

/// The sources of the libraries in a payload from `FUNCTION DUMP`, here or on Redis or Valkey.
///
/// | Problem | What `FUNCTION RESTORE` says in Redis |
/// | --- | --- |
/// | `Version`, `Checksum` | `DUMP payload version or checksum are wrong` |
/// | `NotAFunction` | `given type is not a function` |
/// | `Unsupported` | `Pre-GA function format not supported` |
/// | Any other | `Failed loading library payload` |
pub fn restore_functions(payload: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut input, mut sources) = (Input::new(open(payload)?.0), Vec::new());
    while !input.is_at_end()? {
        match input.byte()? {
            opcode::FUNCTION => input.string(sources.push_mut(Vec::new()))?,
            opcode::PRERELEASE_FUNCTION => return Err(prerelease_function()),
            _ => return Err(Problem::NotAFunction),
        }
    }
    Ok(sources)
}

fn prerelease_function() -> Problem {
    Problem::Unsupported("a function from a release candidate of Redis 7.0".into())
}

/// A payload whose body is what `write` writes, in the version that it returns.
fn seal(write: impl FnOnce(&mut Vec<u8>) -> io::Result<Version>) -> Vec<u8> {
    let mut payload = Vec::new();
    let version = write(&mut payload).expect("writing to a vector cannot fail");
    payload.extend(version.number().to_le_bytes());
    payload.extend(checksum::of(&payload).to_le_bytes());
    payload
}

/// The body of a payload whose trailer is right.
fn open(payload: &[u8]) -> Result<(&[u8], Version)> {
    let (summed, &sum) = payload.split_last_chunk().ok_or(Problem::Checksum)?;
    let (body, &version) = summed.split_last_chunk().ok_or(Problem::Checksum)?;
    if checksum::of(summed) != u64::from_le_bytes(sum) {
        return Err(Problem::Checksum);
    }
    Ok((body, Version::new(u16::from_le_bytes(version))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_come_back_from_our_payloads_and_from_valkeys() {
        let source = b"#!lua name=a\nredis.register_function(\"f\",function() return 1 end)";
        let valkeys = [b"\xf5@A", &source[..], b"P\x007\x88d\xefF\xfdH\xc8"].concat();
        assert_eq!(restore_functions(&valkeys).unwrap(), [source]);
        assert!(matches!(restore_functions(&valkeys[1..]), Err(Problem::Checksum)));

        let sources = [source.to_vec(), source.repeat(500), b"-70000".to_vec(), Vec::new()];
        let ours = dump_functions(&sources);
        assert!(ours.len() < 1000);
        assert_eq!(restore_functions(&ours).unwrap(), sources);
    }
}
