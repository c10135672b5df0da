//! What clients are told when they probe for replicas or a cluster.

use std::time::{Duration, Instant};

use crate::harness::{Server, wait_until};

const NO_CLUSTER: &str = "-ERR This instance has cluster support disabled\r\n";

#[test]
fn there_is_one_master_and_no_cluster() {
    Server::start().connect().check(&[
        ("ROLE", "*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n"),
        ("READONLY", NO_CLUSTER),
        ("READWRITE", NO_CLUSTER),
        ("ASKING", NO_CLUSTER),
        ("CLUSTER SLOTS", NO_CLUSTER),
        ("CLUSTER KEYSLOT k", NO_CLUSTER),
        ("CLUSTER HELP", NO_CLUSTER),
        ("CLUSTER KEYSLOT", "-ERR wrong number of arguments for 'cluster|keyslot' command\r\n"),
        ("CLUSTER junk", "-ERR unknown subcommand 'junk'. Try CLUSTER HELP.\r\n"),
    ]);
}

#[test]
fn wait_answers_at_once_if_it_need_not_block_or_may_not() {
    Server::start().connect().check(&[
        ("WAIT 0 0", ":0\r\n"),
        ("WAIT -1 0", ":0\r\n"),
        ("WAIT x y", "-ERR value is not an integer or out of range\r\n"),
        ("WAIT 0 1.5", "-ERR timeout is not an integer or out of range\r\n"),
        ("WAIT 0 -1", "-ERR timeout is negative\r\n"),
        ("WAIT 1 9223372036854775807", "-ERR timeout is out of range\r\n"),
        ("EVAL 'return redis.call(ARGV[1], 1, 0)' 0 WAIT", ":0\r\n"),
        ("MULTI", "+OK\r\n"),
        ("WAIT 1 0", "+QUEUED\r\n"),
        ("EXEC", "*1\r\n:0\r\n"),
    ]);
}

#[test]
fn wait_blocks_until_it_times_out_or_is_unblocked() {
    let server = Server::start();
    let (mut waiter, mut other) = (server.connect(), server.connect());
    let start = Instant::now();
    waiter.check(&[("WAIT 1 50", ":0\r\n")]);
    assert!(start.elapsed() >= Duration::from_millis(49));

    let id = waiter.integer("CLIENT ID");
    for (how, reply) in
        [("TIMEOUT", ":0\r\n"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n")]
    {
        waiter.send("WAIT 1 0");
        wait_until("it blocks", || other.stat("blocked_clients") == 1);
        assert_eq!(other.integer(&format!("CLIENT UNBLOCK {id} {how}")), 1);
        assert_eq!(waiter.read().wire(), reply);
    }

    waiter.send("WAIT 1 0");
    wait_until("it blocks", || other.stat("blocked_clients") == 1);
    drop(waiter);
    wait_until("it is forgotten", || other.stat("blocked_clients") == 0);
}
