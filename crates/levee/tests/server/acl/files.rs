//! Users in the configuration file, and in the ACL file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

const USERS: &str = "\
user default on >admin ~* &* +@all
user app on >secret ~app:* +@all -@dangerous -debug -cluster|reset (+get %R~shared:*)
user replica on >other +psync +replconf +ping
";

fn with_acl_file(launch: Launch, text: &str) -> Launch {
    launch.file("users.acl", text).flags("--aclfile users.acl")
}

fn list(admin: &mut Client) -> String {
    texts(&admin.call("ACL LIST")).join("\n")
}

#[test]
fn users_load_from_either_file_as_in_redis() {
    let launches = [both().map(|it| it.config(USERS)), both().map(|it| with_acl_file(it, USERS))];
    let listed = launches.into_iter().flatten().map(|launch| {
        let server = launch.start();
        server.connect().check(&[("PING", NOAUTH)]);
        log_in(&server, "app secret").check(&[("GET shared:1", "$-1\r\n"), ("GET x", NO_KEY)]);
        list(&mut log_in(&server, "admin"))
    });
    listed.reduce(|first, other| {
        assert_eq!(first, other);
        first
    });
}

#[test]
fn loading_is_all_or_nothing_and_closes_only_the_clients_of_deleted_users() {
    for launch in both() {
        let server = with_acl_file(launch, USERS).start();
        let [mut admin, mut app, mut replica] =
            ["admin", "app secret", "replica other"].map(|it| log_in(&server, it));
        let (before, changed) = (list(&mut admin), USERS.replace("~app:*", "~new:*"));

        fs::write(server.path("users.acl"), changed.clone() + "user bad +gett\n").unwrap();
        let refusal = admin.round_trip("ACL LOAD");
        assert!(refusal.contains("4: Error in applying operation '+gett'"), "{refusal}");
        assert_eq!(list(&mut admin), before);

        fs::write(server.path("users.acl"), changed.replace("replica", "renamed")).unwrap();
        admin.ok("ACL LOAD");
        app.check(&[("GET app:1", NO_KEY), ("GET new:1", "$-1\r\n")]);
        assert_eq!(replica.read_until_closed(), "");
    }
}

#[test]
fn the_saved_file_is_the_list_of_users() {
    for launch in both() {
        let server = with_acl_file(launch, USERS).start();
        let mut admin = log_in(&server, "admin");
        admin.ok("ACL SETUSER new on >pass &news +select|1 (~k +@read)");
        admin.ok("ACL SAVE");
        let saved = list(&mut admin);
        assert_eq!(server.read("users.acl"), format!("{saved}\n"));
        admin.check(&[("ACL DELUSER new", ":1\r\n"), ("ACL LOAD", OK)]);
        assert_eq!(list(&mut admin), saved);
    }
}

#[test]
fn faulty_users_stop_the_server_from_starting() {
    let config = |text| Launch::levee().config(text);
    let acl_file = |text| with_acl_file(Launch::levee(), text);
    for (launch, expected) in [
        (config("\nuser a -flushal"), "line 2: Error in applying operation '-flushal'"),
        (config("user a\nuser a"), "line 2: Duplicate user 'a' found"),
        (config("user"), "line 1: A line should start with user keyword"),
        (config("user 'a b'"), "line 1: Usernames can't contain spaces"),
        (config("user a\naclfile users.acl"), "line 1: users are declared either here or"),
        (config("aclfile none.acl"), "opening file 'none.acl'"),
        (config("aclfile ."), "not a regular file"),
        (acl_file("# A comment\nusr a"), "users.acl, line 2: A line should start with user"),
        (acl_file("user a (+get\nuser b #12"), "line 1: Unmatched parenthesis"),
        (acl_file("user a (+get\nuser b #12"), "line 2: The password hash must be"),
        (acl_file("user a on # A comment"), "line 1: A comment needs a line of its own"),
    ] {
        let output = launch.refusal();
        assert!(output.contains(expected), "{output}");
    }
}

mod beyond_redis {
    use super::*;

    #[test]
    fn an_acl_file_may_be_written_as_people_type_it() {
        let listed =
            |text: &str| list(&mut log_in(&with_acl_file(Launch::levee(), text).start(), "admin"));
        let typed = format!("\u{feff}# Users\n\n  {}", USERS.replace(" on ", "\tON  ").trim_end());
        assert_eq!(listed(&typed.replace('\n', " \r\n")), listed(USERS));
    }

    /// Redis drops the password, and lets anyone in.
    #[test]
    fn requirepass_holds_if_the_acl_file_has_no_default_user() {
        let server = with_acl_file(Launch::levee(), "user app").flags("--requirepass a").start();
        log_in(&server, "a").ok("ACL LOAD");
        server.connect().check(&[("PING", NOAUTH)]);
    }

    #[test]
    fn a_saved_file_is_closed_to_others() {
        let server = with_acl_file(Launch::levee(), "").start();
        let (path, mut admin) = (server.path("users.acl"), server.connect());
        let mut mode_when_saved = || {
            admin.ok("ACL SAVE");
            path.metadata().unwrap().permissions().mode() & 0o777
        };
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        assert_eq!(mode_when_saved(), 0o640);
        fs::remove_file(&path).unwrap();
        assert_eq!(mode_when_saved(), 0o600);
    }

    #[test]
    fn a_user_that_would_not_load_back_is_not_saved() {
        let server = with_acl_file(Launch::levee(), "user app").start();
        let mut admin = server.connect();
        admin.ok("ACL SETUSER '' on");
        assert!(admin.call("ACL SAVE").is_error());
        assert_eq!(server.read("users.acl"), "user app");
    }

    #[test]
    fn config_rewrite_changes_only_the_lines_of_users_that_have_changed() {
        let flags = "--user flagged on --rename-command KEYS ''";
        let server = Launch::levee().config(&format!("# Users\n{USERS}")).flags(flags).start();
        let mut admin = log_in(&server, "admin");
        admin.ok("ACL SETUSER app resetpass -keys ~quote\"d");
        admin.ok("ACL SETUSER new >pass");
        admin.check(&[("ACL DELUSER replica", ":1\r\n"), ("CONFIG REWRITE", OK)]);
        let text = server.config();
        assert!(text.starts_with("# Users\nuser default on >admin ~* &* +@all\nuser app on san"));

        let restarted = Launch::levee().config(&text).start();
        let mut again = log_in(&restarted, "admin");
        assert_eq!(list(&mut again), list(&mut admin));
        assert!(again.call("KEYS *").is_error());
        admin.ok("CONFIG REWRITE");
        assert_eq!(server.config(), text);
    }

    #[test]
    fn config_rewrite_declares_the_default_user_only_if_requirepass_cannot() {
        let server = Launch::levee().config("requirepass a\n").start();
        let mut admin = log_in(&server, "a");
        for (change, is_declared) in [
            ("CONFIG SET requirepass b", false),
            ("ACL SETUSER default -keys", true),
            ("ACL SETUSER default +@all", false),
        ] {
            admin.check(&[(change, OK), ("CONFIG REWRITE", OK)]);
            assert_eq!(server.config().contains("user default"), is_declared, "{change}");
        }
    }
}
