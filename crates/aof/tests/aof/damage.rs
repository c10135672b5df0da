//! What is damage, which stops a server, and what is a torn tail, which it cuts off.

use crc_fast::CrcAlgorithm::Crc16Xmodem;
use levee_aof::Damage;
use levee_protocol::ProtocolError;

use crate::files::saved;
use crate::model::{Verdict, block, read};
use crate::resp;

const UNITS: [&str; 4] = [
    "SET a 1",
    "MULTI, DECR a, INCR b, EXEC",
    "SET c #L1\r\n*1\r\n\0",
    "MULTI, DEL a, DEL b, EXEC",
];

/// A block's line with a sound check.
fn line(text: &str) -> Vec<u8> {
    format!("{text}{:04x}\r\n", crc_fast::checksum(Crc16Xmodem, text.as_bytes())).into_bytes()
}

#[test]
fn every_flipped_bit_is_damage_or_changes_no_command() {
    let file = UNITS.map(|unit| block(&resp(unit))).concat();
    let (commands, _) = read(&file);
    assert_eq!(commands.len(), 6);
    for bit in 0..8 * file.len() {
        let mut flipped = file.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        match read(&flipped) {
            (found, Verdict::Clean) => assert_eq!(found, commands, "bit {bit}"),
            (found, Verdict::Damaged { offset, .. }) => {
                assert!(commands.starts_with(&found) && offset <= bit / 8 + 1, "bit {bit}");
            }
            (_, other) => panic!("bit {bit} gives {other:?}"),
        }
    }
}

#[test]
fn every_truncation_leaves_whole_units() {
    for units in [UNITS.map(|unit| block(&resp(unit))), UNITS.map(resp)] {
        let file = units.concat();
        for len in 0..=file.len() {
            let mut wholes = (0..=units.len()).map(|count| units[..count].concat());
            let whole = wholes.rfind(|whole| whole.len() <= len).unwrap();
            let torn = Verdict::Torn { sound_bytes: whole.len() };
            let verdict = if whole.len() == len { Verdict::Clean } else { torn };
            assert_eq!(read(&file[..len]), (read(&whole).0, verdict), "{len} bytes");
        }
    }
}

#[test]
fn zeros_are_a_torn_tail_only_as_a_power_cut_leaves_them() {
    let last = resp(&format!("MULTI, SET a {}, EXEC", "x".repeat(600)));
    // The edge of the first sector falls on each byte of the last unit's beginning in turn.
    for (padding, last) in (380..=460).flat_map(|len| [(len, block(&last)), (len, last.clone())]) {
        let first = block(&resp(&format!("SET a {}", "x".repeat(padding))));
        let (file, sound_bytes) = ([&first[..], &last].concat(), first.len());
        assert!(sound_bytes <= 512 && file.len() > 1024);
        let verdict = |zeros: std::ops::Range<usize>, len: usize| {
            let mut file = file.clone();
            file.resize(len, 0);
            file[zeros].fill(0);
            read(&file).1
        };
        let (len, torn) = (file.len(), Verdict::Torn { sound_bytes });
        for start in [sound_bytes, 512, 1024] {
            assert_eq!(verdict(start..len, len), torn);
            assert_eq!(verdict(start..len, 4096), torn);
        }
        assert_eq!(verdict(0..0, len + 1), Verdict::Torn { sound_bytes: len });
        assert!(matches!(verdict(len - 2..len, len), Verdict::Damaged { .. }));
        assert!(matches!(verdict(sound_bytes..1024, len), Verdict::Damaged { .. }));
    }
}

#[test]
fn zeros_excuse_no_other_damage() {
    let (sound, zeros) = (block(&resp("SET a 1")), vec![0; 300_000]);
    let mut flipped = sound.clone();
    flipped[sound.len() - 3] ^= 1;
    let damaged = |damage| Verdict::Damaged { offset: 0, sound_bytes: 0, damage };
    assert_eq!(read(&[&flipped[..], &zeros].concat()).1, damaged(Damage::Checksum));
    assert_eq!(read(&[&zeros[..], &sound].concat()).1, damaged(Damage::NotACommand(0)));
    assert_eq!(read(&zeros).1, Verdict::Torn { sound_bytes: 0 });
}

#[test]
fn damage_is_named_with_its_offset() {
    let multi = resp("MULTI, DEL a");
    let after_multi = |rest: &[u8]| [&multi, rest].concat();
    let cases = [
        (b"SET a 1\r\n".to_vec(), 0, Damage::NotACommand(b'S')),
        (b"*0\r\n".to_vec(), 0, Damage::EmptyCommand),
        (b"*1\r\n$-1\r\n".to_vec(), 0, Damage::Malformed(ProtocolError::InvalidLength)),
        (b"*1\r\n$1\r\nab\r\n".to_vec(), 0, Damage::Malformed(ProtocolError::UnterminatedBulk)),
        (b"#TS:1\n".to_vec(), 0, Damage::Annotation),
        (format!("#{}\r\n", "x".repeat(1021)).into_bytes(), 0, Damage::Annotation),
        (b"#L1 0 00000000 0000\r\n".to_vec(), 0, Damage::BlockLine),
        (line("#L1 10000000000000000 00000000 "), 0, Damage::BlockLine),
        (line("#L1 0 00000001 "), 0, Damage::Checksum),
        (resp("EXEC"), 0, Damage::StrayExec),
        (after_multi(&resp("MULTI")), multi.len(), Damage::NestedMulti),
        (after_multi(&block(&resp("EXEC"))), multi.len(), Damage::MisplacedBlock),
        (block(&multi), block(&multi).len(), Damage::UnfinishedBlock),
        (block(b"*1\r\n"), block(b"").len(), Damage::UnfinishedBlock),
        (block(&block(b"")), block(&block(b"")).len() - block(b"").len(), Damage::MisplacedBlock),
    ];
    for before in [Vec::new(), saved("redis-6.2.aof")] {
        for (bytes, position, damage) in &cases {
            let (sound_bytes, offset) = (before.len(), before.len() + position);
            let verdict = Verdict::Damaged { offset, sound_bytes, damage: *damage };
            assert_eq!(read(&[&before[..], bytes].concat()), (read(&before).0, verdict));
        }
    }
}

#[test]
fn a_later_version_is_not_damage() {
    assert_eq!(read(&line("#L2 anything ")).1, Verdict::Version(2));
}

#[test]
fn a_declared_length_reserves_nothing() {
    for file in [&line("#L1 ffffffffffffffff 00000000 ")[..], b"*16000000\r\n$4000000000\r\na"] {
        assert_eq!(read(file).1, Verdict::Torn { sound_bytes: 0 });
    }
}

#[test]
fn a_snapshot_that_is_cut_short_is_never_a_torn_tail() {
    let file = saved("redis-7.4/appendonly.aof.2.base.rdb");
    for len in 1..file.len() {
        assert_eq!(read(&file[..len]).1, Verdict::BadSnapshot);
    }
}
