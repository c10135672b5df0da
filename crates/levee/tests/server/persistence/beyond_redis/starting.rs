//! What a server makes of the files that it finds.

use super::*;
use crate::harness::{encode, free_port};

const LOADING: &str = "-LOADING Redis is loading the dataset in memory\r\n";
const SLOW_LOAD: &str = "slow read log";
const LONG_LOG_COMMANDS: usize = 300_000;

fn start_loading(disk: &FaultyDisk) -> Server {
    let log = String::from_utf8(encode(["INCR", "n"])).unwrap().repeat(LONG_LOG_COMMANDS);
    disk.impose(SLOW_LOAD);
    disk.launch(LOGGING).flags(SAVING).file("appendonly.aof", &log).start()
}

/// A stopped server with a base and an increment, in which `a`, `b` and `c` were set in turn.
fn small_log() -> Server {
    let mut server = Server::with(ALWAYS);
    server.connect().check(&[
        ("SET a 1", "+OK\r\n"),
        ("SET b 2", "+OK\r\n"),
        ("SET c 3", "+OK\r\n"),
    ]);
    server.kill();
    server
}

#[test]
fn clients_are_told_of_loading_and_its_progress() {
    let disk = FaultyDisk::new();
    let server = start_loading(&disk);
    let mut client = server.connect();
    let replies = client.pipeline(["GET n", "SET n 0", "PING", "BGSAVE", "SELECT 0", "INFO"]);
    replies[..4].iter().for_each(|reply| assert_eq!(reply.wire(), LOADING));
    assert!(replies[4].is_status("OK") && replies[5].text().contains("\nloading:1\r"));
    let first = client.info("persistence");
    assert_eq!(first["loading_total_bytes"], (LONG_LOG_COMMANDS * 21).to_string());
    wait_until("it gets further", || {
        client.info("persistence")["loading_loaded_perc"] != first["loading_loaded_perc"]
    });
    disk.lift(SLOW_LOAD);
    wait_until("loading ends", || client.stat("loading") == 0);
    assert_eq!(client.integer("GET n") as usize, LONG_LOG_COMMANDS);
}

#[test]
fn stopping_while_loading_writes_nothing() {
    for signal in [None, Some(Signal::TERM), Some(Signal::INT)] {
        let disk = FaultyDisk::new();
        let mut server = start_loading(&disk);
        match signal {
            Some(signal) => server.process().signal(signal),
            None => server.shut_down("SAVE"),
        }
        assert_eq!(server.wait_for_exit().code(), Some(0));
        assert!(!server.path(SNAPSHOT).exists() && !server.path(MANIFEST).exists());
    }
}

#[test]
fn turning_the_log_on_keeps_the_data_of_a_snapshot() {
    let mut server = Server::start();
    add_every_type(&mut server.connect(), "saved");
    let expected = contents(&server);
    server.shut_down("SAVE");
    server.restart_with(LOGGING);
    fs::remove_file(server.path(SNAPSHOT)).unwrap();
    server.restart();
    assert_holds(&server, &expected);
}

#[test]
fn a_torn_tail_is_cut_and_kept_beside_the_log() {
    let mut server = small_log();
    for (lost_bytes, suffix) in [(1, "cut"), (20, "cut.2")] {
        let whole = server.read(FIRST_INCREMENT);
        let (sound, torn) = whole[..whole.len() - lost_bytes].split_at(whole.rfind("#L1").unwrap());
        fs::write(server.path(FIRST_INCREMENT), [sound, torn].concat()).unwrap();
        let refusal = server.again().flags("--aof-load-truncated no").refusal();
        assert!(refusal.contains(&format!("at offset {}", sound.len())), "{refusal}");

        server.restart();
        let kept = format!("{FIRST_INCREMENT}.{suffix}");
        assert!(server.output().contains(&kept));
        assert_eq!([server.read(FIRST_INCREMENT), server.read(&kept)], [sound, torn]);
        server.connect().check(&[("EXISTS a b c", ":2\r\n"), ("SET c 3", "+OK\r\n")]);
        server.kill();
    }
    server.restart();
    assert_eq!(server.connect().integer("EXISTS a b c"), 3);
}

