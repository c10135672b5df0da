//! Hosts in network namespaces, joined by a bridge. They are in a user namespace, so this needs no root.

use std::process::Command;

use super::scene::Helper;
use crate::harness::wait_until;

/// The bridge's host is number 0.
pub struct Network(Vec<Helper>);

pub fn address(host: usize) -> String {
    format!("10.77.0.{}", host + 1)
}

impl Network {
    pub fn with_hosts(count: usize) -> Self {
        let mut network = Self(Vec::new());
        network.add_namespace(Vec::new(), "--user --map-root-user --net");
        network.run(0, "ip link set lo up; ip link add hub type bridge; ip link set hub up");
        network.run(0, &format!("ip address add {}/24 dev hub", address(0)));
        for host in 1..=count {
            network.add_namespace(network.wrapper(0), "--net");
            let id = network.0[host].process().id;
            network.run(0, &format!("ip link add port{host} type veth peer name wire netns {id}"));
            network.run(0, &format!("ip link set port{host} master hub up"));
            network.run(host, &format!("ip address add {}/24 dev wire", address(host)));
            network.run(host, "ip link set wire up");
        }
        network
    }

    fn add_namespace(&mut self, wrapper: Vec<String>, flags: &str) {
        let mut command = Command::new("env");
        command.args(wrapper).arg("unshare").args(flags.split(' ')).args(["sleep", "3600"]);
        let holder = Helper(command.spawn().unwrap());
        let name = format!("/proc/{}/comm", holder.process().id);
        wait_until("it has a namespace", || std::fs::read_to_string(&name).unwrap() == "sleep\n");
        self.0.push(holder);
    }

    /// A command that runs another on a host.
    pub fn wrapper(&self, host: usize) -> Vec<String> {
        let target = self.0[host].process().id;
        let words = format!("nsenter --user --net --preserve-credentials --target {target}");
        words.split(' ').map(String::from).collect()
    }

    #[track_caller]
    pub fn run(&self, host: usize, script: &str) {
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        let status =
            Command::new("env").args(self.wrapper(host)).args(["sh", "-ec", &script]).status();
        assert!(status.unwrap().success(), "{script}");
    }
}
