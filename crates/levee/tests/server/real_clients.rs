//! Programs written for Redis, run unchanged.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Seek, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::harness::{Client, Fields, Process, Server, free_port, tool, wait_until};

/// A program that is stopped, with any that it has started, if it hangs.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new("timeout");
    command.arg("120").arg(program);
    command
}

/// Runs a program that must succeed without complaint, and returns what it printed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert!(output.status.success() && stderr.is_empty(), "{command:?}\n{stdout}\n{stderr}");
    stdout
}

pub fn run(program: &Path, args: &str, input: &str) -> String {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    output_of(command(program).args(args.split_whitespace()).stdin(stdin))
}

/// A program that runs until this is dropped.
pub struct Background {
    child: Child,
    stderr: NamedTempFile,
}

impl Background {
    pub fn start(program: &Path, args: &str) -> Self {
        let (mut command, stderr) = (command(program), NamedTempFile::new().unwrap());
        command.args(args.split_whitespace()).stdout(Stdio::piped());
        Self { child: command.stderr(stderr.reopen().unwrap()).spawn().unwrap(), stderr }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // `timeout` passes this signal on, as it could not a kill.
        Process { id: self.child.id() }.signal(Signal::TERM);
        _ = self.child.wait();
    }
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
    let load =
        load + "RPUSH l a b c\r\nHSET h a 1 b 2\r\nSADD s a\r\nZADD z 1 a\r\nXADD x * a 1\r\n";
    let load = load + &format!("SET large {}\r\n", "v".repeat(1110));
    for (args, input, expected) in [
        ("--pipe", load.as_str(), &["errors: 0, replies: 5006"][..]),
        (
            "--bigkeys",
            "",
            &[
                "5001 strings with 20000 bytes",
                r#"string found "large" has 1110 bytes"#,
                r#"list found "l" has 3 items"#,
                r#"hash found "h" has 2 fields"#,
                r#"set found "s" has 1 members"#,
                r#"zset found "z" has 1 members"#,
                r#"stream found "x" has 1 entries"#,
            ],
        ),
        ("--memkeys", "", &["Sampled 5006 keys", r#"string found "large" has"#]),
    ] {
        let output = redis_cli(&server, args, input);
        assert!(expected.iter().all(|line| output.contains(line)), "{output}");
    }
    let scanned = redis_cli(&server, "--scan --pattern key:*", "");
    let keys = (0..5000).map(|n| format!("key:{n}"));
    assert_eq!(BTreeSet::from_iter(scanned.lines().map(String::from)), BTreeSet::from_iter(keys));
}

#[test]
fn redis_cli_follows_the_statistics() {
    let server = Server::start();
    let (mut client, mut waiter) = (server.connect(), server.connect());
    client.ok("MSET a 1 b 2 c 3");
    waiter.send("BLPOP jobs 0");
    wait_until("it is blocked", || client.stat("blocked_clients") == 1);

    let args = format!("-p {} --stat -i 0.01", server.port);
    let mut stat = Background::start(&tool("redis-7.4/bin/redis-cli"), &args);
    let mut lines = BufReader::new(stat.child.stdout.as_mut().unwrap()).lines();
    let second_row = lines.nth(3).unwrap().unwrap();
    let cells = Vec::from_iter(second_row.split_whitespace());
    let [keys, memory, clients, blocked, _, new_requests, _] = cells[..] else {
        panic!("{second_row}")
    };
    assert_eq!([keys, clients, blocked, new_requests], ["3", "3", "1", "(+1)"]);
    assert!(memory.ends_with(['K', 'M']), "{memory}");
}

#[test]
fn the_prometheus_exporter_reports_the_right_figures() {
    let server = Server::with("--maxmemory 100mb --slowlog-log-slower-than 0 --slowlog-max-len 5");
    let (mut client, mut subscriber) = (server.connect(), server.connect());
    client.pipeline(["MSET a 1 b text", "EXPIRE a 1000", "MGET a b none", "INCR b", "INCR a"]);
    client.pipeline(["RPUSH jobs x y z", "XADD log * k v", "XGROUP CREATE log readers 0"]);
    subscriber.call("SUBSCRIBE news");

    let port = free_port();
    let args = format!(
        "--redis.addr 127.0.0.1:{} --web.listen-address 127.0.0.1:{port} --check-keys job* \
         --check-streams log --export-client-list --include-config-metrics",
        server.port
    );
    let exporter = Background::start(&tool("exporter/usr/bin/prometheus-redis-exporter"), &args);
    let connect = || Client::tcp((Ipv4Addr::LOCALHOST, port));
    wait_until("the exporter listens", || connect().is_ok());
    let mut scraper = connect().unwrap();
    scraper.write("GET /metrics HTTP/1.0\r\n\r\n");
    let page = scraper.read_until_closed();

    let metrics = Fields::new(page.lines().filter_map(|line| line.strip_prefix("redis_")), ' ');
    metrics.check(&[
        ("up", "1"),
        (r#"exporter_last_scrape_error{err=""}"#, "0"),
        ("connected_clients", "3"),
        ("memory_max_bytes", "1.048576e+08"),
        ("config_maxclients", "10000"),
        (r#"db_keys{db="db0"}"#, "4"),
        (r#"db_keys_expiring{db="db0"}"#, "1"),
        (r#"db_keys{db="db15"}"#, "0"),
        ("keyspace_hits_total", "2"),
        ("keyspace_misses_total", "1"),
        ("evicted_keys_total", "0"),
        ("pubsub_channels", "1"),
        ("slowlog_length", "5"),
        (r#"commands_total{cmd="incr"}"#, "2"),
        (r#"commands_failed_calls_total{cmd="incr"}"#, "1"),
        (r#"errors_total{err="ERR"}"#, "1"),
        (r#"latency_percentiles_usec_count{cmd="incr"}"#, "2"),
        (r#"key_size{db="db0",key="jobs"}"#, "3"),
        (r#"stream_groups{db="db0",stream="log"}"#, "1"),
    ]);
    for name in ["memory_used_bytes", "memory_used_rss_bytes", "net_input_bytes_total"] {
        assert!(metrics[name].parse::<f64>().unwrap() > 0.0, "{name}");
    }
    assert_eq!(page.matches("redis_connected_clients_details{").count(), 3, "{page}");
    let log = fs::read_to_string(&exporter.stderr).unwrap();
    assert!(log.lines().all(|line| line.contains("level=info")), "{log}");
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
