//! Bloom filters. No Redis that the tests install has them, so the replies are RedisBloom's as its
//! documentation gives them.

mod beyond_redis {
    use crate::harness::{Client, Launch, Server};

    const WRONG_TYPE: &str =
        "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n";
    const OUT_OF_MEMORY: &str = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
    const TOO_LARGE: &str = "-ERR filter would exceed the maximum size\r\n";
    const NOT_FOUND: &str = "-ERR not found\r\n";
    const BAD_DATA: &str = "-ERR received bad data\r\n";

    #[test]
    fn items_are_added_and_found() {
        let server = Server::start();
        server.connect().check(&[
            ("BF.EXISTS f a", ":0\r\n"),
            ("BF.CARD f", ":0\r\n"),
            ("BF.INFO f", NOT_FOUND),
            ("BF.INSERT f NOCREATE ITEMS a", NOT_FOUND),
            ("BF.ADD f a", ":1\r\n"),
            ("BF.ADD f a", ":0\r\n"),
            ("BF.MADD f a b b", "*3\r\n:0\r\n:1\r\n:0\r\n"),
            ("BF.INSERT f CAPACITY 5 ITEMS ITEMS", "*1\r\n:1\r\n"),
            ("BF.MEXISTS f a z ITEMS", "*3\r\n:1\r\n:0\r\n:1\r\n"),
            ("BF.CARD f", ":3\r\n"),
            ("BF.INFO f capacity", "*1\r\n:100\r\n"),
            ("TYPE f", "+MBbloom--\r\n"),
            ("COPY f g", ":1\r\n"),
            ("BF.ADD g z", ":1\r\n"),
            ("BF.EXISTS f z", ":0\r\n"),
            ("GET f", WRONG_TYPE),
            ("SET s v", "+OK\r\n"),
            ("BF.MEXISTS s v", "*1\r\n:0\r\n"),
            ("BF.MADD s v", WRONG_TYPE),
            ("BF.CARD s", WRONG_TYPE),
            ("BF.RESERVE s 0.1 1", WRONG_TYPE),
            ("BF.LOADCHUNK s 1 x", WRONG_TYPE),
        ]);
    }

    #[test]
    fn resp3_has_booleans_and_maps() {
        let server = Server::start();
        let mut client = server.connect();
        client.call("HELLO 3");
        client.check(&[
            ("BF.INSERT f NONSCALING ITEMS a a", "*2\r\n#t\r\n#f\r\n"),
            ("BF.EXISTS f a", "#t\r\n"),
            ("BF.INFO f ITEMS", "%1\r\n+Number of items inserted\r\n:1\r\n"),
            ("BF.INFO f EXPANSION", "%1\r\n+Expansion rate\r\n_\r\n"),
        ]);
        assert_eq!(client.call("MODULE LIST").items()[0].field("name").text(), "bf");
    }

    #[test]
    fn a_full_filter_grows_unless_it_must_not() {
        let server = Server::with("--maxmemory 4mb");
        server.connect().check(&[
            ("BF.INSERT f CAPACITY 1 EXPANSION 3 ITEMS a b", "*2\r\n:1\r\n:1\r\n"),
            ("BF.INFO f FILTERS", "*1\r\n:2\r\n"),
            ("BF.INFO f CAPACITY", "*1\r\n:4\r\n"),
            ("BF.RESERVE n 0.001 1 NONSCALING", "+OK\r\n"),
            ("BF.MADD n a b a", "*3\r\n:1\r\n-ERR non scaling filter is full\r\n:0\r\n"),
            ("BF.ADD n b", "-ERR non scaling filter is full\r\n"),
            ("BF.RESERVE wide 1e-15 20 EXPANSION 32768", "+OK\r\n"),
        ]);
        let mut client = server.connect();
        client.for_each(0..20, |number| format!("BF.ADD wide {number}"));
        client.check(&[("BF.ADD wide more", OUT_OF_MEMORY), ("BF.CARD wide", ":20\r\n")]);
    }

