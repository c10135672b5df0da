//! Whole files. Those in `tests/files` were saved after `redis-cli < commands.txt`, by the servers
//! that they are named for, and levee's hold the same data and a Bloom filter.

use std::io::{self, BufReader, Read, Write};
use std::thread;

use fastrand::Rng;
use levee_rdb::{Encoder, Limits, Metadata, Reader, Record, Sizes, Version, Writer};
use levee_store::Body;
use levee_store::types::list::{End, List};

use crate::model::{describe, describe_file, view};
use crate::samples::Samples;

macro_rules! saved {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!("../files/", $name, ".rdb")))),*]
    };
}

pub const SAVED: [(&str, &[u8]); 9] = saved!(
    "redis-6.2",
    "redis-7.0",
    "redis-7.4",
    "redis-8.6",
    "redis-8.8",
    "valkey-9.1",
    "levee-11",
    "levee-12",
    "levee-80"
);

#[test]
fn every_version_is_read_through_a_buffer_of_any_size() {
    for (name, file) in SAVED {
        let has_expiries = !["redis-6.2", "redis-7.0", "levee-11"].contains(&name);
        let expiry = if has_expiries { "@4000000000000" } else { "" };
        let mut expected = vec![
            r"#!lua name=a\nredis.register_function(\'f\', function() return 1 end)".to_owned(),
            "0 hash hash 2=b a=1".into(),
            "0 integers set -2 3 70000".into(),
            "0 list list a 0 12 -100 5000 -70000 9000000 -5000000000 007".into(),
            "0 number@4000000000000 string -70000".into(),
            "0 ranks zset b=-inf a=1.5 8=7.0 c=1e100".into(),
            "0 set set 1 a b".into(),
            "0 stream stream 1-1 a=1 b=x 2-0 a=2 b=y 3-5 c=3 last=3-5 deleted=0-0 added=3 \
             group:0-0 lag=Some(3) alice 2-0@1000x3"
                .into(),
            "0 text string hello".into(),
            format!("0 zeros string {}z", r"\x00".repeat(199)),
            "3 hash hash 2=b a=1".into(),
            "3 ranks zset b=-inf a=1.5 8=7.0 c=1e100".into(),
            "3 set set 1 a b".into(),
            format!("5 large-expiring hash 2=b{expiry} a=1"),
            format!("5 small-expiring hash 2=b{expiry} a=1"),
        ];
        expected.retain(|line| name != "redis-6.2" || !line.starts_with("#!lua"));
        for capacity in [1, 7, 4096] {
            let followed = [file, b"*1\r\n"].concat();
            let mut source = BufReader::with_capacity(capacity, &followed[..]);
            let mut lines = describe_file(&mut source).unwrap();
            if name.starts_with("levee") {
                let filter = lines.pop().unwrap();
                assert!(filter.starts_with("9 filter MBbloom-- ") && filter.ends_with(" abc"));
            }
            assert_eq!(lines, expected, "{name}");
            assert_eq!(io::read_to_string(source).unwrap(), "*1\r\n");
        }
    }
}

#[test]
fn runs_from_several_threads_join_in_any_order() {
    let encode = |db: u64, seed: u64, version| {
        let (mut samples, mut run) = (Samples { rng: Rng::with_seed(seed), scale: 200 }, vec![]);
        let (mut encoder, mut lines) = (Encoder::new(version, seed < 2), Vec::new());
        for number in 0..20 {
            let (key, mut buffer) = (format!("{seed}{number}"), Vec::new());
            let value = samples.value(&mut buffer);
            let metadata = Metadata { expiry_ms: Some(number), ..Metadata::default() };
            encoder.key(&mut run, key.as_bytes(), view(&value), metadata).unwrap();
            lines.push(format!("{db} {key}@{number} {}", describe(view(&value))));
        }
        (db, run, lines)
    };
    for version in [Version::REDIS_7_4, Version::VALKEY_9] {
        let threads = [(7, 0), (0, 1), (7, 2), (7, 3)]
            .map(|(db, seed)| thread::spawn(move || encode(db, seed, version)));
        let (mut writer, mut expected) = (Writer::new(Vec::new(), version).unwrap(), Vec::new());
        for (db, run, lines) in threads.map(|thread| thread.join().unwrap()) {
            writer.database(db).unwrap().write_all(&run).unwrap();
            expected.extend(lines);
        }
        expected.sort();
        assert!(describe_file(&writer.finish().unwrap()[..]).unwrap() == expected);
    }
}

