//! Settings: from a file, from flags and from `CONFIG`.

use std::fs;

use crate::harness::{Launch, Server, tool};

#[test]
fn the_stock_file_of_redis_7_4_starts_the_server() {
    assert_stock_file_starts_the_server("redis-7.4");
}

fn assert_stock_file_starts_the_server(package: &str) {
    let stock = fs::read_to_string(tool(package).join("etc/redis.conf")).unwrap();
    // The package does not create the file's `dir`, which Redis enters before it reads the flags.
    fs::create_dir_all(tool(package).join("var/db/redis")).unwrap();
    let server = Launch::levee().config(&stock).flags("--pidfile levee.pid").start();
    server.connect().check(&[("SET k v", "+OK\r\n"), ("GET k", "$1\r\nv\r\n")]);
}

#[test]
fn the_last_value_wins_across_file_includes_and_flags() {
    let server = Launch::levee()
        .config("timeout 100\r\nMaxMemory 1GB\r\nslowlog-max-len 1\r\ninclude \"more.conf\"\r\n")
        .file("more.conf", "# Overrides\nslowlog-max-len 2\ntimeout 200\n")
        .flags("--timeout 300")
        .start();
    let mut client = server.connect();
    let settings = ["maxmemory", "slowlog-max-len", "timeout"].map(|name| client.setting(name));
    assert_eq!(settings, ["1073741824", "2", "300"]);
}

#[test]
fn config_get_reads_back_what_config_set_wrote() {
    let server = Server::start();
    server.connect().check(&[
        ("CONFIG SET MAXMEMORY 100mb maxmemory-policy ALLKEYS-LRU", "+OK\r\n"),
        ("CONFIG GET maxmemory", "*2\r\n$9\r\nmaxmemory\r\n$9\r\n104857600\r\n"),
        (
            "CONFIG GET maxmemory-p?l* *ory-policy",
            "*2\r\n$16\r\nmaxmemory-policy\r\n$11\r\nallkeys-lru\r\n",
        ),
        ("CONFIG GET nosuch", "*0\r\n"),
    ]);
    for mut other in server.connect_several() {
        other.call("HELLO 3");
        other.check(&[("CONFIG GET maxmemory", "%1\r\n$9\r\nmaxmemory\r\n$9\r\n104857600\r\n")]);
    }
}

#[test]
fn a_refused_config_set_changes_nothing() {
    let server = Server::start();
    let mut client = server.connect();
    let failed = |name: &str, why: &str| {
        format!("-ERR CONFIG SET failed (possibly related to argument '{name}') - {why}\r\n")
    };
    for (rest, expected) in [
        ("maxmemory lots", failed("maxmemory", "argument must be a memory value")),
        ("maxclients x", failed("maxclients", "argument couldn't be parsed into an integer")),
        ("protected-mode 1", failed("protected-mode", "argument must be 'yes' or 'no'")),
        ("databases 4", failed("databases", "can't set immutable config")),
        ("dir elsewhere", failed("dir", "can't set protected config")),
        ("timeout 200", failed("timeout", "duplicate parameter")),
        (
            "nosuch 1",
            "-ERR Unknown option or number of arguments for CONFIG SET - 'nosuch'\r\n".into(),
        ),
        ("maxmemory", "-ERR syntax error\r\n".into()),
    ] {
        client.check(&[(&format!("CONFIG SET timeout 100 {rest}"), &expected)]);
        assert_eq!(client.setting("timeout"), "0", "{rest}");
    }
}

#[test]
fn config_rewrite_keeps_comments_and_saves_changes() {
    let server = Launch::levee().config("# Sized for the catalogue.\nmaxmemory 1gb\n").start();
    server.connect().check(&[
        ("CONFIG SET maxmemory 2gb timeout 77", "+OK\r\n"),
        ("CONFIG REWRITE", "+OK\r\n"),
    ]);
    let rewritten = server.config();
    assert!(rewritten.contains("# Sized for the catalogue.\n"), "{rewritten}");

    let restarted = Launch::levee().config(&rewritten).start();
    let settings = ["maxmemory", "timeout"].map(|name| restarted.connect().setting(name));
    assert_eq!(settings, ["2147483648", "77"]);
}

#[test]
fn config_rewrite_needs_a_file() {
    let refusal = "-ERR The server is running without a config file\r\n";
    Server::start().connect().check(&[("CONFIG REWRITE", refusal)]);
}

#[test]
fn databases_bounds_select() {
    Server::with("--databases 2")
        .connect()
        .check(&[("SELECT 1", "+OK\r\n"), ("SELECT 2", "-ERR DB index is out of range\r\n")]);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn the_stock_file_of_current_redis_starts_the_server() {
        assert_stock_file_starts_the_server("redis");
    }

    #[test]
    fn an_unknown_setting_is_refused_with_its_line_and_the_nearest_name() {
        let refusal = Launch::levee().config("# Limits\n\nmaxmemroy 1gb\n").refusal();
        for part in ["line 3", "'maxmemroy'", "'maxmemory'"] {
            assert!(refusal.contains(part), "{refusal}");
        }
    }

    #[test]
    fn a_promise_of_a_missing_feature_is_refused_by_name() {
        let refusal = Launch::levee().config("import-mode yes\n").refusal();
        assert!(refusal.contains("no import mode"), "{refusal}");

        let refusal = Server::start().connect().call("CONFIG SET import-mode yes");
        assert!(refusal.is_error() && refusal.wire().contains("no import mode"), "{refusal:?}");
    }

    #[test]
    fn a_setting_for_the_internals_of_redis_is_logged_as_unused() {
        let output = Launch::levee().config("jemalloc-bg-thread no\n").start().output();
        assert!(output.contains("jemalloc-bg-thread"), "{output}");
    }
}
