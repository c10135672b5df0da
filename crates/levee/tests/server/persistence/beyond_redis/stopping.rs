//! Stopping in the middle of something.

use super::*;

const WRITE: &str = "redis.call(\"set\", \"half\", 1)";

#[test]
fn stopping_during_a_save_or_a_rewrite_keeps_everything() {
    for (flags, job) in [
        (SAVING, "BGSAVE"),
        (SAVING, "BGREWRITEAOF"),
        (LOGGING, "BGSAVE"),
        (LOGGING, "BGREWRITEAOF"),
        ("", "CONFIG SET appendonly yes"),
    ] {
        for signal in [None, Some(Signal::TERM)] {
            let disk = FaultyDisk::new();
            let mut server = disk.launch(flags).load();
            let mut client = server.connect();
            add_bulk(&mut client, 2000);
            disk.stall(HOLD_SNAPSHOT, || assert!(!client.call(job).is_error()));
            client.ok("SET later 1");
            match signal {
                Some(signal) => server.process().signal(signal),
                None => client.send("SHUTDOWN"),
            }
            wait_until("it begins to stop", || server.output().contains("Shutting down"));
            disk.lift(HOLD_SNAPSHOT);
            assert_eq!(server.wait_for_exit().code(), Some(0));
            assert!(!server.path("temp-dump.rdb").exists());
            server.restart_with(if flags.is_empty() { LOGGING } else { "" });
            assert_eq!(server.connect().integer("DBSIZE"), 2001, "{flags} {job}");
        }
    }
}

#[test]
fn every_write_that_was_answered_before_a_stop_is_kept() {
    for flags in [SAVING, LOGGING, ALWAYS] {
        let mut server = Server::with(flags);
        let last_answers = std::thread::scope(|scope| {
            let writers = server.connect_several().map(|mut client| {
                let next = move || Some(client.try_pipeline(&["INCR count"]).ok()?[0].integer());
                scope.spawn(|| std::iter::from_fn(next).last())
            });
            let mut client = server.connect();
            wait_until("they are under way", || client.integer("INCR count") > 100);
            server.process().signal(Signal::TERM);
            writers.map(|writer| writer.join().unwrap())
        });
        assert_eq!(server.wait_for_exit().code(), Some(0));
        server.restart();
        assert!(
            Some(server.connect().integer("GET count")) >= last_answers.into_iter().max().unwrap()
        );
    }
}

#[test]
fn a_signal_ends_a_runaway_script_that_has_not_written_and_saves() {
    let mut server = Server::with(SAVING);
    let mut client = server.connect();
    client.ok("SET key 1");
    run_away(&server, &mut client, "");
    server.process().signal(Signal::TERM);
    assert_eq!(server.wait_for_exit().code(), Some(0));
    server.restart();
    assert_eq!(server.connect().integer("GET key"), 1);
}

#[test]
fn half_of_a_runaway_script_is_never_kept() {
    for threads in ["--threads 1", "--threads 3"] {
        for flags in [SAVING, LOGGING, ALWAYS] {
            let mut server = Launch::levee().flags(flags).flags(threads).load();
            let mut client = server.connect();
            client.pipeline(["SET key 1", "SAVE"]);
            run_away(&server, &mut client, WRITE);
            assert!(server.connect().round_trip("SHUTDOWN").starts_with("-BUSY"));
            server.process().signal(Signal::TERM);
            if flags == SAVING {
                wait_until("the signal is noted", || server.output().contains("Shutting down"));
                server.shut_down("NOSAVE");
            }
            assert_eq!(server.wait_for_exit().code(), Some(0));
            server.restart();
            server.connect().check(&[("KEYS *", "*1\r\n$3\r\nkey\r\n")]);
        }
    }
}

#[test]
fn what_is_answered_during_a_long_script_stays_out_of_the_log() {
    let mut server = Server::with(&format!("{ALWAYS} --threads 1"));
    let [mut runner, mut other, ..] = server.connect_several();
    for _ in 0..2 {
        run_away(&server, &mut runner, "");
        other.call("HELLO 2");
        other.ok("SCRIPT KILL");
        assert!(runner.read().is_error());
        other.integer("INCR count");
    }
    server.restart();
    assert_eq!(server.connect().integer("GET count"), 2);
}

#[test]
fn what_was_answered_just_before_a_runaway_script_is_kept() {
    let mut server = Server::with(&format!("{LOGGING} --threads 1 --busy-reply-threshold 10"));
    let [mut first, mut runner, mut last, mut other, ..] = server.connect_several();
    in_one_turn(&server, || {
        first.send("EVAL 'return redis.call(\"incr\", \"count\")' 0");
        runner.send(&format!("EVAL '{WRITE} while true do end' 0"));
        last.send("EVAL 'return redis.call(\"incr\", \"count\")' 0");
    });
    wait_until("the server is busy", || other.call("PING").is_error());
    let answers = [first, last].map(|mut client| client.read());
    server.shut_down("NOSAVE");
    server.restart();
    let kept = server.connect().integer("INCRBY count 0");
    assert_eq!(kept as usize, answers.iter().filter(|it| !it.is_error()).count());
}