#[test]
fn a_flipped_bit_stops_start_up_and_is_left_as_it_was() {
    let mut server = small_log();
    server.restart();
    server.shut_down("SAVE");
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, flags, trials) in [
        (FIRST_INCREMENT, SAVING, 40),
        ("appendonlydir/appendonly.aof.1.base.rdb", SAVING, 10),
        (SNAPSHOT, "--save '3600 1' --appendonly no", 20),
    ] {
        let sound = fs::read(server.path(name)).unwrap();
        for _ in 0..trials {
            let (mut damaged, at) = (sound.clone(), rng.usize(..sound.len()));
            damaged[at] ^= 1 << rng.u8(..8);
            fs::write(server.path(name), &damaged).unwrap();
            let mut run = server.again().flags(flags).flags("--unixsocket levee.sock").spawn(0);
            wait_until("it decides", || run.has_exited() || run.output().contains("Loaded"));
            if run.output().contains("Loaded") {
                // Only the line before a block can change and still say the same.
                let values = Client::unix(&run.path("levee.sock")).unwrap().call("MGET a b c");
                assert_eq!(format!("{values:?}"), r#"*[$"1", $"2", $"3"]"#, "{name} at {at}");
            } else {
                assert_eq!(run.wait_for_exit().code(), Some(1));
                assert!(run.output().contains(name) && run.output().contains("at offset"));
            }
            assert_eq!(fs::read(server.path(name)).unwrap(), damaged);
        }
        fs::write(server.path(name), sound).unwrap();
    }
}

#[test]
fn a_library_from_a_file_may_take_longer_to_load_than_one_from_a_client() {
    let server = Server::start();
    let mut client = server.connect();
    let mut libraries = (18..40).map(|power| {
        format!("#!lua name=slow\nfor i = 1, 2^{power} do end redis.register_function('f', function() end)")
    });
    let is_too_slow = |library: &String| {
        let reply = client.call_binary(&[b"FUNCTION", b"LOAD", b"REPLACE", library.as_bytes()]);
        reply.wire().contains("timeout")
    };
    let log = encode(["FUNCTION", "LOAD", &libraries.find(is_too_slow).unwrap()]);
    let launch = Launch::levee().file("appendonly.aof", str::from_utf8(&log).unwrap());
    assert!(launch.flags(LOGGING).load().connect().call("FCALL f 0").is_nil());
}

#[test]
fn a_folder_that_lacks_something_stops_start_up() {
    let server = small_log();
    let (manifest, log) = (server.read(MANIFEST), server.read(FIRST_INCREMENT));
    let later = "appendonlydir/later.aof";
    let longer = format!("{manifest}file later.aof seq 2 type i\n");
    let rebased = manifest.replace("appendonly.aof.1.base.rdb", "later.aof");
    for (changes, expected) in [
        (vec![(MANIFEST, None)], "manifest: it is missing"),
        (vec![(MANIFEST, Some("nonsense\n"))], "line 1"),
        (
            vec![
                (later, Some(&log[..50])),
                (FIRST_INCREMENT, Some("")),
                (MANIFEST, Some(&rebased)),
            ],
            "later files follow it",
        ),
        (vec![(FIRST_INCREMENT, None)], "1.incr.aof: No such file"),
        (vec![(FIRST_INCREMENT, Some("*1\r\n$4\r\nNOPE\r\n"))], "at offset 0: \"NOPE\" is not"),
        (
            vec![
                (FIRST_INCREMENT, Some(&log[..50])),
                (later, Some(&log)),
                (MANIFEST, Some(&longer)),
            ],
            "later files follow it",
        ),
    ] {
        for (name, text) in changes {
            let path = server.path(name);
            text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        }
        let before = file_names(server.path(FOLDER));
        let refusal = server.again().refusal();
        assert!(refusal.contains(expected), "{refusal}");
        assert_eq!(file_names(server.path(FOLDER)), before);
        fs::write(server.path(MANIFEST), &manifest).unwrap();
        fs::write(server.path(FIRST_INCREMENT), &log).unwrap();
    }
}

