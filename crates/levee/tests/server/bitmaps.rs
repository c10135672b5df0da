//! Bitmaps and HyperLogLogs, where the comparison with Redis cannot reach.

use crate::harness::Server;

const BAD_OFFSET: &str = "-ERR bit offset is not an integer or out of range\r\n";

#[test]
fn the_last_bit_allowed_can_be_set_and_found() {
    Server::with("--proto-max-bulk-len 1mb").connect().check(&[
        ("SETBIT b 8388608 1", BAD_OFFSET),
        ("SETBIT b 8388607 1", ":0\r\n"),
        ("BITPOS b 1", ":8388607\r\n"),
        ("BITOP NOT inverse b", ":1048576\r\n"),
        ("BITPOS inverse 0", ":8388607\r\n"),
        ("BITCOUNT inverse", ":8388607\r\n"),
        ("BITFIELD b INCRBY u16 8388607 1", "*1\r\n:32769\r\n"),
        ("STRLEN b", ":1048578\r\n"),
    ]);
}

#[test]
fn a_change_in_place_reaches_no_copy_and_no_earlier_reply() {
    let server = Server::start();
    let mut client = server.connect();
    client.check(&[("SETBIT b 799999 0", ":0\r\n"), ("COPY b copy", ":1\r\n")]);
    let replies = client.pipeline(["GET b", "SETBIT b 0 1", "BITCOUNT copy", "BITCOUNT b"]);
    assert!(replies[0].bytes() == [0; 100_000]);
    assert_eq!((replies[2].integer(), replies[3].integer()), (0, 1));
}

#[test]
fn a_string_whose_bits_were_written_is_raw() {
    let raw = "$3\r\nraw\r\n";
    Server::start().connect().check(&[
        ("SET n 10", "+OK\r\n"),
        ("BITOP OR copy n", ":2\r\n"),
        ("OBJECT ENCODING copy", raw),
        ("SETBIT n 15 1", ":0\r\n"),
        ("OBJECT ENCODING n", raw),
        ("INCR n", ":12\r\n"),
        ("PFADD h", ":1\r\n"),
        ("OBJECT ENCODING h", raw),
    ]);
}

mod beyond_redis {
    use super::*;

    const CORRUPT: &str = "-INVALIDOBJ Corrupted HLL object detected\r\n";

    #[test]
    fn a_bit_too_far_for_maxmemory_evicts_nothing() {
        let full = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
        Server::with("--maxmemory 8mb --maxmemory-policy allkeys-lru").connect().check(&[
            ("SET kept v", "+OK\r\n"),
            ("SETBIT b 4294967295 1", full),
            ("BITFIELD b SET u8 #500000000 1", full),
            ("BITFIELD b GET u8 #500000000", "*1\r\n:0\r\n"),
            ("KEYS *", "*1\r\n$4\r\nkept\r\n"),
        ]);
    }

    #[test]
    fn bit_field_arithmetic_does_not_overflow() {
        Server::start().connect().check(&[
            ("BITFIELD b GET u8 #2305843009213693952", BAD_OFFSET),
            (
                "BITFIELD b OVERFLOW SAT SET i8 0 -9223372036854775808 GET i8 0",
                "*2\r\n:0\r\n:-128\r\n",
            ),
        ]);
    }

    #[test]
    fn a_forged_hyperloglog_is_an_error_and_stays_as_it_was() {
        let server = Server::start();
        let mut client = server.connect();
        let forge =
            |encoding: u8, body: &[u8]| [b"HYLL", &[encoding][..], &[0xff; 11], body].concat();

        // The runs stop halfway, so only some of the elements fall past them.
        let truncated = forge(1, b"\x5f\xff");
        client.call_binary(&[b"SET", b"h", &truncated]);
        client.check(&[
            ("PFADD h 1 2 3 4 5 6 7 8 9", CORRUPT),
            ("PFCOUNT h", CORRUPT),
            ("PFMERGE other h", CORRUPT),
            ("EXISTS other", ":0\r\n"),
        ]);
        assert_eq!(client.call("GET h").bytes(), truncated);

        client.call_binary(&[b"SET", b"h", &forge(0, &[0xff; 12_288])]);
        client.check(&[("PFCOUNT h", CORRUPT), ("PFCOUNT h h", CORRUPT)]);
    }
}
