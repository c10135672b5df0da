//! Scripts: what they can call, and how they fit in with the rest of the server.

mod cache;
mod conversions;
mod limits;
mod overdue;

use std::thread;

use crate::harness::{Client, Launch, Reply, Server, wait_until};

/// levee and Redis, which must give the same replies.
pub struct Pair {
    clients: [Client; 2],
    _servers: [Server; 2],
}

impl Pair {
    pub fn start() -> Self {
        let servers = [Server::start(), Launch::reference().start()];
        Self { clients: servers.each_ref().map(Server::connect), _servers: servers }
    }

    /// Sends a request whose reply does not matter.
    pub fn prepare(&mut self, request: &str) {
        self.clients.iter_mut().for_each(|client| _ = client.call(request));
    }

    #[track_caller]
    pub fn compare_with(&mut self, what: &str, ask: impl Fn(&mut Client) -> String) {
        let [levee, redis] = self.clients.each_mut().map(ask);
        assert_eq!(levee, redis, "{what}");
    }

    #[track_caller]
    pub fn compare(&mut self, requests: &[&str]) {
        for request in requests {
            self.compare_with(request, |client| client.round_trip(request));
        }
    }

    #[track_caller]
    fn compare_scripts(&mut self, scripts: &[&str]) {
        for script in scripts {
            self.compare_with(script, |client| eval(client, script).wire());
        }
    }
}

#[track_caller]
fn eval(client: &mut Client, script: &str) -> Reply {
    client.call_binary(&[b"EVAL", script.as_bytes(), b"0"])
}

#[track_caller]
pub fn assert_fails(reply: Reply, with: &str) {
    assert!(reply.is_error() && reply.wire().contains(with), "{reply:?} is not the error {with}");
}

#[test]
fn requests_are_checked_as_in_redis() {
    Pair::start().compare(&[
        "EVAL 'return {KEYS, ARGV}' 2 a b c",
        "EVAL 'return {#KEYS, #ARGV}' 0",
        "EVAL 'KEYS[1] = ARGV[1] return KEYS' 1 a b",
        "EVAL 'return +' x",
        "EVAL 'return 1' 1",
        "EVAL 'return 1' -1",
        "EVALSHA abc x",
        "EVALSHA 0123456789012345678901234567890123456789 x",
        "EVALSHA 0123456789012345678901234567890123456789 0",
        "SCRIPT LOAD 'return 1'",
        "EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0",
        "SCRIPT EXISTS E0E1F9FABFC9D4800C877A703B823AC0578FF8DB x",
        "SCRIPT FLUSH LATER",
        "SCRIPT FLUSH SYNC SYNC",
        "SCRIPT FLUSH ASYNC",
        "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0",
        "SCRIPT KILL",
        "SCRIPT DEBUG NO",
        "SCRIPT DEBUG MAYBE",
        "COMMAND GETKEYS EVAL script 2 a b c",
    ]);
    assert_fails(Server::start().connect().call("SCRIPT DEBUG YES"), "no Lua debugger");
}

#[test]
fn shebangs_are_read_as_in_redis() {
    let mut pair = Pair::start();
    for line in [
        "#!lua",
        "#!LUA",
        "#!",
        "#! lua",
        "#!lua flags=\"a",
        "#!lua flags=",
        "#!lua flags=,",
        "#!lua flags=NO-WRITES",
        "#!lua flags=no-writes",
        "#!lua flags=allow-stale,no-cluster flags=allow-cross-slot-keys",
        "#!lua name=a",
    ] {
        pair.compare_scripts(&[line, &format!("{line}\nreturn redis.call('incr', 'n')")]);
    }
    pair.compare(&[
        "EVAL_RO '#!lua\nreturn 1' 0",
        "EVAL_RO '#!lua flags=no-writes\nreturn 1' 0",
        r#"EVAL_RO 'return redis.call("get", "n")' 0"#,
        r#"EVAL_RO 'return redis.call("del", "n")' 0"#,
        r#"EVAL_RO 'return redis.call("publish", "a", "b")' 0"#,
        r#"EVAL_RO 'return redis.call("pfcount", "a")' 0"#,
    ]);
}

