//! What a reader makes of a file, in a form that can be compared.

use std::io::{self, Read};

use levee_aof::{BlockLine, Damage, End, Entry, Error, Reader};
use levee_rdb::{Limits, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Clean,
    Torn { sound_bytes: usize },
    Damaged { offset: usize, sound_bytes: usize, damage: Damage },
    Version(u8),
    BadSnapshot,
}

/// Gives no more than so many bytes to a read.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let len = room.len().min(self.1);
        self.0.read(&mut room[..len])
    }
}

/// A line for each key and each command, and how the file ends.
pub fn read_in_steps(file: &[u8], step_bytes: usize) -> (Vec<String>, Verdict) {
    let mut lines = Vec::new();
    let verdict = match describe(Trickle(file, step_bytes), &mut lines) {
        Ok(End::Clean) => Verdict::Clean,
        Ok(End::Torn { sound_bytes, torn_bytes }) => {
            assert_eq!(sound_bytes + torn_bytes, file.len() as u64);
            Verdict::Torn { sound_bytes: sound_bytes as usize }
        }
        Err(Error::Damaged { offset, sound_bytes, damage }) => {
            Verdict::Damaged { offset: offset as usize, sound_bytes: sound_bytes as usize, damage }
        }
        Err(Error::Version { version, .. }) => Verdict::Version(version),
        Err(Error::Snapshot(_)) => Verdict::BadSnapshot,
        Err(Error::Io(error)) => panic!("{error}"),
    };
    (lines, verdict)
}

fn describe(file: Trickle, lines: &mut Vec<String>) -> Result<End, Error> {
    let bytes = file.0;
    let mut reader = Reader::new(file, Limits::default())?;
    loop {
        match reader.next_entry()? {
            Entry::Record(Record::Key { db, key, .. }) => {
                lines.push(format!("key {db} {}", key.escape_ascii()));
            }
            Entry::Record(_) | Entry::SnapshotEnd => {}
            Entry::Command(command) => {
                assert_eq!(bytes[command.offset as usize], b'*');
                let words = command.args.iter().map(|arg| arg.escape_ascii().to_string());
                lines.push(words.collect::<Vec<_>>().join(" "));
            }
            Entry::End(end) => {
                assert!(matches!(reader.next_entry(), Ok(Entry::End(again)) if again == end));
                return Ok(end);
            }
        }
    }
}

/// Also checks that the size of reads changes nothing, and that what is called sound is so.
pub fn read(file: &[u8]) -> (Vec<String>, Verdict) {
    let (lines, verdict) = read_in_steps(file, usize::MAX);
    assert_eq!(read_in_steps(file, 3), (lines.clone(), verdict));
    if let Verdict::Torn { sound_bytes } | Verdict::Damaged { sound_bytes, .. } = verdict {
        let cut = read_in_steps(&file[..sound_bytes], usize::MAX);
        assert_eq!(cut, (lines.clone(), Verdict::Clean));
    }
    (lines, verdict)
}

pub fn block(bytes: &[u8]) -> Vec<u8> {
    [BlockLine::of([bytes]).as_bytes(), bytes].concat()
}