#[test]
fn data_that_does_not_fit_stops_start_up() {
    let mut server = Server::with(LOGGING);
    let mut client = server.connect();
    add_bulk(&mut client, 16_000);
    client.pipeline(["SELECT 9", "SET key 1"]);
    server.shut_down("SAVE");
    for source in ["--appendonly yes", "--appendonly no"] {
        for (flags, expected) in [
            ("--maxmemory 8mb --maxmemory-policy allkeys-lru", "larger than maxmemory"),
            ("--maxmemory 8mb --maxmemory-policy noeviction", "larger than maxmemory"),
            ("--databases 4", "at offset"),
        ] {
            let refusal = server.again().flags(source).flags(flags).refusal();
            assert!(refusal.contains(expected), "{refusal}");
        }
    }
    server.restart();
    assert_eq!(server.connect().integer("DBSIZE"), 16_000);
}

#[test]
fn a_full_cache_starts_again_under_every_policy() {
    let value = "x".repeat(2 * KB);
    let evicting =
        ["lru", "lfu", "random"].map(|it| [format!("allkeys-{it}"), format!("volatile-{it}")]);
    let policies = evicting.as_flattened().iter().map(String::as_str);
    for policy in policies.chain(["volatile-ttl", "noeviction"]) {
        let flags = format!("{LOGGING} --maxmemory 12mb --maxmemory-policy {policy}");
        let mut server = Server::with(&flags);
        let mut client = server.connect();
        for round in 0..100 {
            client.pipeline((0..100).map(|n| format!("SET {round}:{n} {value} EX 1000")));
        }
        let keys = client.integer("DBSIZE");
        assert!((1000..7000).contains(&keys), "{policy}: {keys}");
        server.shut_down("SAVE");
        for source in ["--appendonly no", "--appendonly yes"] {
            server.restart_with(source);
            let loaded = server.connect().integer("DBSIZE");
            assert!((keys * 9 / 10..=keys).contains(&loaded), "{policy}: {loaded} of {keys}");
        }
    }
}

#[test]
fn a_log_is_held_to_maxmemory_only_once_its_evictions_have_been_replayed() {
    let flags = format!("{LOGGING} --maxmemory 24mb --maxmemory-policy allkeys-lru");
    let mut server = Server::with(&flags);
    let mut client = server.connect();
    add_bulk(&mut client, 25_000);
    // Room for a large value is made after it has been stored.
    assert!(client.call_binary(&[b"SET", b"large", &vec![b'x'; 9 * MB]]).is_status("OK"));
    client.ok("CONFIG SET maxmemory 16mb");
    wait_until("keys have been evicted", || client.stat("used_memory") <= 16 * MB);
    server.shut_down("");
    for limit in ["24mb", "16mb"] {
        server.restart_with(&format!("--maxmemory {limit}"));
        assert!(server.connect().integer("DBSIZE") > 0);
    }
}

#[test]
fn two_servers_cannot_write_the_same_files() {
    for flags in [SAVING, LOGGING] {
        let mut first = Server::with(flags);
        let refusal = first.again().refusal();
        assert!(refusal.contains("another server is writing"), "{refusal}");

        let second = Launch::levee().in_dir_of(&first).start();
        let mut client = second.connect();
        if flags == SAVING {
            assert!(client.round_trip("SAVE").contains("another server is writing"));
        } else {
            rewrite(&mut client);
            client.info("persistence").check(&[("aof_last_bgrewrite_status", "err")]);
        }
        first.restart();
    }
}

#[test]
fn a_lock_file_that_cannot_be_written_still_locks() {
    let mut first = Server::start();
    // Permissions would not stop root from opening it for writing.
    fs::create_dir(first.path("dump.rdb.lock")).unwrap();
    first.restart_with(SAVING);
    first.connect().ok("SAVE");
    assert!(first.again().refusal().contains("another server is writing"));
}

#[test]
fn a_daemon_that_cannot_load_says_why_in_its_logfile() {
    let launch = Launch::levee().flags("--daemonize yes --logfile levee.log");
    let parent = launch.file(SNAPSHOT, "REDIS0011").spawn(free_port());
    wait_until("the reason is logged", || {
        parent.read("levee.log").contains("cannot load dump.rdb: at offset")
    });
}

#[test]
fn a_command_that_only_another_server_has_is_refused_with_a_way_out() {
    let log = String::from_utf8(encode(["XDELEX", "stream", "IDS", "1", "1-1"])).unwrap();
    let refusal = Launch::levee().flags(LOGGING).file("appendonly.aof", &log).refusal();
    assert!(refusal.contains("XDELEX") && refusal.contains("Run BGREWRITEAOF"), "{refusal}");
}
