//! Programs written for Redis, run unchanged.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use crate::harness::{Server, tool};

/// Runs a program that must succeed without complaint, and returns what it printed.
fn run(program: &Path, args: &str, input: &str) -> String {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();

    let mut command = Command::new("timeout");
    command.arg("60").arg(program).args(args.split_whitespace()).stdin(stdin);
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert!(output.status.success() && stderr.is_empty(), "{command:?}\n{stdout}\n{stderr}");
    stdout
}

fn redis_cli(server: &Server, args: &str, input: &str) -> String {
    run(&tool("redis-7.4/bin/redis-cli"), &format!("-p {} {args}", server.port), input)
}

#[test]
fn nc_sends_inline_commands() {
    let server = Server::start();
    let args = format!("-N 127.0.0.1 {}", server.port);
    let output = run(Path::new("nc.openbsd"), &args, "setnx k2 1\n incr k2\n get k2\n");
    assert_eq!(output, ":1\r\n:2\r\n$1\r\n2\r\n");
}

#[test]
fn redis_cli_runs_commands() {
    let server = Server::start();
    for (args, input, expected) in [
        ("SET greeting hello", "", "OK\n"),
        ("--no-raw MGET greeting none", "", "1) \"hello\"\n2) (nil)\n"),
        ("-3 --no-raw CONFIG GET timeout", "", "1# \"timeout\" => \"0\"\n"),
        ("-n 1 -x SET piped", "from stdin", "OK\n"),
        ("-n 1", "GET piped\nMULTI\nINCR n\nEXEC\n", "from stdin\nOK\nQUEUED\n1\n"),
        ("--scan --pattern gr*", "", "greeting\n"),
    ] {
        assert_eq!(redis_cli(&server, args, input), expected, "{args}");
    }
}

#[test]
fn redis_cli_loads_and_surveys_keys() {
    let server = Server::start();
    let load: String = (0..5000).map(|n| format!("SET key:{n} {n}\r\n")).collect();
    for (args, input, expected) in [
        ("--pipe", load.as_str(), "errors: 0, replies: 5000"),
        ("--bigkeys", "", "5000 strings with 18890 bytes"),
        ("--memkeys", "", "Sampled 5000 keys"),
    ] {
        let output = redis_cli(&server, args, input);
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn redis_benchmark_runs_without_a_warning() {
    let server = Server::start();
    let mut client = server.connect();
    for options in ["-P 1", "-P 16", "-P 16 -3"] {
        let args =
            format!("-p {} -t ping,set,get,incr,mset -n 1600 -c 10 --csv {options}", server.port);
        let output = run(&tool("redis-7.4/bin/redis-benchmark"), &args, "");
        let tests = output.lines().map(|row| row.split('"').nth(1).unwrap_or(row));
        let expected =
            ["test", "PING_INLINE", "PING_MBULK", "SET", "GET", "INCR", "MSET (10 keys)"];
        assert_eq!(Vec::from_iter(tests), expected, "{options}");
        assert!(client.integer("GETDEL counter:__rand_int__") >= 1600, "{options}");
    }
}

#[test]
fn redis_py_works_in_both_protocols() {
    for protocol in [2, 3] {
        let server = Server::start();
        let args = format!("-I - {} {protocol}", server.port);
        let output = run(&tool("python/bin/python"), &args, include_str!("redis_py.py"));
        assert_eq!(output, "passed\n");
    }
}
