//! `kill -9` and power cuts at seeded moments: while starting, writing, saving and rewriting.
//!
//! `LEVEE_TEST_SEEDS=0..200` runs that many directories under each policy.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicI64, Ordering};
use std::{io, thread};

use fastrand::Rng;

use super::*;
use crate::harness::seeds_or;

const CRASHES_PER_SEED: usize = 12;
const ACCOUNTS: usize = 8;
const STEPS: i64 = 16;

/// The highest values that any client has seen.
#[derive(Default)]
struct Seen {
    transfers: AtomicI64,
    step: AtomicI64,
}

fn connect(server: &Server) -> io::Result<Client> {
    Client::unix(&server.path("levee.sock"))
}

/// Moves an amount between accounts and counts that twice, in a transaction or a script.
fn transfer(client: &mut Client, rng: &mut Rng, seen: &Seen) -> io::Result<()> {
    let (from, to, amount) = (rng.usize(..ACCOUNTS), rng.usize(..ACCOUNTS), rng.u8(..));
    let commands = [
        format!("DECRBY account:{from} {amount}"),
        "APPEND tally x".to_owned(),
        format!("INCRBY account:{to} {amount}"),
        "INCR transfers".to_owned(),
    ];
    let requests = if rng.bool() {
        [&["MULTI".to_owned()], &commands[..], &["EXEC".to_owned()]].concat()
    } else {
        let calls = commands.map(|it| format!("redis.call(\"{}\")", it.replace(' ', "\",\"")));
        vec![format!("EVAL 'return {{{}}}' 0", calls.join(","))]
    };
    let count = client.try_pipeline(&requests)?.last().unwrap().items()[3].integer();
    seen.transfers.fetch_max(count, Ordering::Relaxed);
    Ok(())
}

/// Writes numbers in order, each to another key through another thread.
fn climb(server: &Server, seen: &Seen) -> io::Result<()> {
    let mut clients = [connect(server)?, connect(server)?, connect(server)?];
    loop {
        let step = seen.step.load(Ordering::Relaxed) + 1;
        let request = format!("SET step:{} {step}", step % STEPS);
        assert!(clients[step as usize % 3].try_pipeline(&[request])?[0].is_status("OK"));
        seen.step.store(step, Ordering::Relaxed);
    }
}

fn watch_and_rewrite(client: &mut Client, rng: &mut Rng, seen: &Seen) -> io::Result<()> {
    let extra = rng.choice(["BGREWRITEAOF", "BGREWRITEAOF", "BGSAVE", "PING", "PING", "PING"]);
    let count = number(&client.try_pipeline(&["GET transfers", extra.unwrap()])?[0]);
    seen.transfers.fetch_max(count, Ordering::Relaxed);
    Ok(())
}

fn number(reply: &Reply) -> i64 {
    if reply.is_nil() { 0 } else { reply.integer() }
}

fn numbers(client: &mut Client, prefix: &str, count: usize) -> io::Result<Vec<i64>> {
    let requests = Vec::from_iter((0..count).map(|n| format!("GET {prefix}:{n}")));
    Ok(client.try_pipeline(&requests)?.iter().map(number).collect())
}

/// Checks that the data is that of some one moment, no earlier than `least`, and says which.
fn verify(client: &mut Client, least: [i64; 2]) -> io::Result<[i64; 2]> {
    while client.try_pipeline(&["DBSIZE"])?[0].is_error() {}
    let replies = client.try_pipeline(&["GET transfers", "STRLEN tally", "GET original"])?;
    let [transfers, tally, original] = [0, 1, 2].map(|at| number(&replies[at]));
    assert_eq!((tally, original), (transfers, 1));
    assert_eq!(numbers(client, "account", ACCOUNTS)?.iter().sum::<i64>(), 0);

    let mut steps = numbers(client, "step", STEPS as usize)?;
    steps.sort_unstable();
    let step = *steps.last().unwrap();
    assert_eq!(steps, Vec::from_iter((step - STEPS + 1..=step).map(|it| it.max(0))));
    assert!(transfers >= least[0] && step >= least[1], "{transfers}, {step} < {least:?}");
    Ok([transfers, step])
}

/// Works until the server dies, and returns the last moment that was seen.
fn work(server: &Server, rng: &mut Rng, [transfers, step]: [i64; 2]) -> [i64; 2] {
    let seen = Seen { transfers: transfers.into(), step: step.into() };
    thread::scope(|scope| {
        scope.spawn(|| climb(server, &seen));
        for act in [transfer, transfer, watch_and_rewrite] {
            let (mut rng, seen) = (rng.fork(), &seen);
            scope.spawn(move || {
                let Ok(mut client) = connect(server) else { return };
                while act(&mut client, &mut rng, seen).is_ok() {}
            });
        }
    });
    [seen.transfers.into_inner(), seen.step.into_inner()]
}

fn crash_repeatedly(policy: &str, seed: u64) {
    println!("{policy}, seed {seed}");
    let (disk, rng) = (FaultyDisk::new(), &mut Rng::with_seed(seed));
    let mut server = Server::start();
    server.connect().ok("SET original 1");
    server.shut_down("SAVE");
    let flags = format!("{LOGGING} --appendfsync {policy} --unixsocket levee.sock");
    let (launch, mut least) = (disk.launch(&flags).in_dir_of(&server), [0, 0]);

    for crash in 0..CRASHES_PER_SEED {
        let calls = if crash == 0 || rng.u8(..5) == 0 { rng.usize(..14) } else { rng.usize(..90) };
        _ = fs::remove_file(server.path("levee.sock"));
        server = FaultyDisk::doom(launch.clone(), calls).spawn(0);
        wait_until("it listens", || server.has_exited() || connect(&server).is_ok());
        if let Ok(loaded) = connect(&server).and_then(|mut client| verify(&mut client, least)) {
            let seen = work(&server, rng, loaded);
            least = if policy == "always" { seen } else { loaded };
        }
        assert_eq!(server.wait_for_exit().signal(), Some(libc::SIGKILL));
        if rng.bool() {
            disk.cut_power(&server, rng);
        }
    }
    server = launch.load();
    verify(&mut server.connect(), least).unwrap();
    server.restart_with("--appendonly no");
    verify(&mut server.connect(), [0, 0]).unwrap();
}

fn crash_under(policy: &str, seeds: u64) {
    seeds_or(0..seeds).for_each(|seed| crash_repeatedly(policy, seed * 10 + policy.len() as u64));
}

#[test]
fn under_always_nothing_that_was_seen_is_lost() {
    crash_under("always", 10);
}

#[test]
fn under_everysec_a_prefix_of_whole_transactions_is_kept() {
    crash_under("everysec", 4);
}

#[test]
fn under_no_a_prefix_of_whole_transactions_is_kept() {
    crash_under("no", 3);
}

#[test]
fn turning_the_log_off_in_a_transaction_leaves_no_half_of_it() {
    let mut server = Server::with(LOGGING);
    let off = "CONFIG SET appendonly no";
    server.connect().pipeline(["SET before 1", "MULTI", "SET a 1", off, "SET b 1", "EXEC"]);
    server.restart();
    server.connect().check(&[("KEYS *", "*1\r\n$6\r\nbefore\r\n")]);
}
