//! `maxmemory` bounds the process, and costs no key that it need not.

mod beyond_redis {
    use crate::harness::{KB, MB, Server, noise, wait_until};

    const LIMIT: usize = 32 * MB;

    /// A server that is about half full, of keys that could be evicted.
    fn half_full(policy: &str) -> Server {
        let server = Server::with(&format!("--maxmemory {LIMIT} --maxmemory-policy {policy}"));
        let mut client = server.connect();
        for key in 0..160 {
            client.call_binary(&[b"SET", key.to_string().as_bytes(), &noise(100 * KB)]);
        }
        server
    }

    #[test]
    fn large_values_are_freed_as_fast_as_they_are_replaced() {
        let server = Server::with(&format!("--maxmemory {LIMIT}"));
        let mut client = server.connect();
        client.call_binary(&[b"SET", b"a", &noise(5 * MB)]);
        client.pipeline(["COPY a b REPLACE", "APPEND b x"].repeat(60));
        let peak_bytes = server.process().peak_resident_bytes();
        assert!(peak_bytes < 3 * LIMIT, "{peak_bytes}");
    }

    #[test]
    fn a_write_that_fails_or_is_discarded_evicts_nothing() {
        let server = half_full("allkeys-lru");
        let mut client = server.connect();
        assert!(client.call_binary(&[b"SET", b"big", &noise(20 * MB), b"JUNK"]).is_error());
        client.ok("MULTI");
        for _ in 0..20 {
            client.call_binary(&[b"SET", b"big", &noise(MB)]);
        }
        client.ok("DISCARD");
        assert_eq!(client.integer("DBSIZE"), 160);
    }

    #[test]
    fn a_short_request_cannot_grow_a_string_past_the_limit() {
        let grow = format!("SETRANGE big {} x", 20 * MB);
        assert!(half_full("noeviction").connect().call(&grow).is_error());

        let server = half_full("allkeys-lru");
        let mut client = server.connect();
        client.ok("MULTI");
        client.pipeline((0..10).map(|key| format!("SETRANGE big{key} {} x", 20 * MB)));
        let replies = client.call("EXEC");
        assert!(!replies.items()[0].is_error() && replies.items()[9].is_error());
        assert!(client.stat("used_memory") <= LIMIT + LIMIT / 100);
    }

    #[test]
    fn a_transaction_cannot_copy_its_way_far_past_the_limit() {
        let server = Server::with(&format!("--maxmemory {LIMIT}"));
        let mut client = server.connect();
        client.call_binary(&[b"SET", b"big", &noise(10 * MB)]);
        client.ok("MULTI");
        client.pipeline((0..20).map(|key| format!("COPY big {key}")));
        assert!(client.call("EXEC").items()[19].is_error());
        assert!(client.stat("used_memory") < 3 * LIMIT);
    }

    #[test]
    fn the_room_that_deleted_fields_leave_between_others_is_counted() {
        let server = Server::with(&format!("--maxmemory {LIMIT}"));
        let (mut client, value) = (server.connect(), "v".repeat(1000));
        client.for_each(0..20_000, |field| format!("HSET h {field} {value}"));
        client.pipeline((0..20_000).filter(|field| field % 4 > 0).map(|it| format!("HDEL h {it}")));
        wait_until("the room is counted", || {
            client.stat("used_memory") > client.stat("used_memory_dataset") + 6 * MB
        });
    }

    #[test]
    fn databases_that_were_once_used_do_not_crowd_out_every_key() {
        let server = Server::with("--databases 256 --maxmemory 2mb --maxmemory-policy allkeys-lru");
        let mut client = server.connect();
        for db in 0..256 {
            client.ok(&format!("SELECT {db}"));
            let replies = client.pipeline((0..30).map(|key| format!("SET {key} v")));
            assert!(replies.iter().all(|reply| reply.is_status("OK")), "{replies:?}");
        }
    }
}
