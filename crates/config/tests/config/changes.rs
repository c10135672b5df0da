use levee_config::{Config, is_secret};

use crate::{MACHINE, get, set};

#[test]
fn values_read_back_in_their_plain_form() {
    for (name, given, expected) in [
        ("maxmemory", "1k", "1000"),
        ("maxmemory", "2GB", "2147483648"),
        ("maxmemory", "18446744073709551615", "18446744073709551615"),
        ("maxmemory-clients", "10%", "10%"),
        ("maxmemory-clients", "0%", "0"),
        ("timeout", "1h", "3600"),
        ("timeout", "500ms", "500ms"),
        ("tcp-keepalive", "500ms", "1"),
        ("lfu-decay-time", "90s", "2"),
        ("slowlog-log-slower-than", "2s", "2000000"),
        ("lua-time-limit", "2s", "2000"),
        ("protected-mode", "NO", "no"),
        ("appendfsync", "ALWAYS", "always"),
        ("requirepass", " a  b ", " a  b "),
        ("bind", "", ""),
        ("shutdown-on-sigint", "NOSAVE  now", "nosave now"),
        ("save", " ", ""),
    ] {
        let config = set(&Config::new(MACHINE), &[(name, given)]).unwrap();
        assert_eq!(get(&config, name), expected, "{name} {given}");
    }
}

#[test]
fn a_bad_change_gets_redis_s_error() {
    let limit = "client-output-buffer-limit";
    for (name, given, reason) in [
        ("port", "65536", "argument must be between 0 and 65535 inclusive"),
        ("timeout", "-1", "argument must be between 0 and 2147483647 inclusive"),
        ("timeout", "18446744073709551615h", "argument must be between 0 and 2147483647 inclusive"),
        ("timeout", "+1", "argument couldn't be parsed into an integer"),
        ("hz", "fast", "argument couldn't be parsed into an integer"),
        ("maxmemory", "-1", "argument must be a memory value"),
        ("maxmemory", "", "argument must be a memory value"),
        ("maxmemory", "99999999999gb", "argument must be a memory value"),
        ("maxmemory-clients", "-1%", "argument must be a memory or percent value"),
        ("maxmemory-clients", "101%", "percentage argument must be less or equal to 100"),
        (
            "proto-max-bulk-len",
            "1",
            "argument must be between 1048576 and 9223372036854775807 inclusive",
        ),
        (
            "loglevel",
            "loud",
            "argument(s) must be one of the following: debug, verbose, notice, warning, nothing",
        ),
        ("bind", &"::1 ".repeat(17), "Too many bind addresses specified."),
        ("bind", "127.0.0.1,::1", "argument must be an IP address or a host name"),
        (limit, "normal 1", "Wrong number of arguments in buffer limit configuration."),
        (limit, "master 1 1 1", "Invalid client class specified in buffer limit configuration."),
        (
            limit,
            "normal 0 0 -1",
            "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
        ),
        ("Databases", "1", "can't set immutable config"),
        ("io-threads", "1", "can't set immutable config"),
        ("dir", "/", "can't set protected config"),
        ("save", "60", "Invalid save parameters"),
        ("save", "0 1", "Invalid save parameters"),
        ("rdma-port", "1", "levee has no RDMA; use `rdma-port 0`, and connect to `port`"),
    ] {
        assert_eq!(
            set(&Config::new(MACHINE), &[(name, given)]).unwrap_err().to_string(),
            format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}")
        );
    }
}

#[test]
fn names_are_checked_before_values() {
    let unknown = "Unknown option or number of arguments for CONFIG SET";
    let failed = "CONFIG SET failed (possibly related to argument";
    for (second, expected) in [
        ("Nope", format!("{unknown} - 'Nope'")),
        ("user", format!("{unknown} - 'user'")),
        ("TIMEOUT", format!("{failed} 'TIMEOUT') - duplicate parameter")),
    ] {
        let error = set(&Config::new(MACHINE), &[("timeout", "x"), (second, "1")]).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn the_client_budget_follows_maxmemory() {
    for (maxmemory, budget, expected) in [
        ("1000", "10%", Some(100)),
        ("18446744073709551615", "100%", Some(u64::MAX)),
        ("0", "10%", None),
        ("0", "1kb", Some(1024)),
        ("1000", "0", None),
    ] {
        let pairs = [("maxmemory", maxmemory), ("maxmemory-clients", budget)];
        assert_eq!(set(&Config::new(MACHINE), &pairs).unwrap().client_budget_bytes(), expected);
    }
}

#[test]
fn secrets_are_known_by_every_name() {
    for name in ["REQUIREPASS", "masterauth", "primaryauth", "tls-key-file-pass"] {
        assert!(is_secret(name.as_bytes()), "{name}");
    }
    assert!(!is_secret(b"port"));
}
