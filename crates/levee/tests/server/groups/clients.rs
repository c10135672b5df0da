//! Clients that were written for Sentinel.

use super::scene::{Etcd, NAME, ask, connect, settled};
use crate::applications::application;
use crate::harness::{Server, wait_until, words};
use crate::real_clients::output_of;

#[test]
fn every_member_names_the_primary_and_announces_a_switch() {
    assert!(Server::start().connect().round_trip("SENTINEL MASTERS").contains("in no group"));
    let etcd = Etcd::start();
    let members = [(); 2].map(|()| etcd.member().start());
    let old = &members[settled(&members)];
    assert_eq!(ask(old, "SENTINEL GET-MASTER-ADDR-BY-NAME other"), "*-1\r\n");
    let mut listeners = members.each_ref().map(connect);
    listeners.iter_mut().for_each(|listener| _ = listener.call("SUBSCRIBE +switch-master"));
    wait_until("it hands over", || {
        ask(old, "FAILOVER");
        listeners[0].has_input()
    });
    let new = members.iter().find(|member| member.port != old.port).unwrap();
    let switch =
        format!("message +switch-master {NAME} 127.0.0.1 {} 127.0.0.1 {}", old.port, new.port);
    listeners.iter_mut().for_each(|listener| assert_eq!(words(&listener.read()), switch));

    let primary = members[settled(&members)].port.to_string();
    for member in &members {
        assert!(
            ask(member, &format!("SENTINEL GET-MASTER-ADDR-BY-NAME {NAME}")).contains(&primary)
        );
        assert!(
            !ask(member, &format!("SENTINEL REPLICAS {NAME}")).contains(&format!(":{primary}"))
        );
    }
}

#[test]
fn redis_py_and_ioredis_follow_a_failover() {
    for program in ["follow_sentinel.py", "follow_sentinel.js"] {
        let etcd = Etcd::start();
        let members = [(); 3].map(|()| etcd.member().start());
        settled(&members);
        let ports = members.each_ref().map(|member| member.port.to_string()).join(" ");
        let mut command = application(program, &members[0]);
        output_of(command.env("MEMBER_PORTS", ports).env("GROUP", NAME));
    }
}
