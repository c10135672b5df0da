//! Why a file cannot be read.

use std::io;

use levee_protocol::ProtocolError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Snapshot(#[from] levee_rdb::Error),
    #[error("at offset {offset}: {damage}")]
    Damaged {
        /// Where the block, command or line at fault begins.
        offset: u64,
        /// How much of the file comes before the block or transaction that holds it.
        sound_bytes: u64,
        damage: Damage,
    },
    #[error("at offset {offset}: log format {version} is not one that this version of levee reads")]
    Version { offset: u64, version: u8 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a log holds that no server writes, and that a crash does not leave at its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("a block does not match its checksum")]
    Checksum,
    #[error("the line that opens a block is damaged")]
    BlockLine,
    #[error("a block ends within a command or a transaction")]
    UnfinishedBlock,
    #[error("a block begins within another, or within a transaction")]
    MisplacedBlock,
    #[error("an annotation is not a short line of text")]
    Annotation,
    #[error("expected a command, found '{}'", .0.escape_ascii())]
    NotACommand(u8),
    #[error("a command is malformed: {}", .0.to_string().replace(char::is_control, "?"))]
    Malformed(ProtocolError),
    #[error("a command has no name")]
    EmptyCommand,
    #[error("a command is longer than 4 GB")]
    LongCommand,
    #[error("MULTI comes within a transaction")]
    NestedMulti,
    #[error("EXEC comes without MULTI")]
    StrayExec,
}
