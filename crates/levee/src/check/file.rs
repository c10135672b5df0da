//! Reading one file to its end, or to its first fault.

use std::io::ErrorKind;
use std::path::Path;

use levee_aof::{End, Entry, Error, Reader};
use levee_rdb::{Limits, Problem};

use super::summary::Summary;
use super::target::{has_extension, open_regular};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is missing")]
    Missing,
    #[error("at offset {sound_bytes}: it ends in an unfinished write, as a crash can leave")]
    Torn { sound_bytes: u64 },
    #[error(transparent)]
    Unreadable(#[from] Error),
}

/// The summary is of what comes before the fault.
pub fn check(path: &Path) -> (Summary, Option<Fault>) {
    let mut summary = Summary::default();
    let fault = match read(path, &mut summary) {
        Ok(End::Clean) => None,
        Ok(End::Torn { sound_bytes, .. }) => Some(Fault::Torn { sound_bytes }),
        Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => Some(Fault::Missing),
        Err(error) => Some(error.into()),
    };
    summary.is_partial = fault.is_some();
    (summary, fault)
}

fn read(path: &Path, summary: &mut Summary) -> Result<End, Error> {
    let file = open_regular(path)?;
    summary.file = Some(file.metadata()?);
    let mut reader = Reader::new(file, Limits::default())?;
    summary.snapshot_version = reader.snapshot_version();
    // Emptied or zeroed, it would otherwise pass for a log with nothing in it.
    if has_extension(path, "rdb") && summary.snapshot_version.is_none() {
        let problem = Problem::NotASnapshot;
        return Err(levee_rdb::Error { offset: 0, key: None, problem }.into());
    }
    let end = loop {
        let start = reader.offset();
        match reader.next_entry() {
            Ok(Entry::Record(record)) => {
                if let Some(key) = summary.add_record(&record) {
                    summary.add_key(key, reader.offset() - start);
                }
            }
            Ok(Entry::SnapshotEnd) => summary.lacks_checksum = reader.snapshot_lacked_checksum(),
            Ok(Entry::Command(command)) => summary.add_command(command.args),
            Ok(Entry::End(end)) => break Ok(end),
            Err(error) => break Err(error),
        }
    };
    summary.log = reader.counts();
    end
}
