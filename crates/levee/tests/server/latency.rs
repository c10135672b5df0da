//! `LATENCY` and `INFO latencystats`.

use std::time::{Instant, SystemTime};

use crate::harness::{Client, Fields, MB, Reply, Server, noise, wait_until};

/// Runs a command that takes milliseconds even in the quickest build.
fn run_slow_command(client: &mut Client) {
    let numbers = (0..50_000).map(|n| format!(" {}", n * 7919 % 50_000));
    client.pipeline(["DEL list", &format!("RPUSH list{}", String::from_iter(numbers))]);
    assert_eq!(client.integer("SORT list STORE list"), 50_000);
}

fn latest(client: &mut Client, event: &str) -> Option<[i64; 3]> {
    let reply = client.call("LATENCY LATEST");
    let row = reply.items().iter().map(Reply::items).find(|row| row[0].text() == event)?;
    Some([1, 2, 3].map(|at| row[at].integer()))
}

/// Each command in a reply to `LATENCY HISTOGRAM` with its calls, once its steps are checked.
fn calls(histograms: &Reply) -> Vec<(&str, i64)> {
    Vec::from_iter(histograms.entries().map(|(name, histogram)| {
        let numbers = histogram.field("histogram_usec").items().iter().map(Reply::integer);
        let (numbers, calls) = (Vec::from_iter(numbers), histogram.field("calls").integer());
        assert!(numbers.iter().zip(&numbers[2..]).all(|(a, b)| a < b), "{histogram:?}");
        assert_eq!(numbers.last(), Some(&calls), "{histogram:?}");
        (name, calls)
    }))
}

#[test]
fn the_monitor_records_nothing_while_it_is_off_or_below_its_threshold() {
    let server = Server::start();
    let mut client = server.connect();
    for threshold in [0, 1_000_000] {
        client.ok(&format!("CONFIG SET latency-monitor-threshold {threshold}"));
        run_slow_command(&mut client);
        client.check(&[
            ("LATENCY LATEST", "*0\r\n"),
            ("LATENCY HISTORY command", "*0\r\n"),
            ("LATENCY GRAPH command", "-ERR No samples available for event 'command'\r\n"),
            ("LATENCY RESET", ":0\r\n"),
        ]);
        let diagnosis = client.call("LATENCY DOCTOR");
        assert_eq!(diagnosis.text().contains("latency-monitor-threshold"), threshold == 0);
    }
}

#[test]
fn a_slow_command_is_a_spike_until_its_event_is_reset() {
    let server = Server::with("--latency-monitor-threshold 1");
    let [mut observer, mut client, ..] = server.connect_several();
    let start = Instant::now();
    run_slow_command(&mut client);
    observer.ok("CONFIG SET latency-monitor-threshold 0");

    let [unix_seconds, latest_ms, longest_ms] = latest(&mut observer, "command").unwrap();
    let now_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    assert!((now_seconds - 60..=now_seconds).contains(&unix_seconds));
    assert!((1..=longest_ms).contains(&latest_ms));
    assert!(longest_ms <= start.elapsed().as_millis() as i64 + 1000);
    let history = observer.round_trip("LATENCY HISTORY command");
    assert!(history.ends_with(&format!("*2\r\n:{unix_seconds}\r\n:{latest_ms}\r\n")), "{history}");
    let graph = observer.call("LATENCY GRAPH command");
    assert!(graph.text().starts_with(&format!("command - high {longest_ms} ms")), "{graph:?}");
    assert!(observer.call("LATENCY DOCTOR").text().contains("command: "));

    observer.check(&[
        ("LATENCY HISTORY COMMAND", "*0\r\n"),
        ("LATENCY RESET nosuch", ":0\r\n"),
        ("LATENCY RESET command nosuch command", ":1\r\n"),
        ("LATENCY HISTORY command", "*0\r\n"),
    ]);
}

#[test]
fn a_fast_command_has_an_event_of_its_own() {
    let server = Server::with("--latency-monitor-threshold 1");
    let (mut client, value) = (server.connect(), noise(8 * MB));
    wait_until("copying the value has taken a millisecond", || {
        client.call_binary(&[b"APPEND", b"k", &value]);
        latest(&mut client, "fast-command").is_some()
    });
}

#[test]
fn a_histogram_counts_every_call_on_every_thread() {
    let server = Server::start();
    let mut clients = server.connect_several();
    for client in &mut clients {
        client.for_each(0..333, |_| "GET k".into());
        client.pipeline(["SET k v", "INCR k", "SET", "CLIENT ID"]);
    }
    let [client, ..] = &mut clients;
    for (names, expected) in [
        ("SET nosuch get incr del", &[("set", 6), ("get", 1998), ("incr", 6)][..]),
        ("client", &[("client|id", 6)]),
        ("client|id client|list", &[("client|id", 6)]),
    ] {
        assert_eq!(calls(&client.call(&format!("LATENCY HISTOGRAM {names}"))), expected);
    }

    client.pipeline(["HELLO 3", "CONFIG RESETSTAT"]);
    let all = client.call("LATENCY HISTOGRAM");
    assert_eq!((all.kind(), calls(&all)), (b'%', vec![("config|resetstat", 1)]));
}

#[test]
fn calls_are_left_out_while_tracking_is_off() {
    let server = Server::with("--latency-tracking no");
    let mut client = server.connect();
    client.pipeline(["GET k", "GET k", "SET k v", "CONFIG SET latency-tracking yes", "GET k"]);
    assert_eq!(calls(&client.call("LATENCY HISTOGRAM get set")), [("get", 1)]);
    assert!(client.info("latencystats").has("latency_percentiles_usec_get"));
    assert!(!client.info("default").has("latency_percentiles_usec_get"));

    client.ok("CONFIG SET latency-tracking no");
    client.check(&[("INFO latencystats", "$16\r\n# Latencystats\r\n\r\n")]);
}

#[test]
fn info_gives_the_percentiles_that_are_asked_for() {
    let server = Server::start();
    let mut client = server.connect();
    client.for_each(0..8, |_| "SORT list".into());
    run_slow_command(&mut client);
    client.ok("CONFIG SET latency-tracking-info-percentiles '0 33.3 100'");

    let info = client.info("all");
    let percentiles = Fields::new(info["latency_percentiles_usec_sort"].split(','), '=');
    let [least, third, most] =
        ["p0", "p33.3", "p100"].map(|name| percentiles[name].parse::<f64>().unwrap());
    assert!(least <= third && third < most && most > 1000.0, "{percentiles:?}");
}
