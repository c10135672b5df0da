//! Real libraries and frameworks at work. The programs are in `tests/applications`.

use std::collections::BTreeSet;
use std::path::Path;
use std::thread;

use crate::harness::{Client, Launch, Server, tool};
use crate::real_clients::{command, output_of};

/// Runs a program that checks its own results, first on Redis and then on levee.
///
/// Libraries hide errors, by falling back or trying again. So levee must also know each command
/// that Redis was sent, and give no kind of error that Redis did not.
fn run(program: &str, args: &[&str]) {
    let (redis, levee) = (Launch::reference().start(), Server::start());
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/applications").join(program);
    let is_python = program.extension().is_some_and(|extension| extension == "py");
    let interpreter = tool(if is_python { "pypi/bin/python" } else { "node/bin/node" });
    let [theirs, ours] = [&redis, &levee].map(|server| {
        output_of(
            command(&interpreter)
                .arg(&program)
                .args(args)
                .env("REDIS_PORT", server.port.to_string())
                .env("NODE_PATH", tool("npm/node_modules")),
        );
        Usage::of(&mut server.connect())
    });

    let mut client = levee.connect();
    for name in &theirs.commands {
        assert!(!client.call(&format!("COMMAND INFO {name}")).items()[0].is_nil(), "no {name}");
    }
    assert!(ours.errors.is_subset(&theirs.errors), "{ours:#?}\nRedis: {theirs:#?}");
}

#[derive(Debug, Default)]
struct Usage {
    commands: BTreeSet<String>,
    /// The codes of errors, and the commands that were answered with one.
    errors: BTreeSet<String>,
}

impl Usage {
    fn of(client: &mut Client) -> Self {
        let (info, mut usage) = (client.call("INFO commandstats errorstats"), Self::default());
        for (field, counts) in info.text().lines().filter_map(|line| line.split_once(':')) {
            usage.commands.extend(field.strip_prefix("cmdstat_").map(String::from));
            if !counts.ends_with("rejected_calls=0,failed_calls=0") {
                usage.errors.insert(field.to_owned());
            }
        }
        usage
    }
}

#[test]
fn redis_py_works_in_resp2() {
    run("use_redis_py.py", &["2"]);
}

#[test]
fn redis_py_works_in_resp3_with_its_cache() {
    run("use_redis_py.py", &["3"]);
}

#[test]
fn ioredis_works_in_resp2() {
    run("use_ioredis.js", &["2"]);
}

#[test]
fn ioredis_works_in_resp3() {
    run("use_ioredis.js", &["3"]);
}

#[test]
fn node_redis_keeps_its_cache_current() {
    run("use_node_redis.js", &[]);
}

#[test]
fn django_keeps_its_cache_and_sessions() {
    run("use_django.py", &[]);
}

#[test]
fn celery_workers_do_their_tasks() {
    run("use_celery.py", &[]);
}

#[test]
fn bullmq_workers_do_their_jobs() {
    run("use_bullmq.js", &[]);
}

/// Queues that drop duplicates count their jobs by what `SADD` returns.
#[test]
fn sadd_counts_each_member_that_others_then_pop() {
    let server = Server::start();
    let added_less_popped = |mut client: Client| {
        let requests = (0..500).flat_map(|n| {
            [format!("SADD jobs {} {} job:{}", n % 3, n % 7, n % 5), format!("SPOP jobs {}", n % 6)]
        });
        let replies = client.pipeline(requests);
        replies.chunks(2).map(|pair| pair[0].integer() - pair[1].items().len() as i64).sum::<i64>()
    };
    let threads = server.connect_several().map(|it| thread::spawn(move || added_less_popped(it)));
    let left: i64 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    assert_eq!(server.connect().integer("SCARD jobs"), left);
}