    #[test]
    fn a_bad_request_creates_nothing() {
        let server = Server::with("--maxmemory 100mb");
        server.connect().check(&[
            ("BF.RESERVE f nan 1", "-ERR bad error rate\r\n"),
            ("BF.RESERVE f 0 1", "-ERR (0 < error rate range < 1)\r\n"),
            ("BF.RESERVE f 1 1", "-ERR (0 < error rate range < 1)\r\n"),
            ("BF.RESERVE f 1e-300 1", "-ERR error rate is below 1e-18\r\n"),
            ("BF.RESERVE f 0.1 1.5", "-ERR bad capacity\r\n"),
            ("BF.RESERVE f 0.1 0", "-ERR (capacity should be larger than 0)\r\n"),
            ("BF.RESERVE f 0.1 1 EXPANSION -1", "-ERR bad expansion\r\n"),
            ("BF.RESERVE f 0.1 1 EXPANSION 32769", "-ERR bad expansion\r\n"),
            ("BF.RESERVE f 0.1 1 EXPANSION", "-ERR syntax error\r\n"),
            (
                "BF.RESERVE f 0.1 1 NONSCALING EXPANSION 2",
                "-ERR Nonscaling filters cannot expand\r\n",
            ),
            ("BF.RESERVE f 0.01 1000000000", OUT_OF_MEMORY),
            ("BF.RESERVE f 0.01 100000000000", TOO_LARGE),
            ("BF.INSERT f CAPACITY 9223372036854775807 ITEMS a", TOO_LARGE),
            (
                "BF.INSERT f NOCREATE ITEMS",
                "-ERR wrong number of arguments for 'bf.insert' command\r\n",
            ),
            ("BF.LOADCHUNK f 1 junk", BAD_DATA),
            ("BF.LOADCHUNK f 2 junk", NOT_FOUND),
            ("BF.SCANDUMP f -1", "-ERR invalid iterator\r\n"),
            ("DBSIZE", ":0\r\n"),
            ("BF.RESERVE f 0.9999999999999999 1", "+OK\r\n"),
            ("BF.RESERVE f 0.1 1", "-ERR item exists\r\n"),
            ("BF.INFO f junk", "-ERR Invalid information value\r\n"),
            ("BF.LOADCHUNK f 9223372036854775807 junk", BAD_DATA),
            ("BF.SCANDUMP f 9223372036854775807", "*2\r\n:0\r\n$0\r\n\r\n"),
        ]);
    }

    #[test]
    fn only_a_new_item_disturbs_a_watch() {
        let server = Server::start();
        let mut client = server.connect();
        for (item, expected) in [("a", "*-1\r\n"), ("a", "*0\r\n"), ("b", "*-1\r\n")] {
            client.pipeline(["WATCH f", &format!("BF.ADD f {item}"), "MULTI"]);
            assert_eq!(client.round_trip("EXEC"), expected);
        }
    }

    fn dump(client: &mut Client, key: &str) -> Vec<(i64, Vec<u8>)> {
        let mut iterator = 0;
        Vec::from_iter(std::iter::from_fn(|| {
            let reply = client.call(&format!("BF.SCANDUMP {key} {iterator}"));
            iterator = reply.items()[0].integer();
            (iterator != 0).then(|| (iterator, reply.items()[1].bytes().to_vec()))
        }))
    }

    #[test]
    fn a_dump_loads_into_another_server_that_has_room() {
        let servers = ["", "", "--maxmemory 2mb"].map(Server::with);
        let [mut source, mut target, mut small] = servers.each_ref().map(Server::connect);
        source.ok("BF.RESERVE f 0.001 100 EXPANSION 15000");
        source.for_each(0..500, |number| format!("BF.ADD f {number}"));
        let pieces = dump(&mut source, "f");
        assert!(pieces.len() > 3);

        target.call("BF.ADD f replaced");
        for (iterator, piece) in &pieces {
            let iterator = iterator.to_string();
            let reply = target.call_binary(&[b"BF.LOADCHUNK", b"f", iterator.as_bytes(), piece]);
            assert!(reply.is_status("OK"));
        }
        assert!(dump(&mut target, "f") == pieces);
        assert_eq!(target.call("BF.INFO f"), source.call("BF.INFO f"));
        target.check(&[("BF.MEXISTS f 0 499 replaced", "*3\r\n:1\r\n:1\r\n:0\r\n")]);

        let refusal = small.call_binary(&[b"BF.LOADCHUNK", b"f", b"1", &pieces[0].1]);
        assert_eq!(refusal.wire(), OUT_OF_MEMORY);
    }

    #[test]
    fn the_arguments_of_loadmodule_are_the_defaults() {
        let server = Launch::levee().config("loadmodule /opt/redisbloom.so INITIAL_SIZE 7").start();
        server.connect().check(&[("BF.ADD f a", ":1\r\n"), ("BF.INFO f CAPACITY", "*1\r\n:7\r\n")]);
    }
}
