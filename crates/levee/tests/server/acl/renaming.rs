//! `rename-command`.

use super::*;

const RENAMINGS: &str = "\
rename-command FLUSHALL \"\"
rename-command DEBUG \"\"
rename-command CONFIG b840fc02d524045429941cc15f59e41cb7be6c52
rename-command get first
rename-command FIRST Fetch
rename-command strlen get
";

#[test]
fn a_renamed_command_answers_only_to_its_new_name() {
    for launch in both() {
        let server = launch.config(RENAMINGS).start();
        let mut client = server.connect();
        client.check(&[
            ("SET k value", OK),
            ("FLUSHALL", "-ERR unknown command 'FLUSHALL', with args beginning with: \r\n"),
            ("CONFIG HELP", "-ERR unknown command 'CONFIG', with args beginning with: 'HELP' \r\n"),
            ("B840FC02D524045429941CC15F59E41CB7BE6C52 SET timeout 0", OK),
            ("FETCH k", "$5\r\nvalue\r\n"),
            ("FETCH", "-ERR wrong number of arguments for 'get' command\r\n"),
            ("GET k", ":5\r\n"),
            (r#"EVAL 'return redis.call("fetch", "k")' 0"#, "$5\r\nvalue\r\n"),
            (r#"EVAL 'return redis.pcall("flushall").err and 1' 0"#, ":1\r\n"),
            ("MULTI", OK),
            ("fetch k", "+QUEUED\r\n"),
            ("EXEC", "*1\r\n$5\r\nvalue\r\n"),
            ("COMMAND INFO first flushall config", "*3\r\n$-1\r\n$-1\r\n$-1\r\n"),
            ("COMMAND LIST FILTERBY PATTERN flush*", "*1\r\n$7\r\nflushdb\r\n"),
        ]);
        assert!(client.call("b840fc02d524045429941cc15f59e41cb7be6c52 HELP").items().len() > 1);
        assert!(client.call("b840fc02d524045429941cc05f59e41cb7be6c52 HELP").is_error());
        assert_eq!(client.call("COMMAND INFO fetch").items()[0].items()[0].text(), "get");
    }
}

#[test]
fn rules_use_the_declared_name() {
    for launch in both() {
        let server = launch.config(RENAMINGS).start();
        assert!(server.connect().call("ACL SETUSER app +fetch").is_error());
        as_app(&server, "+get +flushall ~k")
            .check(&[("FETCH k", "$-1\r\n"), ("GET k", &no_command("strlen"))]);
    }
}

#[test]
fn a_faulty_renaming_is_refused_without_its_names() {
    for (line, expected) in [
        ("flushal hunter2", "No such command"),
        ("config|set hunter2", "No such command"),
        ("get set", "Target command name already exists"),
        ("get", "takes a command, and a new name"),
        ("get hunter2 # why", "a comment needs a line of its own"),
    ] {
        let output = Launch::levee().config(&format!("\nrename-command {line}")).refusal();
        assert!(output.contains("line 2: ") && output.contains(expected), "{output}");
        assert!(!output.contains("hunter2"), "{output}");
    }
}