/// Rate limiters and job queues depend on each of these.
#[test]
fn scripts_have_the_habits_that_libraries_rely_on() {
    let server = Server::start();
    let mut client = server.connect();
    let enqueue = r#"EVAL 'return redis.call("RPUSH", "lane:" .. redis.call("INCR", "n"), 1)' 0"#;
    client.check(&[
        // A fraction is dropped from a number, and kept in its text.
        (
            "EVAL 'return {ARGV[1] / 4, -ARGV[1] / 4, tostring(ARGV[1] / 4)}' 0 11",
            "*3\r\n:2\r\n:-2\r\n$4\r\n2.75\r\n",
        ),
        // A miss is `false`, which unlike `nil` does not end an array.
        (
            r#"EVAL 'return {redis.call("GET", "none") == false, false, 5}' 0"#,
            "*3\r\n:1\r\n$-1\r\n:5\r\n",
        ),
        // Keys may be made up as a script goes, in a transaction too.
        ("MULTI", "+OK\r\n"),
        (enqueue, "+QUEUED\r\n"),
        (enqueue, "+QUEUED\r\n"),
        ("EXEC", "*2\r\n:1\r\n:1\r\n"),
        ("EXISTS lane:1 lane:2", ":2\r\n"),
        // Clients work out the digest themselves, from every byte.
        ("EVAL '\t return 1 \n' 0", ":1\r\n"),
        ("EVALSHA 086dba2bca0d14aa749f3f756e438b4be87968bd 0", ":1\r\n"),
    ]);
}

#[test]
fn a_rate_limit_is_shared_and_survives_a_crash() {
    let mut server = Server::with("--appendonly yes --appendfsync always");
    let allowed_to = |mut client: Client| {
        let replies = client.pipeline(["CL.THROTTLE ada 99 7 86400"; 50]);
        replies.iter().filter(|reply| reply.items()[0].integer() == 0).count()
    };
    let threads = server.connect_several().map(|it| thread::spawn(move || allowed_to(it)));
    assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 100);

    let stored = |server: &Server| server.connect().pipeline(["GET ada", "PEXPIRETIME ada"]);
    let before = stored(&server);
    assert!(before[1].integer() > 0);
    server.restart();
    assert_eq!(stored(&server), before);
    assert_eq!(allowed_to(server.connect()), 0);
}

#[test]
fn a_rate_limit_that_takes_nothing_changes_nothing() {
    let server = Server::start();
    server.connect().check(&[
        ("CL.THROTTLE k 15 30 60 0", "*5\r\n:0\r\n:16\r\n:16\r\n:-1\r\n:0\r\n"),
        ("CL.THROTTLE k 15 30 60 17", "*5\r\n:1\r\n:16\r\n:16\r\n:-1\r\n:0\r\n"),
        ("CL.THROTTLE k -1 30 60", "-ERR burst is negative or too large\r\n"),
        ("CL.THROTTLE k 15 0 60", "-ERR count should be greater than 0\r\n"),
        ("CL.THROTTLE k 15 30 0", "-ERR period should be greater than 0\r\n"),
        ("CL.THROTTLE k 15 30 0.5", "-ERR value is not an integer or out of range\r\n"),
        ("CL.THROTTLE k 15 30 60 -1", "-ERR quantity is negative\r\n"),
        ("CL.THROTTLE k 15 30 60 1 1", "-ERR syntax error\r\n"),
        (
            "CL.THROTTLE k 15 1 9223372036854775807",
            "-ERR the limit would take too long to become available again\r\n",
        ),
        ("INCR k", ":1\r\n"),
        ("CL.THROTTLE k 15 30 60", "-ERR the key does not hold a rate limit\r\n"),
        ("GETDEL k", "$1\r\n1\r\n"),
        ("CL.THROTTLE k 15 30 60", "*5\r\n:0\r\n:16\r\n:15\r\n:-1\r\n:2\r\n"),
        ("SADD set a", ":1\r\n"),
        (
            "CL.THROTTLE set 15 30 60",
            "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n",
        ),
    ]);
}
