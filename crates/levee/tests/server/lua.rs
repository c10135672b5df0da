//! The language that scripts are written in, compared with Redis's.
//!
//! Each line of the text files in `lua/` is a snippet. Both servers run it, and must agree on every
//! value that it returns, or on every byte of its error.

mod programs;

use crate::harness::{Launch, Server};

const RUNNER: &[u8] = include_bytes!("lua/runner.lua");

fn compare(snippets: impl IntoIterator<Item: AsRef<str>>) {
    let servers = [Server::start(), Launch::reference().start()];
    let mut clients = servers.each_ref().map(Server::connect);
    for snippet in snippets {
        let snippet = snippet.as_ref();
        let [ours, theirs] = clients.each_mut().map(|client| {
            let outcome = client.call_binary(&[b"EVAL", RUNNER, b"0", snippet.as_bytes()]);
            assert!(!outcome.is_error(), "{snippet}: {}", outcome.wire());
            outcome.bytes().escape_ascii().to_string()
        });
        assert_eq!(ours, theirs, "{snippet}");
    }
}

#[test]
fn numbers_are_as_in_redis() {
    compare(include_str!("lua/numbers.txt").lines());
}

#[test]
fn strings_are_as_in_redis() {
    compare(include_str!("lua/strings.txt").lines());
}

#[test]
fn tables_are_as_in_redis() {
    compare(include_str!("lua/tables.txt").lines());
}

#[test]
fn statements_are_as_in_redis() {
    compare(include_str!("lua/statements.txt").lines());
}

#[test]
fn run_time_errors_are_as_in_redis() {
    compare(include_str!("lua/errors.txt").lines());
}

#[test]
fn syntax_errors_are_as_in_redis() {
    compare(include_str!("lua/syntax.txt").lines());
}

#[test]
fn random_programs_are_as_in_redis() {
    compare((0..1000).map(programs::program));
}

#[test]
fn damaged_programs_are_refused_as_in_redis() {
    compare((0..1000).map(programs::damaged_program));
}

#[test]
fn random_patterns_are_as_in_redis() {
    compare((0..3000).map(programs::pattern_search));
}

#[test]
fn a_new_server_draws_the_numbers_that_redis_does() {
    compare(["return math.random(), math.random(100), math.random(-9, 9)"; 3]);
}