#[test]
fn what_surrounds_the_keys_comes_back() {
    let mut writer = Writer::new(Vec::new(), Version::PORTABLE).unwrap();
    writer.auxiliary("name", b"64").unwrap();
    writer.expect(2, Sizes { keys: 70_000, expiring_keys: 1 });
    let metadata = Metadata { expiry_ms: Some(5), idle_s: Some(1 << 40), frequency: Some(200) };
    let mut sink = writer.database(2).unwrap();
    let value = levee_store::NewValue::string(b"v");
    Encoder::new(Version::PORTABLE, true).key(&mut sink, b"k", view(&value), metadata).unwrap();
    // The sizes of a slot, a module's data, an expiry in seconds, and an empty set.
    sink.write_all(b"\xf4\x01\x02\x03\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x02\x05\x01x\0")
        .unwrap();
    sink.write_all(b"\xfd\x02\0\0\0\0\x01s\0\x02\x01e\0").unwrap();
    let file = writer.finish().unwrap();

    // A source that fails if it is read past the end, as a connection would wait.
    let source = BufReader::new(file.chain(std::fs::File::open("/").unwrap()));
    let mut reader = Reader::new(source, Limits::default()).unwrap();
    macro_rules! next_is {
        ($record:pat $(if $guard:expr)?) => {
            assert!(matches!(reader.next_record().unwrap(), $record $(if $guard)?))
        };
    }
    next_is!(Some(Record::Auxiliary { db: 0, name: b"name", value: b"64" }));
    next_is!(Some(Record::Sizes { db: 2, sizes: Sizes { keys: 70_000, expiring_keys: 1 } }));
    next_is!(Some(Record::Key { db: 2, key: b"k", metadata: read, .. }) if read == metadata);
    next_is!(Some(Record::ModuleData(name)) if name == "ReJSON-RL");
    next_is!(Some(Record::Key { metadata: Metadata { expiry_ms: Some(2000), .. }, .. }));
    next_is!(Some(Record::EmptyKey { db: 2, key: b"e" }));
    assert!(reader.next_record().unwrap().is_none() && reader.next_record().unwrap().is_none());
    assert_eq!(reader.offset(), file.len() as u64);
}

#[test]
fn errors_say_where_and_in_which_key() {
    let rows: [(&[u8], &str); 6] = [
        (b"*2\r\n$6\r\nSELECT", "at offset 0: it does not begin as a snapshot does"),
        (b"REDIS0080\xff", "at offset 0: it does not begin as a snapshot does"),
        (b"REDIS0015\xff", "at offset 0: format 15 is not one that this version of levee reads"),
        (b"REDIS0011\xff12345678", "at offset 18: the checksum does not match"),
        (b"REDIS0011\0\x02k\n\x05v", r#"at offset 15, in key "k\n": it ends too early"#),
        (
            b"REDIS0014\x1c\x01k",
            r#"at offset 12, in key "k": it holds an array, which levee does not support"#,
        ),
    ];
    for (file, expected) in rows {
        assert_eq!(describe_file(file).unwrap_err().to_string(), expected);
    }
    for unsummed in [&b"REDIS0011\xff\0\0\0\0\0\0\0\0"[..], b"REDIS0004\xff"] {
        assert!(describe_file(unsummed).unwrap().is_empty());
    }
}

#[test]
fn a_large_value_is_written_in_small_pieces() {
    struct Pieces(Vec<usize>);
    impl Write for Pieces {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(*self.0.push_mut(bytes.len()))
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (mut list, mut buffer) = (Body::<List>::default(), Vec::new());
    (0..20_000).for_each(|_| list.push(End::Back, &[b'x'; 50][..]));
    let (value, mut pieces) = (list.into_value(&mut buffer).unwrap(), Pieces(Vec::new()));
    let mut encoder = Encoder::new(Version::PORTABLE, false);
    encoder.key(&mut pieces, b"k", view(&value), Metadata::default()).unwrap();
    assert!(pieces.0.iter().sum::<usize>() > 1_000_000);
    assert!(pieces.0.iter().all(|&bytes| bytes <= 8192));
}
