//! Moving to levee from another server, and back, on the same files.

use super::*;
use crate::harness::Launch;

/// Has `other` and levee take turns with the data, each checking it and adding to it.
fn take_turns(other: Launch, flags: &str) {
    let mut server = other.clone().flags(flags).load();
    for (turn, next) in [Launch::levee(), other, Launch::levee()].into_iter().enumerate() {
        let mut client = server.connect();
        add_every_type(&mut client, &format!("early{turn}"));
        // One turn adds to the increment that the other server began.
        if flags == LOGGING && turn != 2 {
            rewrite(&mut client);
            add_every_type(&mut client, &format!("late{turn}"));
        }
        let expected = contents(&server);
        server.shut_down("");
        server = next.flags(flags).on_copy_of(&server).load();
        assert_holds(&server, &expected);
    }
}

#[test]
fn files_go_both_ways_with_redis_7() {
    take_turns(Launch::reference(), SAVING);
    take_turns(Launch::reference(), LOGGING);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn files_go_both_ways_with_current_redis() {
        take_turns(Launch::current_redis(), SAVING);
        take_turns(Launch::current_redis(), LOGGING);
    }

    #[test]
    fn files_go_both_ways_with_valkey() {
        take_turns(Launch::valkey(), SAVING);
        take_turns(Launch::valkey(), LOGGING);
    }

    #[test]
    fn a_base_of_plain_commands_is_read() {
        let mut redis =
            Launch::reference().flags(LOGGING).flags("--aof-use-rdb-preamble no").load();
        add_every_type(&mut redis.connect(), "plain");
        rewrite(&mut redis.connect());
        let expected = contents(&redis);
        redis.shut_down("");
        assert_holds(&Launch::levee().flags(LOGGING).on_copy_of(&redis).load(), &expected);
    }

    const EXPIRING_FIELDS: [&str; 2] = ["HSET h a 1 b 2", "HEXPIREAT h 4000000000 FIELDS 1 a"];
    const EXPIRIES: (&str, &str) = ("HEXPIRETIME h FIELDS 2 a b", "*2\r\n:4000000000\r\n:-1\r\n");

    #[test]
    fn fields_that_expire_come_from_every_server_and_go_back_in_either_dialect() {
        for source in [Launch::reference(), Launch::current_redis(), Launch::valkey()] {
            let mut server = source.start();
            server.connect().pipeline(EXPIRING_FIELDS);
            let for_valkey = Launch::levee().flags("--rdb-dialect valkey");
            for next in [for_valkey, Launch::valkey(), Launch::levee(), Launch::reference()] {
                server.shut_down("SAVE");
                server = next.on_copy_of(&server).load();
                server.connect().check(&[EXPIRIES]);
            }
        }
    }

    #[test]
    fn the_dialect_applies_to_payloads_too() {
        let (levee, valkey) = (Server::with("--rdb-dialect valkey"), Launch::valkey().start());
        let (mut from, mut to) = (levee.connect(), valkey.connect());
        from.pipeline(EXPIRING_FIELDS);
        let payload = from.call("DUMP h");
        assert!(to.call_binary(&[b"RESTORE", b"h", b"0", payload.bytes()]).is_status("OK"));
        to.check(&[EXPIRIES]);
    }
}
