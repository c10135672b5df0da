//! `cjson`, `cmsgpack`, `struct` and `bit`, compared with Redis's.

use crate::harness::{Client, Launch, Reply, Server, wait_until};

const PRELUDE: &str = include_str!("lua_libraries/prelude.lua");
const SNIPPETS: &str = include_str!("lua_libraries/snippets.txt");
const RANDOM: &str = include_str!("lua_libraries/random.lua");

/// Makes `wide`: sixteen small tables that would be 10^16 values if they were written out.
const FAN_OUT: &str = "local wide = 1 \
    for _ = 1, 16 do wide = {wide, wide, wide, wide, wide, wide, wide, wide, wide, wide} end";

fn eval(client: &mut Client, script: &str, arguments: &[&str]) -> Reply {
    let script = format!("{PRELUDE}{script}");
    let words = ["EVAL", &script, "0"].into_iter().chain(arguments.iter().copied());
    client.call_binary(&words.map(str::as_bytes).collect::<Vec<_>>())
}

/// Whether some expressions succeed, then their values or their error.
fn outcome(client: &mut Client, setup: &str, expressions: &str) -> String {
    let script = format!("{setup} return outcome(function() return {expressions} end)");
    eval(client, &script, &[]).bytes().escape_ascii().to_string()
}

fn levee_and_redis() -> [Server; 2] {
    [Server::start(), Launch::reference().start()]
}

fn assert_random_cases_match_redis(kinds: &[&str]) {
    let servers = levee_and_redis();
    let mut clients = servers.each_ref().map(Server::connect);
    for kind in kinds {
        for seed in ["1", "2", "3"] {
            let [ours, theirs] =
                clients.each_mut().map(|client| eval(client, RANDOM, &[kind, seed]));
            assert_eq!(ours.items().len(), theirs.items().len());
            for (ours, theirs) in ours.items().iter().zip(theirs.items()) {
                let [ours, theirs] = [ours, theirs].map(|line| line.bytes().escape_ascii());
                assert_eq!(ours.to_string(), theirs.to_string(), "{kind}, seed {seed}");
            }
        }
    }
}

#[test]
fn snippets_give_what_they_give_in_redis() {
    let servers = levee_and_redis();
    let mut clients = servers.each_ref().map(Server::connect);
    for snippet in SNIPPETS.lines().filter(|line| !line.is_empty() && !line.starts_with("--")) {
        let [ours, theirs] = clients.each_mut().map(|client| outcome(client, "", snippet));
        assert_eq!(ours, theirs, "{snippet}");
    }
}

#[test]
fn random_json_is_treated_as_in_redis() {
    assert_random_cases_match_redis(&[
        "json_encoding",
        "json_round_trips",
        "damaged_json",
        "json_tokens",
    ]);
}

#[test]
fn random_message_pack_is_treated_as_in_redis() {
    assert_random_cases_match_redis(&[
        "message_packing",
        "message_pack_round_trips",
        "damaged_message_pack",
    ]);
}

#[test]
fn random_structs_and_bits_are_treated_as_in_redis() {
    assert_random_cases_match_redis(&[
        "struct_sizes",
        "struct_packing",
        "struct_unpacking",
        "bits",
    ]);
}

#[test]
fn a_json_setting_lasts_for_one_run() {
    let server = Server::start();
    let mut client = server.connect();
    let change = "cjson.encode_number_precision(2)";
    for (setup, expected) in [(change, "0.33"), ("", "0.33333333333333")] {
        assert_eq!(
            eval(&mut client, &format!("{setup} return cjson.encode(1/3)"), &[]).text(),
            expected
        );
        assert!(eval(&mut client, &format!("{change} error('failed')"), &[]).is_error());
    }
}

#[test]
fn a_large_key_loses_no_value() {
    let server = Server::start();
    let script = "return cjson.decode(cjson.encode({[2^40] = 7, [2] = 1}))['1099511627776']";
    assert_eq!(eval(&mut server.connect(), script, &[]).integer(), 7);
}

#[test]
fn a_result_cannot_outgrow_the_memory_limit() {
    let server = Server::with("--script-max-memory 2mb");
    let mut client = server.connect();
    for (setup, expression) in [
        (FAN_OUT, "cjson.encode(wide)"),
        (FAN_OUT, "cmsgpack.pack(wide)"),
        ("cjson.encode_sparse_array(false, 0)", "cjson.encode({[2^31 - 1] = 1})"),
        ("local s = ('x'):rep(500000)", "struct.pack('sssss', s, s, s, s, s)"),
        ("", "cjson.decode('[' .. ('{},'):rep(100000) .. '1]')"),
        ("", r"cmsgpack.unpack('\221\255\255\255\255' .. ('\128'):rep(100000))"),
    ] {
        let expected = r#"false \"not enough memory\""#;
        assert_eq!(outcome(&mut client, setup, expression), expected, "{expression}");
    }
    assert_eq!(eval(&mut client, "return cjson.encode({1})", &[]).text(), "[1]");
}

#[test]
fn a_long_encoding_can_be_killed() {
    let server = Server::with("--busy-reply-threshold 1 --script-max-memory 1gb");
    let [mut runner, mut killer] = [(); 2].map(|()| server.connect());
    for function in ["cjson.encode", "cmsgpack.pack"] {
        runner.send(&format!("EVAL '{FAN_OUT} return {function}(wide)' 0"));
        wait_until("the script is killed", || !killer.call("SCRIPT KILL").is_error());
        let reply = runner.read().wire();
        assert!(reply.contains("Script killed by user"), "{reply}");
    }
}
