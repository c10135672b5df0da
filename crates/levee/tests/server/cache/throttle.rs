//! `CL.THROTTLE`.

use std::time::{Duration, Instant};

use super::scene::Scene;
use crate::harness::{Server, wait_until};

#[test]
fn the_reply_is_that_of_redis_cell() {
    let mut scene = Scene::of(Server::start());
    let first = "*5\r\n:0\r\n:16\r\n:15\r\n:-1\r\n:2\r\n";
    scene.client.check(&[("CL.THROTTLE user 15 30 60", first)]);
    let rows = [
        ("k 2 1 100 0", "0 3 3 -1 0"),
        ("k 2 1 100 4", "1 3 3 -1 0"),
        ("k 2 1 100", "0 3 2 -1 100"),
        ("k 2 1 100 3", "1 3 2 100 100"),
        ("k 2 1 100 2", "0 3 0 -1 300"),
        ("k 2 1 100", "1 3 0 100 300"),
        ("k 2 1 100 2", "1 3 0 200 300"),
        ("k 2 1 100 0", "0 3 0 -1 300"),
        ("j 0 2 100", "0 1 0 -1 50"),
        ("j 0 2 100", "1 1 0 50 50"),
    ];
    // In a transaction, next to no time passes between them.
    let requests = rows.map(|(words, _)| format!("CL.THROTTLE {words}")).join(";");
    let replies = scene.ask(&format!("MULTI; {requests}; TYPE k; EXEC"));
    assert_eq!(replies, format!("{} string", rows.map(|(_, reply)| reply).join(" ")));
}

#[test]
fn extreme_numbers_get_an_error_or_a_sensible_reply() {
    let mut scene = Scene::of(Server::start());
    // Each of four arguments is either 1 or the largest integer.
    for bits in 0..16 {
        let words = [1, 2, 4, 8].map(|bit| if bits & bit == 0 { 1 } else { i64::MAX }.to_string());
        let reply = scene.client.call(&format!("CL.THROTTLE {bits} {}", words.join(" ")));
        assert!(reply.is_error() || reply.items().iter().all(|it| it.integer() >= -1), "{reply:?}");
    }
}

#[test]
fn the_allowance_returns_with_time_and_the_key_expires() {
    let mut scene = Scene::of(Server::start());
    let (began, mut allowed) = (Instant::now(), 0);
    wait_until("four are allowed", || {
        allowed += usize::from(scene.ask("CL.THROTTLE k 1 10 1").starts_with('0'));
        allowed == 4
    });
    assert!(began.elapsed() >= Duration::from_millis(199));
    scene.until("DBSIZE", "0");
}