#[test]
fn the_redis_table_is_as_in_redis() {
    let mut pair = Pair::start();
    pair.compare_scripts(&[
        "local t = {} for k in pairs(redis) do t[#t + 1] = k end table.sort(t) return t",
        "return {redis.LOG_DEBUG, redis.LOG_WARNING, redis.REPL_NONE, redis.REPL_SLAVE}",
        "return {redis.replicate_commands(), redis.breakpoint(), redis.debug('x')}",
        "return math.floor(redis.REDIS_VERSION_NUM / 256)",
    ]);
    for (function, arguments) in [
        ("call", &["", "'nope'", "'config', 'nope'", "'get'", "'get', {}", "'multi'"][..]),
        ("pcall", &["", "'nope'", "'get', true", "'get', nil", "'eval', 'return 1', 0"]),
        ("call", &["'blpop', 'a', 0", "'xread', 'block', 0, 'streams', 'a', '$'", "'quit'"]),
        ("error_reply", &["", "1", "''", "'x'", "'-x'", "'x y\\r\\n'", "' a'", "'a\\0 b'"]),
        ("status_reply", &["", "1", "'a', 'b'", "'fine'"]),
        ("sha1hex", &["", "''", "1.5", "{}", "'a', 'b'"]),
        ("log", &["", "1", "'a', 'b'", "4, 'b'", "'0', 'b'"]),
        ("setresp", &["", "4", "'3'", "'x'"]),
        ("set_repl", &["", "3", "4", "-1"]),
        ("acl_check_cmd", &["", "'nope'", "'get'", "'get', {}", "'get', 'a'"]),
    ] {
        for arguments in arguments {
            pair.compare_scripts(&[&format!("return redis.{function}({arguments})")]);
        }
    }
    assert_eq!(eval(&mut pair.clients[0], "return server == redis").integer(), 1);
}

#[test]
fn errors_are_counted_as_in_redis() {
    let mut pair = Pair::start();
    for script in [
        "return redis.call('incrby', 'a', 'x')",
        "return redis.pcall('incrby', 'a', 'x')",
        "redis.pcall('incrby', 'a', 'x')",
        "redis.call('incrby')",
        "redis.call('nope')",
        "redis.call()",
        "error('x')",
        "error({err = 'MINE x'})",
        "return {{err = 'A b'}, {err = 'B c'}}",
    ] {
        pair.prepare("CONFIG RESETSTAT");
        pair.compare_scripts(&[script]);
        pair.compare(&["INFO errorstats"]);
        pair.compare_with(script, |client| {
            let stats = client.info("commandstats");
            let names = ["cmdstat_eval", "cmdstat_incrby"].into_iter().filter(|it| stats.has(it));
            let fields = names.flat_map(|name| stats[name].split(','));
            let counts = Vec::from_iter(fields.filter(|field| !field.starts_with("usec")));
            format!("{counts:?} {}", client.stat("total_error_replies"))
        });
    }
}

#[test]
fn a_script_may_do_only_what_its_user_may() {
    let mut pair = Pair::start();
    pair.compare(&["ACL SETUSER u on nopass +@scripting +get +publish ~a* &b*", "AUTH u any"]);
    for command in ["'get', 'a'", "'get', 'b'", "'set', 'a', 1", "'publish', 'a', 1"] {
        for function in ["call", "pcall", "acl_check_cmd"] {
            pair.compare_scripts(&[&format!("return redis.{function}({command})")]);
        }
    }
    pair.compare(&["EVAL 'return 1' 1 b", "AUTH default any", "INFO errorstats"]);
    pair.compare_with("the log", |client| {
        let log = client.call("ACL LOG");
        let brief = |it: &Reply| ["count", "context", "object"].map(|name| it.field(name).wire());
        format!("{:?}", Vec::from_iter(log.items().iter().map(brief)))
    });
}

