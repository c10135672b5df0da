//! What the comparison cannot judge of `SORT`.

use crate::harness::{Client, Reply, Server, wait_until};

fn sorted(client: &mut Client, request: &str) -> Vec<String> {
    let text = |item: &Reply| if item.is_nil() { "nil".into() } else { item.text().to_owned() };
    client.call(request).items().iter().map(text).collect()
}

#[test]
fn a_limit_gives_the_same_elements_as_a_whole_sort() {
    let server = Server::start();
    let mut client = server.connect();
    client.for_each(0..3000, |n| format!("RPUSH l {}", n * 7919 % 1000));
    let ascending = Vec::from_iter((0..3000).map(|n| (n / 3).to_string()));
    let descending = Vec::from_iter(ascending.iter().rev().cloned());
    let mut alphabetical = ascending.clone();
    alphabetical.sort();
    for (order, whole) in [("ASC", ascending), ("DESC", descending), ("ALPHA", alphabetical)] {
        for (offset, count) in [(0, 3000), (0, 10), (1234, 500), (2999, 1)] {
            let page = sorted(&mut client, &format!("SORT l {order} LIMIT {offset} {count}"));
            assert_eq!(page, whole[offset..offset + count], "{order} {offset}");
        }
    }
}

#[test]
fn patterns_are_split_at_their_first_star_and_arrow() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        "RPUSH l x",
        "MSET kx-> trailing ->x leading x* stars",
        "HSET kx f one f->g two",
    ]);
    let found = sorted(
        &mut client,
        "SORT l ALPHA GET k*-> GET ->* GET ** GET k*->f GET k*->f->g GET k* GET ##",
    );
    assert_eq!(found, ["trailing", "leading", "stars", "one", "two", "nil", "nil"]);
}

#[test]
fn a_weight_that_has_expired_is_missing() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["RPUSH l a b", "SET wa 1", "SET wb 2 PX 50"]);
    wait_until("b sorts first", || {
        sorted(&mut client, "SORT l BY w* ALPHA GET # GET w*") == ["b", "nil", "a", "1"]
    });
}

#[test]
fn a_number_out_of_range_is_refused_and_nothing_is_stored() {
    let server = Server::start();
    let mut client = server.connect();
    for number in ["1e400", "1e-400", "1e-310"] {
        client.pipeline(["DEL l", "SET kept v", &format!("RPUSH l 1 {number}")]);
        client.check(&[
            ("SORT l STORE kept", "-ERR One or more scores can't be converted into double\r\n"),
            ("GET kept", "$1\r\nv\r\n"),
        ]);
    }
}

mod beyond_redis {
    use super::*;

    #[test]
    fn equal_alphabetical_weights_keep_their_order_across_pages() {
        let server = Server::start();
        let mut client = server.connect();
        client.call("RPUSH l c a d b");
        assert_eq!(sorted(&mut client, "SORT l BY none* ALPHA DESC LIMIT 0 2"), ["c", "a"]);
        assert_eq!(sorted(&mut client, "SORT l BY none* ALPHA DESC LIMIT 2 2"), ["d", "b"]);
    }

    #[test]
    fn a_result_that_cannot_fit_is_refused() {
        let server = Server::with("--maxmemory 32mb");
        let mut client = server.connect();
        client.call("SETRANGE long1 1000000 x");
        client.for_each(0..1000, |_| "RPUSH l 1".into());
        assert!(client.round_trip("SORT l GET long* STORE copies").starts_with("-OOM"));
        assert_eq!(client.integer("EXISTS copies"), 0);
    }
}
