//! Clients cannot tell that the server has more than one thread.
//!
//! Each test uses enough keys to span shards, and enough clients to occupy every event loop.

use std::sync::Barrier;
use std::thread;

use fastrand::Rng;

use crate::harness::{Client, Reply, Server};

const CLIENTS: usize = 8;
const ROUNDS: usize = 300;
const KEYS: usize = 16;

/// Runs `work` on every client at once. Each is told its number.
fn race<T: Send>(server: &Server, work: impl Fn(usize, &mut Client) -> T + Sync) -> Vec<T> {
    let clients = [(); CLIENTS].map(|()| server.connect());
    let (start, work) = (&Barrier::new(CLIENTS), &work);
    thread::scope(|scope| {
        let threads = Vec::from_iter(clients.into_iter().enumerate().map(|(n, mut client)| {
            scope.spawn(move || {
                start.wait();
                work(n, &mut client)
            })
        }));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Half the clients send `writes` again and again, while the rest `check` the replies to `read`.
fn race_readers(
    server: &Server,
    writes: impl Fn(&mut Rng) -> Vec<String> + Sync,
    read: &str,
    check: impl Fn(&Reply) + Sync,
) {
    // Pipelines keep the event loops busy at the same time, rather than waiting on the network.
    race(server, |n, client| {
        let mut rng = Rng::with_seed(n as u64);
        for _ in 0..ROUNDS {
            if n < CLIENTS / 2 {
                let replies = client.pipeline((0..4).flat_map(|_| writes(&mut rng)));
                assert!(!replies.iter().any(Reply::is_error), "{replies:?}");
            } else {
                client.pipeline([read; 4]).iter().for_each(&check);
            }
        }
    });
}

fn all_keys() -> String {
    (0..KEYS).map(|n| format!(" key:{n}")).collect()
}

/// The arguments of an `MSET` of every key, in an order that would deadlock careless locking.
fn all_keys_set_to(value: impl std::fmt::Display, rng: &mut Rng) -> String {
    let mut pairs = Vec::from_iter((0..KEYS).map(|n| format!(" key:{n} {value}")));
    rng.shuffle(&mut pairs);
    pairs.concat()
}

fn assert_all_equal(values: &Reply) {
    assert!(values.items().iter().all(|value| *value == values.items()[0]), "torn: {values:?}");
}

#[test]
fn incr_hands_out_each_number_once() {
    let server = Server::start();
    let replies = race(&server, |_, client| {
        Vec::from_iter((0..ROUNDS).flat_map(|_| client.pipeline(["INCR n"; 8])))
    });
    let mut numbers = Vec::from_iter(replies.iter().flatten().map(Reply::integer));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(1..=(CLIENTS * ROUNDS * 8) as i64));
}

#[test]
fn mget_never_sees_half_an_mset_or_half_a_del() {
    let writes = |rng: &mut Rng| match rng.u32(..100) {
        0..20 => vec![format!("DEL{}", all_keys())],
        value => vec![format!("MSET{}", all_keys_set_to(value, rng))],
    };
    race_readers(&Server::start(), writes, &format!("MGET{}", all_keys()), assert_all_equal);
}

#[test]
fn mget_never_sees_half_a_transaction() {
    let writes = |_: &mut Rng| {
        let increments = (0..KEYS).map(|n| format!("INCR key:{n}"));
        ["MULTI".into()].into_iter().chain(increments).chain(["EXEC".into()]).collect()
    };
    race_readers(&Server::start(), writes, &format!("MGET{}", all_keys()), assert_all_equal);
}

#[test]
fn a_key_being_renamed_always_has_exactly_one_name() {
    let server = Server::start();
    server.connect().ok("SET key:0 v");
    let exists = format!("EXISTS{}", all_keys());
    race(&server, |n, client| {
        let mut rng = Rng::with_seed(n as u64);
        for _ in 0..ROUNDS {
            // Whichever name the key has, one of these is likely to find it.
            let renames =
                (0..KEYS).map(|from| format!("RENAME key:{from} key:{}", rng.usize(..KEYS)));
            if n < CLIENTS / 2 {
                client.pipeline(renames);
            } else {
                let replies = client.pipeline([&exists, "DBSIZE", "KEYS *"]);
                assert_eq!([replies[0].integer(), replies[1].integer()], [1, 1]);
                assert_eq!(replies[2].items().len(), 1);
            }
        }
    });
}

#[test]
fn msetnx_has_one_winner() {
    let server = Server::start();
    let results = race(&server, |n, client| {
        // A loser must not leave its own key behind.
        let attempt = |round| format!("MSETNX own:{round}:{n} v shared:{round} {n}");
        Vec::from_iter((0..ROUNDS).map(|round| client.integer(&attempt(round))))
    });
    let mut client = server.connect();
    for round in 0..ROUNDS {
        let winners = (0..CLIENTS as i64).zip(&results).filter(|(_, won)| won[round] == 1);
        let stored = client.integer(&format!("GET shared:{round}"));
        assert_eq!(Vec::from_iter(winners.map(|(n, _)| n)), [stored], "round {round}");
    }
    assert_eq!(client.integer("DBSIZE"), 2 * ROUNDS as i64);
}

#[test]
fn transfers_under_watch_keep_their_sum() {
    let server = Server::start();
    server.connect().ok(&format!("MSET{}", all_keys_set_to(100, &mut Rng::with_seed(0))));
    let audit = format!("MGET{}", all_keys());

    let commits = race(&server, |n, client| {
        let mut rng = Rng::with_seed(n as u64);
        let transfer = |_: &usize| {
            let from = rng.usize(..KEYS);
            let to = (from + rng.usize(1..KEYS)) % KEYS;
            let replies = client.pipeline([&format!("WATCH key:{from} key:{to}"), &audit]);
            let balances = Vec::from_iter(replies[1].items().iter().map(Reply::integer));
            assert_eq!(balances.iter().sum::<i64>(), 100 * KEYS as i64);

            let debit = format!("SET key:{from} {}", balances[from] - 7);
            let credit = format!("SET key:{to} {}", balances[to] + 7);
            !client.pipeline(["MULTI", &debit, &credit, "EXEC"])[3].is_nil()
        };
        (0..ROUNDS).filter(transfer).count()
    });
    assert!(commits.iter().sum::<usize>() >= ROUNDS, "only {commits:?} committed");
}

#[test]
fn a_reader_sees_one_database_or_the_other_during_swapdb() {
    let server = Server::start();
    let mut client = server.connect();
    for db in [0, 1] {
        client.ok(&format!("SELECT {db}"));
        client.ok(&format!("MSET{}", all_keys_set_to(db, &mut Rng::with_seed(0))));
    }
    race_readers(
        &server,
        |_| vec!["SWAPDB 0 1".into()],
        &format!("MGET{}", all_keys()),
        |values| {
            assert!(!values.items()[0].is_nil());
            assert_all_equal(values);
        },
    );
}

#[test]
fn a_reader_sees_all_the_keys_or_none_during_a_flush() {
    let writes = |rng: &mut Rng| {
        let flush = *rng.choice(&["FLUSHALL", "FLUSHALL ASYNC", "FLUSHDB"]).unwrap();
        vec![flush.into(), format!("MSET{}", all_keys_set_to("v", rng))]
    };
    race_readers(&Server::start(), writes, &format!("EXISTS{}", all_keys()), |count| {
        assert!([0, KEYS as i64].contains(&count.integer()), "{count:?}");
    });
}
