//! One fault at a time.

use super::scene::{Etcd, ask, connect, restart, says, settled, write};
use crate::harness::{Launch, Server, free_port, wait_until};

fn members(etcd: &Etcd, count: usize, flags: &str) -> Vec<Server> {
    (0..count).map(|_| etcd.member().flags(flags).start()).collect()
}

#[test]
fn a_primary_that_is_killed_and_restarts_empty_is_replaced_and_loses_nothing() {
    let etcd = Etcd::start();
    let mut members = members(&etcd, 3, "");
    settled(&members);
    write(&members, "SET k kept");
    let first = settled(&members);
    restart(&mut members[first]);
    assert!(!ask(&members[first], "GET k").starts_with("$-1"), "it must not pass for the primary");
    wait_until("another is elected", || members.iter().any(|it| says(it, "role:master")));
    settled(&members);
    members.iter().for_each(|member| assert_eq!(ask(member, "GET k"), "$4\r\nkept\r\n"));
}

#[test]
fn a_write_is_answered_only_once_a_stopped_replica_has_been_recorded_as_out() {
    let etcd = Etcd::start();
    let members = members(&etcd, 2, "");
    let primary = settled(&members);
    let mut writer = connect(&members[primary]);
    let frozen = (etcd.helper.process().freeze(), members[1 - primary].process().freeze());
    writer.send("SET k v");
    let is_cut_off = |reply: String| reply.starts_with("-MASTERDOWN");
    // Requests that come before the lease lapses wait as the write does.
    wait_until("its lease has lapsed", || {
        let mut probe = connect(&members[primary]);
        probe.send("GET k");
        std::thread::sleep(std::time::Duration::from_millis(50));
        probe.has_input() && is_cut_off(probe.read().wire())
    });
    assert!(!writer.has_input() || is_cut_off(writer.read().wire()));
    assert_eq!(ask(&members[primary], "SENTINEL MASTERS"), "*0\r\n");
    assert!(says(&members[primary], "group_etcd_status:down"));

    drop(frozen.0);
    wait_until("it goes on alone", || ask(&members[primary], "SET k again") == "+OK\r\n");
    assert!(says(&members[primary], "group_in_sync_replicas:0"));
}

#[test]
fn without_group_sync_a_write_is_answered_before_the_replica_has_it() {
    let etcd = Etcd::start();
    let members = members(&etcd, 2, "--group-sync no");
    // Only within its lease, which a busy machine may let lapse first.
    wait_until("one is answered", || {
        let primary = settled(&members);
        // Without etcd the replica stays in sync, so under `group-sync` no reply could come.
        let _frozen = (etcd.helper.process().freeze(), members[1 - primary].process().freeze());
        ask(&members[primary], "SET k v") == "+OK\r\n"
    });
    wait_until("the replica has it too", || {
        members.iter().all(|it| ask(it, "GET k") == "$1\r\nv\r\n")
    });
}

#[test]
fn a_primary_that_a_script_holds_up_keeps_its_replica_in_sync_and_is_replaced() {
    let etcd = Etcd::start();
    let members = members(&etcd, 2, "");
    let primary = settled(&members);
    let mut stuck = connect(&members[primary]);
    stuck.send("EVAL 'while true do end' 0");
    wait_until("the other takes over", || says(&members[1 - primary], "role:master"));
}

#[test]
fn under_min_replicas_to_write_a_write_with_one_copy_is_never_answered() {
    let etcd = Etcd::start();
    let members = members(&etcd, 2, "--min-replicas-to-write 1");
    write(&members, "SET k v");
    let primary = settled(&members);
    let _frozen = members[1 - primary].process().freeze();
    assert!(ask(&members[primary], "SET k w").starts_with("-NOREPLICAS"));
    assert!(ask(&members[primary], "GET k").starts_with('$'));
}

