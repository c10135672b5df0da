//! Scripts that ask for too much.

use super::{Pair, assert_fails, eval};
use crate::harness::{MB, Server, encode, wait_until};

const DOUBLING: &str = "local t = {'leaf'} for i = 1, 60 do t = {t, t} end return t";

#[test]
fn a_script_that_takes_too_much_memory_fails_and_gives_it_back() {
    let server = Server::with("--script-max-memory 8mb");
    let mut client = server.connect();
    client.call("SETRANGE large 1000000 x");
    for script in [
        "local t = {} for i = 1, 1e9 do t[i] = {i} end",
        "return #string.rep('x', 1e8)",
        "local t = {} for i = 1, 1e9 do t[i] = redis.call('getrange', 'large', i, -1) end",
        "local t = {} for i = 1, 100 do t[i] = 'large' end redis.call('mget', unpack(t))",
        "local t, s = {}, ('x'):rep(1e6) for i = 1, 99 do t[i] = s end redis.call('del', unpack(t))",
    ] {
        assert_fails(eval(&mut client, script), "not enough memory");
        assert!(client.stat("used_memory_lua") < 2 * MB, "{script}");
    }
    let only_garbage = "for i = 1, 100 do redis.call('getrange', 'large', i, -1) end return 1";
    assert_eq!(eval(&mut client, only_garbage).integer(), 1);
}

#[test]
fn what_one_script_leaves_behind_does_not_fail_the_next() {
    let server = Server::with("--script-max-memory 1mb");
    let mut client = server.connect();
    let filling = "local list \
                   pcall(function() for i = 1, 1e9 do list = {list, ('x'):rep(300) .. i} end end) \
                   collectgarbage()";
    for _ in 0..5 {
        assert!(eval(&mut client, filling).is_nil());
        assert_eq!(eval(&mut client, "return #('x'):rep(200000)").integer(), 200_000);
    }
}

#[test]
fn a_reply_that_is_too_deep_or_too_large_is_an_error() {
    let server = Server::with("--script-max-memory 1mb");
    let mut client = server.connect();
    for script in [
        "local t = {} t[1] = t t[2] = t return t",
        "local t = {} t.map = {[t] = t} return t",
        "local t = {} t.set = {[t] = true} return t",
        "local t = {} for i = 1, 1000 do t = {t} end return t",
    ] {
        assert_fails(eval(&mut client, script), "reached lua stack limit");
    }
    assert_fails(eval(&mut client, DOUBLING), "reply is over twice");
    client.ping();
}

#[test]
fn a_reply_that_passes_the_output_limit_closes_its_client() {
    let server = Server::with("--client-output-buffer-limit 'normal 1mb 0 0'");
    let mut client = server.connect();
    client.write(encode(["EVAL", DOUBLING, "0"]));
    assert_eq!(client.read_until_closed(), "");
    server.connect().ping();
}

#[test]
fn full_memory_refuses_what_it_does_in_redis() {
    let mut pair = Pair::start();
    pair.prepare("CONFIG SET maxmemory 1 maxmemory-policy noeviction");
    pair.compare_scripts(&[
        "return redis.call('get', 'a')",
        "return redis.call('set', 'a', 1)",
        "return redis.pcall('set', 'a', 1)",
        "redis.call('del', 'a') return redis.call('set', 'a', 1)",
        "#!lua\nreturn 1",
        "#!lua flags=no-writes\nreturn redis.call('get', 'a')",
        "#!lua flags=allow-oom\nreturn redis.call('incr', 'a')",
    ]);
}

#[test]
fn keys_are_evicted_between_scripts_and_never_during_one() {
    let server = Server::with("--maxmemory 8mb --maxmemory-policy allkeys-random");
    let mut client = server.connect();
    let script = r#"EVAL '
        local value, found = string.rep("x", 10000), 0
        for i = 1, 100 do redis.call("set", ARGV[1] .. i, value) end
        for i = 1, 100 do found = found + redis.call("exists", ARGV[1] .. i) end
        return found' 0"#;
    for round in 0..30 {
        assert_eq!(client.integer(&format!("{script} {round}:")), 100);
        wait_until("memory is within its limit", || client.stat("used_memory") <= 8 * MB);
    }
    assert!(client.stat("evicted_keys") > 0);
    let endless = "for i = 1, 1e9 do redis.call('set', i, string.rep('x', 10000)) end";
    assert_fails(eval(&mut client, endless), "OOM");
}
