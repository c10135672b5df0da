//! What a user's requests are allowed, and what is recorded of the rest.

use super::*;
use crate::harness::{Fields, KB, MB};

#[test]
fn a_user_logs_in_with_any_of_its_passwords_while_it_is_on() {
    on_both(|server, admin| {
        const HASH_OF_X: &str = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881";
        let mut client = server.connect();
        for (rules, accepted) in [
            (">x >y +@all", [false, false]),
            ("on", [true, true]),
            ("<y", [true, false]),
            (&format!("!{HASH_OF_X}"), [false, false]),
            ("nopass", [true, true]),
            (&format!("#{HASH_OF_X}"), [true, false]),
            ("resetpass", [false, false]),
        ] {
            admin.ok(&format!("ACL SETUSER app {rules}"));
            let replies = ["x", "y"].map(|it| client.round_trip(&format!("AUTH app {it}")));
            assert_eq!(replies, accepted.map(|it| if it { OK } else { WRONGPASS }), "{rules}");
        }
        client.check(&[
            ("ACL WHOAMI", "$3\r\napp\r\n"),
            ("RESET", "+RESET\r\n"),
            ("ACL WHOAMI", "$7\r\ndefault\r\n"),
        ]);
    });
}

#[test]
fn each_request_of_a_pipeline_is_checked_as_whoever_has_just_logged_in() {
    on_both(|server, admin| {
        admin.ok("ACL SETUSER app on nopass +@all -incr ~app:* %R~shared:*");
        let rows = [
            ("SET other 1", OK),
            ("AUTH app any", OK),
            ("SET app:1 1", OK),
            ("SET other 2", NO_KEY),
            ("SET app:2 2", OK),
            ("SET shared:1 1", NO_KEY),
            ("GET shared:1", "$-1\r\n"),
            ("INCR app:1", &no_command("incr")),
            ("DEL app:1 other", NO_KEY),
            ("DEL app:1", ":1\r\n"),
            ("AUTH default any", OK),
            ("GET other", "$1\r\n1\r\n"),
        ];
        let replies = server.connect().pipeline(rows.map(|(request, _)| request));
        assert_eq!(Vec::from_iter(replies.iter().map(Reply::wire)), rows.map(|(_, reply)| reply));
    });
}

#[test]
fn a_request_must_fit_within_one_selector() {
    on_both(|server, _| {
        as_app(server, "+select|0 +publish &news.* (+@all %R~a) (+@all %W~b)").check(&[
            ("GET a", "$-1\r\n"),
            ("SET b 1", OK),
            ("SET b 1 GET", NO_KEY),
            ("COPY a b", NO_KEY),
            ("PUBLISH news.1 m", ":0\r\n"),
            ("PUBLISH other m", NO_CHANNEL),
            ("SUBSCRIBE news.1", NO_CHANNEL),
        ]);
    });
}

#[test]
fn sorting_by_other_keys_needs_them_all() {
    on_both(|server, _| {
        let denied = |option| {
            format!("-ERR {option} option of SORT denied due to insufficient ACL permissions.\r\n")
        };
        as_app(server, "+@all ~list ~w* (+get ~*)").check(&[
            ("SORT list BY nosort", "*0\r\n"),
            ("SORT list BY w*", &denied("BY")),
            ("SORT_RO list GET w*", &denied("GET")),
            ("SORT list GET #", &denied("GET")),
            ("SORT list NONSENSE GET w*", "-ERR syntax error\r\n"),
            ("SORT list STORE other", NO_KEY),
        ]);
        as_app(server, "+sort %R~*").check(&[("SORT list BY w* GET v*", "*0\r\n")]);
    });
}

