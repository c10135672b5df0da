//! What a change of a user does to the clients that are already connected.

use super::*;
use crate::harness::wait_until;

#[test]
fn a_change_holds_at_once_on_every_thread() {
    on_both(|server, admin| {
        admin.ok("ACL SETUSER app on nopass +@all ~*");
        let mut clients = server.connect_several();
        clients.iter_mut().for_each(|client| client.ok("AUTH app any"));
        for (rules, expected) in [("resetkeys", NO_KEY), ("~k", OK), ("off", OK)] {
            admin.ok(&format!("ACL SETUSER app {rules}"));
            clients.iter_mut().for_each(|client| client.check(&[("SET k v", expected)]));
        }
        let replies = clients[0].pipeline(["SET k v", "ACL SETUSER app -set", "SET k v"]);
        assert_eq!(replies[2].wire(), no_command("set"));
    });
}

#[test]
fn deleting_a_user_closes_its_clients() {
    on_both(|server, admin| {
        let (mut idle, mut blocked) = (as_app(server, "+@all ~*"), log_in(server, "app any"));
        blocked.send("BLPOP list 0");
        wait_until("it blocks", || admin.stat("blocked_clients") == 1);
        let mut caller = log_in(server, "app any");
        caller.send("ACL DELUSER app app nobody");
        assert_eq!(caller.read_until_closed(), ":1\r\n");
        assert_eq!(idle.read_until_closed() + &blocked.read_until_closed(), "");
        admin.check(&[("RPUSH list a", ":1\r\n"), ("LLEN list", ":1\r\n")]);
    });
}

#[test]
fn a_subscriber_is_closed_only_when_it_loses_a_channel_that_it_has() {
    on_both(|server, admin| {
        for (subscribe, kept_by, lost_by) in [
            ("SUBSCRIBE a1", "&a*", "&b*"),
            ("SSUBSCRIBE a1", "(&a1)", ""),
            ("PSUBSCRIBE a1*", "&a1*", "&a*"),
        ] {
            let mut app = as_app(server, "+@all &*");
            app.call(subscribe);
            admin.ok(&format!("ACL SETUSER app resetchannels {kept_by}"));
            assert_eq!(texts(&app.call("PING")), ["pong", ""]);
            admin.ok(&format!("ACL SETUSER app clearselectors resetchannels {lost_by}"));
            assert_eq!(app.read_until_closed(), "", "{subscribe}");
        }
    });
}

#[test]
fn queued_commands_are_checked_again() {
    on_both(|server, admin| {
        for (request, rules, reason) in [
            ("SET b 1", "resetkeys ~a", "touch the specified keys"),
            ("GET a", "-get", "execute the command or subcommand"),
            ("PUBLISH c m", "resetchannels", "access one of the channels used as arguments"),
        ] {
            let mut app = as_app(server, "+@all ~* &*");
            app.pipeline(["MULTI", request, "SET a 1"]);
            admin.ok(&format!("ACL SETUSER app {rules}"));
            let expected = format!(
                "*2\r\n-NOPERM ACLs rules changed between the moment the transaction was \
                 accumulated and the EXEC call. This command is no longer allowed for the \
                 following reason: no permission to {reason}\r\n+OK\r\n"
            );
            app.check(&[("EXEC", &expected)]);
            assert!(log(admin)[0].contains(" multi "));
        }
        admin.check(&[("EXISTS b", ":0\r\n")]);
    });
}

#[test]
fn a_blocked_client_takes_nothing_once_it_may_not() {
    on_both(|server, admin| {
        for (request, rules, expected) in [
            ("BLPOP from 0", "resetkeys", NO_KEY),
            ("BLMOVE from to LEFT LEFT 0", "resetkeys ~from", NO_KEY),
            ("BLPOP from 0", "-blpop", &no_command("blpop")),
            ("BLPOP from 0", "-get", "*2\r\n$4\r\nfrom\r\n$1\r\na\r\n"),
        ] {
            let mut app = as_app(server, "+@all ~*");
            app.send(request);
            wait_until("it blocks", || admin.stat("blocked_clients") == 1);
            admin.ok(&format!("ACL SETUSER app {rules}"));
            admin.call("RPUSH from a");
            assert_eq!(app.read().wire(), expected);
            assert_eq!(admin.integer("DEL from"), i64::from(expected.starts_with('-')));
            app.ping();
        }
    });
}

#[test]
fn requirepass_is_the_password_of_the_default_user() {
    on_both(|server, admin| {
        admin.ok("ACL SETUSER default >first");
        server.connect().check(&[("PING", NOAUTH), ("AUTH first", OK)]);
        admin.ok("CONFIG SET requirepass second");
        server.connect().check(&[("AUTH first", WRONGPASS), ("AUTH default second", OK)]);
        admin.ok("ACL SETUSER default nopass");
        server.connect().ping();
        admin.ok("ACL SETUSER default off");
        server.connect().check(&[("PING", NOAUTH), ("AUTH default any", WRONGPASS)]);
        admin.ping();
    });
}
