//! Keys go where the real nutcracker sends them.

use std::collections::BTreeSet;

use levee_protocol::ring::{Distribution, KeyHash, Member, Ring};

use super::scene::{Program, Proxy, connect, named, pool};
use crate::harness::{Launch, Reply, Server, encode, free_port, wait_until};

/// Of every length up to a few blocks of each hash, with high bytes and every form of tag.
fn keys() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(9);
    let mut byte = |kind| match kind {
        0 => random.u8(..),
        1 => random.alphanumeric() as u8,
        _ => random.choice(*b"{}$abcdef").unwrap(),
    };
    (0..600).map(|n| (0..n / 3 % 70).map(|_| byte(n % 3)).collect()).collect()
}

/// Servers that each hold every key, with their own number as its value.
fn marked_servers(count: usize) -> Vec<Server> {
    let start = |number: usize| {
        let server = Launch::reference().flags("--unixsocket socket").start();
        let pairs = keys().into_iter().flat_map(|key| [key, number.to_string().into_bytes()]);
        let mut client = server.connect();
        client.write(encode(Vec::from_iter([b"MSET".to_vec()].into_iter().chain(pairs))));
        assert!(client.read().is_status("OK"));
        server
    };
    (0..count).map(start).collect()
}

/// Which server each key is read from.
fn placement(port: u16) -> Vec<String> {
    let (mut client, keys) = (connect(port), keys());
    client.write(keys.iter().flat_map(|key| encode([b"GET", &key[..]])).collect::<Vec<_>>());
    let text = |reply: Reply| if reply.is_error() { "error".into() } else { reply.text().into() };
    keys.iter().map(|_| text(client.read())).collect()
}

/// Both proxies with these pools, and each pool's port on levee's and on nutcracker.
fn both(pools: &[(String, Vec<String>)]) -> (Proxy, Program, Vec<[u16; 2]>) {
    let ports = Vec::from_iter(pools.iter().map(|_| [free_port(), free_port()]));
    let file = |side: usize| {
        String::from_iter(pools.iter().zip(&ports).enumerate().map(|(number, (it, ports))| {
            pool(&format!("p{number}"), ports[side], &format!("redis: true, {}", it.0), &it.1)
        }))
    };
    let nutcracker = Program::nutcracker(&file(1), ports[0][1], free_port());
    wait_until("nutcracker listens", || nutcracker.process().tcp_ports().len() > pools.len());
    (Proxy::of_file(&file(0), ports[0][0], ""), nutcracker, ports)
}

#[test]
fn every_hash_distribution_weight_name_and_tag_agrees_with_nutcracker() {
    let servers = marked_servers(5);
    let at = |number: usize| format!("127.0.0.1:{}", servers[number].port);
    let mixed = vec![
        format!("{}:3 zebra", at(0)),
        format!("{}:1", at(1)),
        format!("localhost:{}:2", servers[2].port),
        format!("{}:7", servers[3].path("socket").display()),
        format!("{}:2 a-longer-name", at(4)),
    ];
    let mut pools = Vec::new();
    for distribution in ["ketama", "modula"] {
        for (hash, _) in KeyHash::NAMED {
            let settings = format!("distribution: {distribution}, hash: {hash}");
            pools.push((settings.clone(), mixed.clone()));
            pools.push((settings + ", hash_tag: '{}'", named(&[servers[1].port, servers[0].port])));
        }
    }
    pools.push(("hash_tag: $$".into(), mixed));
    // Rounding gives the servers of some sizes of pool fewer points.
    for count in [1, 3, 7, 25, 29, 47, 61, 100] {
        let ports = Vec::from_iter((0..count).map(|number| servers[number % 5].port));
        pools.push(("hash: murmur".into(), named(&ports)));
    }
    let (_proxy, _nutcracker, ports) = both(&pools);
    for (pool, [ours, theirs]) in pools.iter().zip(ports) {
        let expected = placement(theirs);
        assert!(!expected.contains(&"error".into()), "{pool:?}");
        assert!(placement(ours) == expected, "{pool:?}");
    }
}

#[test]
fn an_ejected_servers_keys_go_where_nutcracker_sends_them() {
    let mut servers = marked_servers(4);
    let lines =
        servers.iter().zip(1..).map(|(it, weight)| format!("127.0.0.1:{}:{weight}", it.port));
    let lines = Vec::from_iter(lines);
    let ejecting = "auto_eject_hosts: true, server_retry_timeout: 600000, hash: md5";
    let pools =
        ["ketama", "modula"].map(|it| (format!("{ejecting}, distribution: {it}"), lines.clone()));
    let (_proxy, _nutcracker, ports) = both(&pools);
    for dead in [2, 0] {
        servers[dead].kill();
        for ports in &ports {
            let [ours, theirs] = ports.map(|port| {
                wait_until("it is ejected", || !placement(port).contains(&"error".into()));
                placement(port)
            });
            assert!(ours == theirs && !ours.contains(&dead.to_string()));
        }
    }
}

#[test]
fn random_uses_every_server_whatever_its_weight() {
    let servers = marked_servers(2);
    let lines =
        [(0, 1), (1, 1000)].map(|(at, weight)| format!("127.0.0.1:{}:{weight}", servers[at].port));
    let (_proxy, _nutcracker, ports) = both(&[("distribution: random".into(), lines.into())]);
    for port in ports[0] {
        let on_first = placement(port).iter().filter(|server| *server == "0").count();
        assert!((200..400).contains(&on_first), "{on_first} of 600");
    }
}

#[test]
fn the_order_of_the_file_does_not_matter() {
    for (_, distribution) in Distribution::NAMED {
        let members = ["b", "aa", "a"].into_iter().enumerate();
        let members =
            Vec::from_iter(members.map(|(number, name)| Member { number, name, weight: 2 }));
        let reversed = members.iter().rev().copied().collect();
        let [one, other] = [members, reversed].map(|members| Ring::new(distribution, members));
        let owners = |ring: &Ring| Vec::from_iter((0..999).map(|n| ring.server(n * 4_000_037)));
        assert_eq!(owners(&one), owners(&other));
        assert_eq!(BTreeSet::from_iter(owners(&one)).len(), 3);
    }
}