#[test]
fn scripts_are_held_to_the_rules_of_their_caller() {
    on_both(|server, admin| {
        let mut app = as_app(server, "+@all -incr ~app:*");
        let failure = |reason| format!("-ERR ACL failure in script: {reason}\r\n");
        let no_incr = failure("User app has no permissions to run the 'incr' command");
        for (call, expected) in [
            ("pcall(\"set\", \"app:1\", 1)", OK),
            ("pcall(\"get\", \"other\")", &failure("No permissions to access a key")),
            ("pcall(\"publish\", \"c\", 1)", &failure("No permissions to access a channel")),
            ("pcall(\"incr\", \"app:1\")", &no_incr),
            ("acl_check_cmd(\"get\", \"app:1\")", ":1\r\n"),
            ("acl_check_cmd(\"get\", \"unlogged\")", "$-1\r\n"),
        ] {
            app.check(&[(&format!("EVAL 'return redis.{call}' 0"), expected)]);
        }
        let expected = ["1 command lua incr app", "1 channel lua c app", "1 key lua other app"];
        assert_eq!(log(admin), expected);

        app.check(&[("EVAL 'return 1' 1 other", NO_KEY)]);
        let sorted = app.round_trip(r#"EVAL 'return redis.call("sort", "app:2", "get", "*")' 0"#);
        assert!(sorted.starts_with("-ERR GET option of SORT denied"), "{sorted}");
    });
}

#[test]
fn denials_are_logged_and_counted() {
    on_both(|server, admin| {
        let mut app = as_app(server, "+@all -config ~app:*");
        let requests = ["GET a", "MGET app:1 a", "CONFIG GET x", "SPUBLISH c m", "MULTI", "GET b"];
        app.pipeline(requests);
        assert!(app.round_trip("EXEC").starts_with("-EXECABORT"));
        app.check(&[("AUTH nobody x", WRONGPASS), ("hello 3 AUTH nobody x", WRONGPASS)]);
        let expected = [
            "1 auth toplevel hello nobody",
            "1 auth toplevel AUTH nobody",
            "1 key multi b app",
            "1 channel toplevel c app",
            "1 command toplevel config|get app",
            "2 key toplevel a app",
        ];
        assert_eq!(log(admin), expected);

        let latest = admin.call("ACL LOG 1");
        let client = latest.items()[0].field("client-info").text().split(' ');
        Fields::new(client, '=').check(&[("user", "app"), ("cmd", "hello"), ("lib-ver", "")]);
        let counts = ["auth", "cmd", "key", "channel"];
        assert_eq!(counts.map(|it| admin.stat(&format!("acl_access_denied_{it}"))), [2, 1, 3, 1]);

        admin.ok("CONFIG SET acllog-max-len 2");
        app.call("GET c");
        assert_eq!(log(admin).len(), 2);
        admin.check(&[("ACL LOG RESET", OK), ("ACL LOG", "*0\r\n")]);
    });
}

#[test]
fn clients_are_listed_and_killed_by_user() {
    on_both(|server, admin| {
        let mut app = as_app(server, "");
        assert_eq!(admin.call("CLIENT LIST").text().matches(" user=app ").count(), 1);
        admin.check(&[
            ("CLIENT KILL USER nobody", "-ERR No such user 'nobody'\r\n"),
            ("CLIENT KILL USER app", ":1\r\n"),
        ]);
        assert_eq!(app.read_until_closed(), "");
    });
}

#[test]
fn generated_passwords_have_the_length_asked_for() {
    on_both(|_, admin| {
        for (bits, digits) in [("", 64), ("1", 1), ("5", 2), ("4096", 1024)] {
            let password = admin.call(&format!("ACL GENPASS {bits}"));
            assert_eq!(password.text().len(), digits);
            assert!(password.bytes().iter().all(u8::is_ascii_hexdigit));
        }
        assert_ne!(admin.round_trip("ACL GENPASS"), admin.round_trip("ACL GENPASS"));
    });
}

mod beyond_redis {
    use super::*;

    #[test]
    fn broadcasts_name_only_the_keys_that_a_user_may_read() {
        let server = Server::start();
        let mut app = as_app(&server, "+@all ~app:* %W~drop:* (%R~shared:*)");
        app.call("HELLO 3");
        app.ok("CLIENT TRACKING ON BCAST");
        server.connect().ok("MSET app:1 1 drop:1 1 secret 1 shared:1 1");
        assert_eq!(texts(&app.read().items()[1]), ["app:1", "shared:1"]);
        server.connect().ok("SET secret 2");
        app.ping();
    }

    #[test]
    fn the_log_is_bounded_in_bytes() {
        let server = Server::with("--acllog-max-len 1000000");
        let padding = "k".repeat(4 * KB);
        let requests = (0..5000).map(|number| format!("GET {number}{padding}"));
        as_app(&server, "+get").pipeline(requests);
        let entries = server.connect().call("ACL LOG 1000000");
        let bytes = entries.items().iter().map(|entry| entry.field("object").bytes().len());
        assert!((4 * MB..8 * MB).contains(&bytes.sum()));
        assert!(entries.items()[0].field("object").text().starts_with("4999k"));
    }

    #[test]
    fn a_user_has_only_so_many_rules() {
        let server = Server::start();
        let mut admin = server.connect();
        for (rule, what) in [(">", "passwords"), ("+select|", "command rules")] {
            let rules = Vec::from_iter((0..4100).map(|number| format!("{rule}{number}")));
            let refusal = admin.round_trip(&format!("ACL SETUSER app {}", rules.join(" ")));
            assert!(refusal.contains("no more than") && refusal.contains(what), "{refusal}");
        }
        assert!(admin.call("ACL SETUSER app '+select|a b'").is_error());
        assert!(admin.call("ACL GETUSER app").is_nil());
    }
}