#[test]
fn without_etcd_a_healthy_group_goes_on_and_it_restores_a_record_that_was_lost() {
    let etcd = Etcd::start();
    let members = members(&etcd, 3, "");
    let (primary, url) = (settled(&members), etcd.url.clone());
    drop(etcd);
    wait_until("they notice", || members.iter().all(|it| says(it, "group_etcd_status:down")));
    let started = std::time::Instant::now();
    wait_until("longer than any lease has passed", || {
        write(&members[primary..=primary], "INCR n");
        started.elapsed().as_secs() > 3
    });
    let newcomer = Etcd::member_of(&url).start();
    let _etcd = Etcd::start_at(&url, &[]);
    wait_until("they notice", || members.iter().all(|it| says(it, "group_etcd_status:up")));
    settled(members.iter().chain([&newcomer]));
    let counts = Vec::from_iter(members.iter().map(|member| ask(member, "GET n")));
    assert!(counts.iter().all(|count| *count == counts[primary] && !count.starts_with("$-1")));
}

#[test]
fn a_group_that_is_all_lost_waits_for_every_member_and_takes_the_one_with_data() {
    let etcd = Etcd::start();
    let mut members = members(&etcd, 2, "");
    write(&members, "SET k old");
    let primary = settled(&members);
    assert_eq!(ask(&members[primary], "SAVE"), "+OK\r\n");
    write(&members, "SET k saved");
    assert_eq!(ask(&members[1 - primary], "SAVE"), "+OK\r\n");
    let frozen = etcd.helper.process().freeze();
    members.iter_mut().for_each(Server::kill);
    drop(frozen);
    restart(&mut members[primary]);
    wait_until("it waits", || members[primary].output().contains("is waiting for"));
    // Saving old data again does not make it fresh.
    let mut operator = connect(&members[primary]);
    operator.send("SHUTDOWN SAVE");
    operator.read_until_closed();
    restart(&mut members[primary]);
    wait_until("it waits", || members[primary].output().contains("is waiting for"));
    assert!(says(&members[primary], "role:slave"));
    restart(&mut members[1 - primary]);
    settled(&members);
    members.iter().for_each(|member| assert_eq!(ask(member, "GET k"), "$5\r\nsaved\r\n"));
}

#[test]
fn an_operator_can_promote_a_member_only_while_the_primary_is_gone() {
    let etcd = Etcd::start();
    let mut primary = etcd.member().start();
    write(std::slice::from_ref(&primary), "SET k v");
    let unelectable = etcd.member().flags("--replica-priority 0").start();
    settled([&primary, &unelectable]);
    assert!(ask(&unelectable, "REPLICAOF NO ONE").contains("the group has a primary"));
    assert!(ask(&unelectable, "REPLICAOF 127.0.0.1 1").contains("follows the group's primary"));
    primary.kill();
    wait_until("it is accepted", || ask(&unelectable, "REPLICAOF NO ONE") == "+OK\r\n");
    settled([&unelectable]);
    assert_eq!(ask(&unelectable, "APPEND k v"), ":2\r\n");
}

#[test]
fn members_log_in_to_each_other_and_use_any_etcd_that_answers() {
    let etcd = Etcd::start();
    let flags =
        format!("--requirepass sesame --etcd http://127.0.0.1:{},{}", free_port(), etcd.url);
    let members = members(&etcd, 2, &flags);
    wait_until("both are in sync", || {
        members.iter().all(|it| it.output().contains("In sync: [127"))
    });
    assert!(ask(&members[0], "SENTINEL MASTERS").starts_with("-NOAUTH"));
}

#[test]
fn settings_that_cannot_make_a_group_are_refused() {
    let etcd = format!("--etcd http://127.0.0.1:{}", free_port());
    for (flags, reason) in [
        ("--group a".into(), "need each other"),
        (format!("{etcd} --group 'a b'"), "letters, digits"),
        ("--group a --etcd 127.0.0.1:2379".into(), "URLs such as"),
        (format!("{etcd} --group a --replicaof 127.0.0.1 1"), "remove 'replicaof'"),
        ("--group a --etcd http://etcd.invalid:2379".into(), "bound to loopback"),
        (format!("{etcd} --group a --bind 0.0.0.0"), "replica-announce-ip"),
    ] {
        let refusal = Launch::levee().flags(&flags).refusal();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
