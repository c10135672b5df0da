//! Passwords, their hashes and the new names of commands are recorded nowhere.

use super::*;

#[test]
fn no_record_holds_a_secret() {
    let flags = "--slowlog-log-slower-than 0 --loglevel debug --rename-command ECHO hunter2";
    let server = Server::with(flags);
    let (mut client, mut monitor) = (server.connect(), server.connect());
    monitor.ok("MONITOR");
    let replies = client.pipeline([
        "hunter2 text",
        "ACL SETUSER app on >hunter2",
        "ACL SETUSER app <hunter22",
        "ACL SETUSER app #hunter2",
        "ACL SETUSER app (+get >hunter2)",
        "ACL SETUSER app (>hunter2",
        "ACL DRYRUN app AUTH hunter2",
        "ACL DRYRUN app hunter2 text",
        "CONFIG SET requirepass hunter2",
        "CONFIG SET requirepas hunter2",
        "CONFIG SET requirepass my hunter2",
        "AUTH hunter22",
        "AUTH hunter2 app",
        "AUTH hunter2 more",
        "AUTH app hunter2 more",
        "HELLO app hunter2",
        "HELLO 2 AUHT app hunter2",
        "HELLO 2 AUTH hunter2",
        "HELLO 2 SETNAME auth AUTH default hunter2",
        "COMMAND",
        "ACL LOG",
        "SLOWLOG GET 100",
        "PING last",
    ]);
    let mut records = Vec::from_iter(replies.iter().map(Reply::wire));
    while !records.last().is_some_and(|line| line.contains("\"last\"")) {
        records.push(monitor.read().wire());
    }
    records.push(server.output());
    assert!(records.iter().any(|line| line.ends_with("\"echo\" \"text\"\r\n")));
    records.iter().for_each(|record| assert!(!record.contains("hunter2"), "{record}"));
}

#[test]
fn a_faulty_line_is_reported_without_its_password() {
    for rules in
        ["hunter2", "<hunter2", "#hunter2", "(>hunter2)", "(+nosuch >hunter2)", "+on>hunter2"]
    {
        let output = Launch::levee().config(&format!("user app {rules}")).refusal();
        assert!(output.contains("line 1") && !output.contains("hunter2"), "{output}");
    }
}