#[test]
fn a_script_runs_in_a_transaction_and_leaves_the_database_as_it_was() {
    Pair::start().compare(&[
        "SELECT 2",
        "MULTI",
        r#"EVAL 'redis.call("select", 3) return redis.call("incr", "n")' 0"#,
        r#"EVAL 'redis.call("incrby", "n", 5) error("late")' 0"#,
        "BLPOP nothing 0",
        "GET n",
        "EXEC",
        "SELECT 3",
        "GET n",
    ]);
}

#[test]
fn time_stands_still_in_a_script() {
    let script = "redis.call('set', 'a', 1, 'px', 1) redis.call('set', 'b', 1, 'px', 1)
                  local micros = redis.call('time')[2]
                  for i = 1, 3000 do redis.call('keys', '*') end
                  assert(redis.call('time')[2] == micros)
                  return {redis.call('pttl', 'a'), redis.call('exists', 'a', 'b')}";
    assert_eq!(eval(&mut Server::start().connect(), script).wire(), "*2\r\n:1\r\n:2\r\n");
}

#[test]
fn waiters_and_watchers_see_only_the_end_of_a_script() {
    let server = Server::start();
    let [mut client, mut waiter, mut watcher, ..] = server.connect_several();
    watcher.ok("WATCH jobs");
    waiter.send("BLPOP jobs 0");
    wait_until("the client blocks", || client.stat("blocked_clients") == 1);
    let script = "redis.call('lpush', 'jobs', 'a') return redis.call('lpush', 'jobs', 'b')";
    assert_eq!(eval(&mut client, script).integer(), 2);
    waiter.expect(r#"*[$"jobs", $"b"]"#);
    watcher.check(&[("MULTI", "+OK\r\n"), ("EXEC", "*-1\r\n")]);
}

#[test]
fn scripts_on_undeclared_keys_are_atomic_across_threads() {
    const ROUNDS: usize = 300;
    let server = Server::start();
    let script = r#"EVAL 'redis.call("set", "n", (redis.call("get", "n") or 0) + 1)' 0"#;
    thread::scope(|scope| {
        for (number, mut client) in server.connect_several().into_iter().enumerate() {
            let request = if number < 4 { script } else { "INCR n" };
            scope.spawn(move || client.for_each(0..ROUNDS, |_| request.into()));
        }
    });
    assert_eq!(server.connect().call("GET n").text(), (6 * ROUNDS).to_string());
}

#[test]
fn a_pause_of_writes_lets_only_read_only_scripts_run() {
    let server = Server::start();
    let [mut client, mut writer, ..] = server.connect_several();
    let sha = client.call("SCRIPT LOAD '#!lua flags=no-writes\nreturn 1'").text().to_owned();
    client.ok("CLIENT PAUSE 100000 WRITE");
    for request in [&format!("EVALSHA {sha} 0"), "EVAL_RO 'return 1' 0"] {
        assert_eq!(client.integer(request), 1);
    }
    writer.send("EVAL 'return 2' 0");
    wait_until("the script is held", || client.stat("blocked_clients") == 1);
    client.ok("CLIENT UNPAUSE");
    writer.expect(":2");
}

#[test]
fn a_script_cannot_forge_a_reply_or_a_line_of_the_log() {
    let server = Server::start();
    let mut client = server.connect();
    for script in [
        r"error('a\r\n+OK')",
        r"error({err = 'a\r\n+OK'})",
        r"return {err = 'a\r\n+OK'}",
        r"return {ok = 'a\r\n+OK'}",
        "#!lua flags=\"\\r\\n+OK\"\n",
    ] {
        assert!(eval(&mut client, script).wire().contains("  +OK"), "{script}");
        client.ping();
    }
    eval(&mut client, r"redis.log(redis.LOG_WARNING, 'first\nsecond', {}, 2)");
    assert!(server.output().contains("first\\nsecond 2\n"));
}
