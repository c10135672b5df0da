//! Scripts that run for longer than `busy-reply-threshold`.

use rustix::process::Signal;

use super::assert_fails;
use crate::harness::{Client, Launch, Server, wait_until};

const ENDLESS: &str = "EVAL 'while true do pcall(function() while true do end end) end' 0";
const ENDLESS_WRITER: &str = r#"EVAL 'redis.call("set", "a", 1) while true do end' 0"#;
const LIBRARY: &str = "FUNCTION LOAD '#!lua name=l
    redis.register_function(\"spin\", function() while true do end end)'";

const IMPATIENT: &str = "--busy-reply-threshold 10";

fn servers() -> [Server; 2] {
    [1, 2].map(|threads| Server::with(&format!("{IMPATIENT} --threads {threads}")))
}

fn wait_until_busy(client: &mut Client) {
    wait_until("the server is busy", || client.round_trip("PING").starts_with("-BUSY"));
}

#[test]
fn any_client_can_kill_a_script_that_has_not_written() {
    for server in servers() {
        let [mut runner, mut others @ ..] = server.connect_several();
        for killer in 0..others.len() {
            runner.send(ENDLESS);
            runner.send("PING");
            others.iter_mut().for_each(wait_until_busy);
            assert_fails(server.connect().call("EVAL 'return 1' 0"), "BUSY");
            others[killer].ok("SCRIPT KILL");
            assert_fails(runner.read(), "killed by user");
            runner.expect("+PONG");
            others.iter_mut().for_each(Client::ping);
        }
    }
}

#[test]
fn scripts_that_were_waiting_their_turn_get_busy() {
    for server in servers() {
        let mut clients = server.connect_several();
        let mut killer = server.connect();
        clients.iter_mut().for_each(|client| client.send(ENDLESS));
        wait_until("every script has been refused or killed", || {
            killer.call("SCRIPT KILL");
            clients.iter().all(Client::has_input)
        });
        for client in &mut clients {
            let reply = client.read().wire();
            assert!(reply.starts_with("-BUSY") || reply.contains("killed by user"), "{reply}");
            client.ping();
        }
    }
}

#[test]
fn other_clients_are_answered_as_in_redis() {
    let transcript = |server: &Server| {
        let [mut runner, mut other, mut queued, ..] = server.connect_several();
        runner.call(LIBRARY);
        let mut lines = Vec::new();
        for (endless, wrong_kill, kill) in [
            (ENDLESS, "FUNCTION KILL", "SCRIPT KILL"),
            ("FCALL spin 0", "SCRIPT KILL", "FUNCTION KILL"),
        ] {
            queued.check(&[("MULTI", "+OK\r\n"), ("INCR n", "+QUEUED\r\n")]);
            runner.send(endless);
            wait_until_busy(&mut other);
            lines.push(queued.round_trip("EXEC"));
            let requests = ["GET n", "WATCH n", "MULTI", "INCR n", "DISCARD", "MULTI", "INCR n"];
            lines.extend(requests.map(|request| queued.round_trip(request)));
            lines.push(format!("{:.90}", other.round_trip("FUNCTION STATS")));
            lines.extend([wrong_kill, kill].map(|request| other.round_trip(request)));
            lines.push(runner.read().wire());
            lines.extend(["EXEC", "GET n", kill].map(|request| queued.round_trip(request)));
        }
        runner.send(ENDLESS_WRITER);
        wait_until_busy(&mut other);
        lines.extend(["SCRIPT KILL", "FUNCTION KILL"].map(|request| other.round_trip(request)));
        lines
    };
    let expected = transcript(&Launch::reference().flags(IMPATIENT).start());
    for server in servers() {
        for (line, expected) in transcript(&server).iter().zip(&expected) {
            assert_eq!(line, expected);
        }
    }
}

#[test]
fn a_transaction_goes_on_after_its_script_is_killed() {
    for server in servers() {
        let [mut runner, mut killer, ..] = server.connect_several();
        runner.pipeline(["MULTI", "INCR n", ENDLESS, "INCR n"]);
        runner.send("EXEC");
        wait_until_busy(&mut killer);
        killer.ok("SCRIPT KILL");
        let replies = runner.read();
        assert!(replies.items()[1].is_error() && replies.items()[2].integer() == 2, "{replies:?}");
    }
}

#[test]
fn a_script_outlives_its_client_and_blocked_clients_outlast_it() {
    for server in servers() {
        let [mut runner, mut other, mut waiters @ ..] = server.connect_several();
        waiters.iter_mut().for_each(|waiter| waiter.send("BLPOP jobs 0"));
        wait_until("the clients block", || other.stat("blocked_clients") == waiters.len());
        runner.send(ENDLESS);
        wait_until_busy(&mut other);
        drop(runner);
        let [leaver, mut waiters @ ..] = waiters;
        drop(leaver);
        other.ok("SCRIPT KILL");
        wait_until("the script ends", || !other.call("PING").is_error());
        wait_until("both clients are gone", || other.stat("connected_clients") == 4);
        other.call("RPUSH jobs a a a");
        waiters.iter_mut().for_each(|waiter| waiter.expect(r#"*[$"jobs", $"a"]"#));
    }
}

#[test]
fn a_script_that_has_written_ends_only_with_the_server() {
    let endings: [fn(&Server, &mut [Client]); _] = [
        |_, clients| clients[0].send("SHUTDOWN NOSAVE"),
        |_, clients| clients[1].send("SHUTDOWN NOSAVE"),
        |server, _| server.process().signal(Signal::TERM),
    ];
    for end in endings {
        for mut server in servers() {
            let [mut runner, mut others @ ..] = server.connect_several();
            runner.send(ENDLESS_WRITER);
            for other in &mut others {
                wait_until_busy(other);
                assert_fails(other.call("SCRIPT KILL"), "UNKILLABLE");
            }
            end(&server, &mut others);
            assert_eq!(server.wait_for_exit().code(), Some(0));
        }
    }
}
