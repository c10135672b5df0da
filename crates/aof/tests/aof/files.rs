//! Sound files. Those in `tests/files` were written by the servers that they are named for, given
//! `before.txt`, `BGREWRITEAOF` and `after.txt`. `levee-1.aof` holds only the last.

use std::fs;
use std::path::Path;

use levee_aof::{BlockLine, Counts, Entry, Manifest, Reader};
use levee_rdb::Limits;

use crate::model::{Verdict, block, read, read_in_steps};
use crate::resp;

const BEFORE: [&str; 2] = ["key 0 user:1", "key 2 queue:mail"];
const AFTER: [&str; 6] = [
    "SELECT 0",
    r"SET user:2 line\r\n#\x00",
    "INCR visits",
    "SADD seen user:2",
    "SELECT 2",
    "LPOP queue:mail",
];

pub fn saved(name: impl AsRef<Path>) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)).unwrap()
}

fn sound(file: &[u8]) -> Vec<String> {
    let (lines, verdict) = read(file);
    assert_eq!(verdict, Verdict::Clean);
    lines
}

#[test]
fn every_version_is_read() {
    let all = [&BEFORE[..], &AFTER].concat();
    assert_eq!(sound(&saved("levee-1.aof")), AFTER);
    assert_eq!(sound(&saved("redis-6.2.aof")), all);
    for folder in ["redis-7.4", "redis-8.8", "valkey-9.1"].map(Path::new) {
        let manifest = Manifest::parse(&saved(folder.join(Manifest::file_name("appendonly.aof"))));
        let manifest = manifest.unwrap();
        let lines = manifest.parts().flat_map(|part| sound(&saved(folder.join(&part.name))));
        assert_eq!(lines.collect::<Vec<_>>(), all, "{folder:?}");
    }
}

#[test]
fn a_line_is_the_same_however_its_block_is_divided() {
    let (file, bytes) = (saved("levee-1.aof"), resp("LPOP queue:mail"));
    for size in 1..=bytes.len() {
        assert!(file.ends_with(&[BlockLine::of(bytes.chunks(size)).as_bytes(), &bytes].concat()));
    }
}

#[test]
fn blocks_and_plain_commands_may_alternate() {
    let longest_annotation = format!("#{}\r\n", "x".repeat(1020));
    let file = [
        &block(&resp("DEL a, multi, DEL b, exec"))[..],
        &block(b""),
        longest_annotation.as_bytes(),
        &resp("DEL c, MULTI"),
        b"#TS:1\r\n",
        &resp("DEL d, EXEC, MULTI, EXEC"),
        &block(&resp("DEL e")),
        b"#Last\r\n",
    ]
    .concat();
    assert_eq!(sound(&file), ["DEL a", "DEL b", "DEL c", "DEL d", "DEL e"]);

    let mut reader = Reader::new(&file[..], Limits::default()).unwrap();
    while !matches!(reader.next_entry().unwrap(), Entry::End(_)) {}
    assert_eq!(reader.counts(), Counts { blocks: 3, transactions: 3, plain_commands: 2 });
    assert_eq!(reader.offset(), file.len() as u64);
    assert!(sound(b"").is_empty());
}

/// Were a unit verified from its start after each read, this would take hours.
#[test]
fn long_units_take_time_in_proportion() {
    let many = resp("DEL a").repeat(20_000);
    let wide = format!("DEL{}", " a".repeat(50_000));
    let long = format!("SET a {}", "x".repeat(400_000));
    let transaction = [resp("MULTI"), many, resp(&wide), resp(&long), resp("EXEC")].concat();
    let file = [resp("DEL first"), block(&transaction), transaction].concat();
    for step_bytes in [16, usize::MAX] {
        let (lines, verdict) = read_in_steps(&file, step_bytes);
        assert_eq!((lines.len(), verdict), (1 + 2 * 20_002, Verdict::Clean));
        assert!(lines[20_001..20_003] == [&*wide, &long] && lines[1..20_003] == lines[20_003..]);
    }
}
