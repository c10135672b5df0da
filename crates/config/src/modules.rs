//! `loadmodule`, for the one module whose commands are built in.

use crate::error::Problem;
use crate::syntax::as_path;

/// RedisBloom's arguments, and the settings that they stand for.
const BLOOM_ARGUMENTS: &[(&str, &str)] = &[
    ("ERROR_RATE", "bf-error-rate"),
    ("INITIAL_SIZE", "bf-initial-size"),
    ("bf-error-rate", "bf-error-rate"),
    ("bf-initial-size", "bf-initial-size"),
    ("bf-expansion-factor", "bf-expansion-factor"),
];

/// Whether a file is named as RedisBloom's builds are: `redisbloom.so`, `rebloom.so`,
/// `libredisbloom.so` or `redisbloom.Linux-x86_64.2.8.1.so`, for example.
pub(crate) fn is_bloom(path: &[u8]) -> bool {
    let name = as_path(path).file_name().unwrap_or_default().as_encoded_bytes();
    let name = name.to_ascii_lowercase();
    let mut parts = name.strip_prefix(b"lib").unwrap_or(&name).split(|byte| b".-_".contains(byte));
    matches!(parts.next(), Some(b"redisbloom" | b"rebloom"))
        && parts.any(|part| matches!(part, b"so" | b"dylib"))
}

/// The setting that one of RedisBloom's arguments stands for.
pub(crate) fn bloom_setting(argument: &[u8]) -> Result<&'static str, Problem> {
    let known = BLOOM_ARGUMENTS.iter().find(|it| argument.eq_ignore_ascii_case(it.0.as_bytes()));
    known.map(|(_, setting)| *setting).ok_or_else(|| match argument {
        [b'#', ..] => Problem::TrailingComment("loadmodule"),
        _ => Problem::BloomArgument(argument.escape_ascii().to_string()),
    })
}
