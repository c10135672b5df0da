//! How bytes become requests, and what happens when they cannot.

use std::thread;
use std::time::Duration;

use crate::harness::{KB, MB, Server, encode, noise};

#[test]
fn inline_commands_are_split_into_words_as_typed() {
    let server = Server::start();
    let mut client = server.connect();
    for (line, expected) in [
        ("PING\r\n", "+PONG\r\n"),
        ("ping\n", "+PONG\r\n"),
        ("  ECHO \t spaced  \r\n", "$6\r\nspaced\r\n"),
        ("ECHO \"two words\"\r\n", "$9\r\ntwo words\r\n"),
        ("ECHO \"\\x41\\n\\\"\"\r\n", "$3\r\nA\n\"\r\n"),
        ("ECHO 'it\\'s \\n'\r\n", "$7\r\nit's \\n\r\n"),
        ("ECHO \"\"\r\n", "$0\r\n\r\n"),
        ("\r\n\n   \r\n*0\r\n*-1\r\nECHO after-nothing\r\n", "$13\r\nafter-nothing\r\n"),
    ] {
        client.write(line);
        assert_eq!(client.read().wire(), expected, "{line:?}");
    }
}

#[test]
fn a_pipeline_may_be_split_at_any_byte() {
    let server = Server::start();
    let mut client = server.connect();
    let pipeline =
        [encode(["SET", "k", "a\r\n$1\r\n"]), b"APPEND k \"b c\"\r\n".into(), encode(["GET", "k"])];
    let expected = ["+OK\r\n", ":10\r\n", "$10\r\na\r\n$1\r\nb c\r\n"];
    let pipeline = pipeline.concat();

    let in_two = (1..pipeline.len()).map(|cut| vec![&pipeline[..cut], &pipeline[cut..]]);
    for pieces in in_two.chain([pipeline.chunks(1).collect()]) {
        for piece in &pieces {
            client.write(piece);
            // Makes it likely that each piece is read alone. The replies must not depend on it.
            thread::sleep(Duration::from_millis(1));
        }
        let replies = expected.map(|_| client.read().wire());
        assert_eq!(replies, expected, "first piece of {} bytes", pieces[0].len());
    }
}

#[test]
fn a_client_that_has_finished_writing_still_gets_its_replies() {
    let server = Server::start();
    let mut client = server.connect();
    client.write("setnx k2 1\n incr k2\n get k2\n");
    client.finish_writing();
    assert_eq!(client.read_until_closed(), ":1\r\n:2\r\n$1\r\n2\r\n");
}

#[test]
fn a_request_cut_short_is_not_run() {
    let server = Server::start();
    for cut_short in ["SET k v", "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\nv"] {
        let mut client = server.connect();
        client.write(cut_short);
        client.finish_writing();
        assert_eq!(client.read_until_closed(), "", "{cut_short:?}");
    }
    assert_eq!(server.connect().integer("DBSIZE"), 0);
}

#[test]
fn nothing_runs_after_quit() {
    let server = Server::start();
    let mut client = server.connect();
    client.write("PING\r\nQUIT\r\nSET k v\r\n");
    assert_eq!(client.read_until_closed(), "+PONG\r\n+OK\r\n");
    assert_eq!(server.connect().integer("DBSIZE"), 0);
}

#[test]
fn a_broken_frame_closes_only_its_own_connection() {
    let server = Server::start();
    let mut bystanders = server.connect_several();
    let endless_line = "1".repeat(70 * KB);
    for (frame, error) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*\r\n", "invalid multibulk length"),
        ("*+1\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*1\r\nPING\r\n", "expected '$', got 'P'"),
        ("*1\r\n*1\r\n", "expected '$', got '*'"),
        ("*1\r\n$x\r\n", "invalid bulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n$99999999999999999999\r\n", "invalid bulk length"),
        ("ECHO \"open\r\n", "unbalanced quotes in request"),
        ("ECHO 'a'b\r\n", "unbalanced quotes in request"),
        (&endless_line, "too big inline request"),
        (&format!("*{endless_line}"), "too big mbulk count string"),
        (&format!("*1\r\n${endless_line}"), "too big bulk count string"),
    ] {
        let mut client = server.connect();
        client.write_unwelcome(format!("PING\r\n{frame}"));
        let expected = format!("+PONG\r\n-ERR Protocol error: {error}\r\n");
        assert_eq!(client.read_until_closed(), expected, "{frame:.40}");
        bystanders.iter_mut().for_each(|bystander| bystander.ping());
    }
}

#[test]
fn nothing_runs_after_a_broken_frame() {
    let server = Server::start();
    let mut client = server.connect();
    client.write("SET before v\r\n*x\r\nSET after v\r\n");
    client.read_until_closed();
    server.connect().check(&[("KEYS *", "*1\r\n$6\r\nbefore\r\n")]);
}

#[test]
fn an_http_request_runs_no_command() {
    let server = Server::start();
    for head in
        ["POST / HTTP/1.1", "GET / HTTP/1.1\r\nHost: localhost", "PUT / HTTP/1.1\r\nhost: a"]
    {
        let mut client = server.connect();
        client.write(format!("{head}\r\nContent-Length: 9\r\n\r\nSET k v\r\n"));
        client.read_until_closed();
        assert_eq!(server.connect().integer("DBSIZE"), 0, "{head}");
    }
}

#[test]
fn a_long_pipeline_sent_before_any_read_finishes_in_order() {
    // Requests and replies both come to more than the kernel buffers between the two ends.
    const ROUNDS: usize = 20_000;
    let server = Server::start();
    let mut client = server.connect();
    let padding = "x".repeat(KB);
    client.write([encode(["INCR", "n"]), encode(["ECHO", &padding])].concat().repeat(ROUNDS));
    for round in 1..=ROUNDS {
        assert_eq!(client.read().integer(), round as i64);
        assert_eq!(client.read().text(), padding);
    }
}

#[test]
fn large_values_come_back_unchanged() {
    let server = Server::start();
    let mut client = server.connect();
    for len in [16 * KB - 1, 64 * KB + 1, MB, 3 * MB + 17, 20 * MB] {
        let value = noise(len);
        assert!(client.call_binary(&[b"SET", b"k", &value]).is_status("OK"));
        assert!(client.call("GET k").bytes() == value, "{len} bytes");
    }
}

#[test]
fn a_reply_under_way_keeps_the_value_that_it_began_with() {
    let server = Server::start();
    let (mut reader, mut writer) = (server.connect(), server.connect());
    let value = noise(20 * MB);
    writer.call_binary(&[b"SET", b"k", &value]);

    reader.send("GET k");
    reader.socket().peek_sender().expect("the reply begins");
    assert_eq!(writer.integer(&format!("SETRANGE k {} changed", 19 * MB)), value.len() as i64);
    assert_eq!(writer.integer("DEL k"), 1);
    assert!(reader.read().bytes() == value);
}

#[test]
fn a_request_may_have_many_arguments() {
    let server = Server::start();
    let mut client = server.connect();
    let pairs: String = (0..20_000).map(|n| format!(" key:{n} {n}")).collect();
    client.ok(&format!("MSET{pairs}"));
    client.check(&[("DBSIZE", ":20000\r\n"), ("GET key:19999", "$5\r\n19999\r\n")]);
}
