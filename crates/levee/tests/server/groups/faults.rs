//! Writers that go on through kills, pauses, partitions and handovers.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::network::{Network, address};
use super::scene::{Etcd, ask, connect, restart, settled};
use crate::harness::{Client, Server, seeds_or, wait_until};

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Pause,
    /// From everything.
    Isolate,
    FromEtcd,
    FromMembers,
    HandOver,
}

#[derive(Default)]
struct Writers {
    acknowledged: Mutex<Vec<String>>,
    is_over: AtomicBool,
}

impl Writers {
    /// Offers writes to one member, whatever its role, for as long as the test lasts.
    fn write_to(&self, socket: PathBuf, name: usize) {
        let mut numbers = 0..;
        while !self.is_over.load(Relaxed) {
            if let Ok(mut client) = Client::unix(&socket) {
                for element in numbers.by_ref().map(|number| format!("{name}:{number}")) {
                    let replies = client.try_pipeline(&[format!("SADD all {element}")]);
                    if self.is_over.load(Relaxed)
                        || !replies.is_ok_and(|it| it[0].wire() == ":1\r\n")
                    {
                        break;
                    }
                    self.acknowledged.lock().unwrap().push(element);
                }
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Lets a fault last for longer than any lease, and says whether writes are then acknowledged.
    fn outlast_fault(&self) -> bool {
        let (started, count) = (Instant::now(), || self.acknowledged.lock().unwrap().len());
        let mut before = count();
        wait_until("they go on, or cannot", || {
            if started.elapsed() < Duration::from_millis(2200) {
                before = count();
            }
            count() > before + 20 || started.elapsed().as_secs() > 20
        });
        count() > before + 20
    }
}

fn inflict(
    fault: Fault,
    victim: usize,
    members: &mut [Server],
    network: &Network,
    writers: &Writers,
) -> bool {
    let host = victim + 1;
    let cut_from = |hosts: &[usize]| {
        let route = |verb| {
            let others = hosts.iter().filter(|&&other| other != host);
            others.for_each(|&it| {
                network.run(host, &format!("ip route {verb} blackhole {}", address(it)))
            });
        };
        route("add");
        let has_gone_on = writers.outlast_fault();
        route("del");
        has_gone_on
    };
    match fault {
        Fault::Kill => {
            restart(&mut members[victim]);
            writers.outlast_fault()
        }
        Fault::Pause => {
            let _frozen = members[victim].process().freeze();
            writers.outlast_fault()
        }
        Fault::Isolate => cut_from(&[0, 1, 2, 3]),
        Fault::FromEtcd => cut_from(&[0]),
        Fault::FromMembers => cut_from(&[1, 2, 3]),
        Fault::HandOver => {
            ask(&members[victim], "FAILOVER");
            writers.outlast_fault()
        }
    }
}

/// Ends the writers even if the test fails.
struct Ending<'a>(&'a Writers);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

#[test]
fn no_acknowledged_write_is_lost() {
    use Fault::*;
    for seed in seeds_or(0..1) {
        let network = Network::with_hosts(3);
        let etcd = Etcd::start_at(&format!("http://{}:2379", address(0)), &network.wrapper(0));
        let mut members = Vec::from_iter((1..=3).map(|host| {
            let flags = format!("--bind {} --protected-mode no", address(host));
            etcd.member().flags(&flags).wrapped_in(network.wrapper(host)).spawn(6379)
        }));
        let on_primary = [Kill, Pause, Isolate, FromEtcd, FromMembers, HandOver].map(|it| (it, 0));
        let mut faults = [&on_primary[..], &[(Kill, 1), (Pause, 2), (Isolate, 1)]].concat();
        fastrand::Rng::with_seed(seed).shuffle(&mut faults);

        let writers = &Writers::default();
        thread::scope(|scope| {
            let _ending = Ending(writers);
            for (name, member) in members.iter().chain(&members).enumerate() {
                let socket = member.path("socket");
                scope.spawn(move || writers.write_to(socket, name));
            }
            for (fault, after_primary) in faults {
                let victim = (settled(&members) + after_primary) % 3;
                let has_gone_on = inflict(fault, victim, &mut members, &network, writers);
                assert!(has_gone_on, "writes have stopped after {fault:?}, seed {seed}");
            }
        });

        settled(&members);
        let acknowledged = writers.acknowledged.lock().unwrap();
        for member in &members {
            let reply = connect(member).call("SMEMBERS all");
            let held =
                std::collections::HashSet::<_>::from_iter(reply.items().iter().map(|it| it.text()));
            assert_eq!(
                acknowledged.iter().find(|it| !held.contains(it.as_str())),
                None,
                "seed {seed}"
            );
        }
    }
}
