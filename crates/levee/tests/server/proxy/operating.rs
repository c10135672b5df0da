//! Flags, reloading, statistics and metrics.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::scene::{Pair, Program, Proxy, TAGGED, connect, levee_proxy, named, pool, statistics};
use crate::harness::{Client, Process, Server, free_port, wait_until};

#[test]
fn a_file_is_tested_and_a_wrong_one_is_refused_with_its_line() {
    let dir = TempDir::new().unwrap();
    let run = |file: &str, flags: &str| {
        fs::write(dir.path().join("n.yml"), file).unwrap();
        let output = levee_proxy().args(flags.split(' ')).current_dir(&dir).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let guide = include_str!("../../../../../docs/proxy.md");
    let example = guide.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let fine = "levee proxy: configuration file 'n.yml' syntax is ok\n";
    for flags in ["-t -c n.yml", "n.yml --test-conf", "-tv 6 --conf-file=n.yml -m 512 -i 1000"] {
        assert_eq!(run(example, flags), (Some(0), fine.into()));
    }
    let wrong = pool("main", free_port(), "timeout: soon", &named(&[free_port()]));
    for flags in ["-t n.yml", "n.yml"] {
        let (code, output) = run(&wrong, flags);
        assert!(code == Some(1) && output.contains("n.yml, line 3: 'timeout'"), "{output}");
    }
    assert!(run("", "absent.yml").1.contains("cannot read absent.yml"));
    assert!(run("", "-D").1.contains("server_ejected_at"));
}

#[test]
fn it_runs_as_a_daemon_on_a_unix_socket_and_cleans_up() {
    let (server, dir) = (Server::start(), TempDir::new().unwrap());
    let [socket, pid, log] = ["socket", "pid", "log"].map(|name| dir.path().join(name));
    let file = pool("main", 1, "redis: true, preconnect: true", &named(&[server.port]));
    let file = file.replace("127.0.0.1:1\n", &format!("{} 0640\n", socket.display()));
    fs::write(dir.path().join("n.yml"), file).unwrap();
    let flags = "-d -c n.yml -p pid -o log -s 0 --threads 2".split(' ');
    assert!(levee_proxy().args(flags).current_dir(&dir).status().unwrap().success());
    wait_until("it is ready", || fs::read_to_string(&log).unwrap().contains("ready"));

    struct Daemon(Process);
    impl Drop for Daemon {
        fn drop(&mut self) {
            self.0.signal(Signal::TERM);
        }
    }
    let daemon = Daemon(Process { id: fs::read_to_string(&pid).unwrap().trim().parse().unwrap() });
    let mut direct = server.connect();
    wait_until("each thread connects", || direct.stat("connected_clients") == 3);
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o640);
    daemon.0.signal(Signal::USR1);
    Client::unix(&socket).unwrap().ok("SET a 1");
    drop(daemon);
    wait_until("its files are gone", || !pid.exists() && !socket.exists());
}

#[test]
fn reloads_under_load_drop_no_client_and_keep_its_order() {
    let (pair, is_over) = (Pair::start(""), AtomicBool::new(false));
    let count = |key: usize| {
        let (mut client, mut expected) = (pair.proxy.connect(), 1..);
        while !is_over.load(Relaxed) {
            for reply in client.pipeline(vec![format!("INCR {key}"); 300]) {
                assert_eq!(Some(reply.integer()), expected.next());
            }
        }
    };
    let servers = named(&[pair.redis.port, pair.levee.port]);
    thread::scope(|scope| {
        (0..4).for_each(|key| _ = scope.spawn(move || count(key)));
        for links in 2..20 {
            let settings = format!("{TAGGED}, server_connections: {links}");
            pair.proxy.reload(&pool("main", pair.proxy.port, &settings, &servers));
        }
        is_over.store(true, Relaxed);
    });
    wait_until("the old links close", || pair.proxy.stat("s0/server_connections") <= 4);
    assert_eq!(pair.proxy.stat("client_err") + pair.proxy.stat("forward_error"), 0);
}

#[test]
fn a_reload_changes_everything_or_nothing() {
    let Pair { proxy, redis, levee } = &Pair::start("");
    let (mut client, extra_port) = (proxy.connect(), free_port());
    client.ok("MSET {a} old {b} old");
    let on_levee = |name, port| pool(name, port, "redis: true", &named(&[levee.port]));
    let both = on_levee("main", proxy.port) + &on_levee("extra", extra_port);

    proxy.reload(&format!("{both}  oops\n"));
    proxy.reload(&(both.clone() + &on_levee("taken", redis.port)));
    assert_eq!(proxy.program.output().matches("Keeping the old configuration").count(), 2);
    assert!(!proxy.program.process().tcp_ports().contains(&extra_port));
    assert_eq!(client.call("GET {a}").text(), "old");

    client.ok("WATCH {b}");
    proxy.reload(&both);
    assert!(client.pipeline(["MULTI", "SET {b} unguarded", "EXEC"])[2].is_nil());
    assert!(client.call("GET {a}").is_nil());
    let mut stayer = connect(extra_port);
    stayer.ping();

    proxy.reload(&on_levee("main", proxy.port).replace("true", "true\n  redis_auth: sesame"));
    assert!(client.round_trip("GET {b}").starts_with("-NOAUTH"));
    assert!(!proxy.program.process().tcp_ports().contains(&extra_port));
    assert_eq!(stayer.call("GET {b}").text(), "old");
}

#[test]
fn the_statistics_have_nutcrackers_shape_and_the_metrics_agree() {
    fn shape(value: &Value) -> Value {
        match value {
            Value::Object(map) => map.iter().map(|(name, it)| (name.clone(), shape(it))).collect(),
            _ => value.is_number().into(),
        }
    }
    let (server, [port, stats_port, metrics_port]) =
        (Server::start(), [(); 3].map(|()| free_port()));
    let proxy =
        Proxy::with_flags(TAGGED, &[server.port], &format!("--metrics-port {metrics_port}"));
    let file = pool("main", port, TAGGED, &named(&[server.port]));
    let _nutcracker = Program::nutcracker(&file, port, stats_port);
    assert_eq!(shape(&statistics(proxy.stats_port)), shape(&statistics(stats_port)));

    let mut clients = [(); 4].map(|()| proxy.connect());
    clients.iter_mut().for_each(|client| assert!(client.call("GET a").is_nil()));
    let names = ["client_connections", "s0/requests", "s0/request_bytes", "s0/response_bytes"];
    assert_eq!(names.map(|name| proxy.stat(name)), [4, 4, 80, 20]);

    let mut scraper = connect(metrics_port);
    scraper.write("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let page = scraper.read_until_closed();
    for line in [
        "HTTP/1.1 200 OK\r\n",
        "levee_proxy_client_connections{pool=\"main\"} 4\n",
        "levee_proxy_requests_total{pool=\"main\",server=\"s0\"} 4\n",
        "levee_proxy_server_ejected{pool=\"main\",server=\"s0\"} 0\n",
        "levee_proxy_reloads_total 0\n# HELP",
        "# EOF\n",
    ] {
        assert!(page.contains(line), "{line}\n{page}");
    }
}
