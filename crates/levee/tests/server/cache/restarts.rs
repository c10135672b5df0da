//! Cache entries survive a clean restart, and no restart brings back one that was invalidated.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use super::scene::{LATER, PATIENT, PURGES, Scene};
use crate::comparison::Contents;
use crate::harness::{FaultyDisk, Launch, MB, Server, wait_until};

const SAVING: &str = "--save '3600 1'";
const LOGGING: &str = "--appendonly yes";
const ALWAYS: &str = "--appendonly yes --appendfsync always";

/// What [`populate`] leaves.
const WARM: &str = "filled m:k n:k n:list n:retagged plain tagged";
/// And what is left of that without the cache entries.
const COLD: &str = "plain";

fn levee(flags: &str) -> Launch {
    Launch::levee().flags(flags).config(&format!("{PATIENT} stale 1h ttl 10h jitter 50%"))
}

fn warm(flags: &str) -> Scene {
    let mut scene = Scene::of(levee(flags).load());
    populate(&mut scene);
    scene
}

/// Stores every kind of cache entry, and invalidates some in every way.
fn populate(scene: &mut Scene) {
    scene.ask(
        "SET m:gone v; CACHE.NAMESPACE SET m prefix m: priority 7; CACHE.PURGE NAMESPACE m; \
         SET m:gone:too v; CACHE.PURGE BELOW 8; SET m:k v; \
         MSET plain v tagged v gone:prefixed v gone:tagged v n:gone v n:retagged v; \
         RPUSH n:list v; CACHE.TAG n:list t; CACHE.TAG tagged t; CACHE.TAG gone:tagged old",
    );
    scene.fill("n:k", "VALUE v TAGS u t");
    scene.fill("filled", "VALUE v");
    scene.fill("n:none", "ABSENT TAGS t");
    scene.fill("none", "ABSENT EX 9000");
    scene.fill("n:none:deleted", "ABSENT");
    scene.fill("n:none:purged", "ABSENT TAGS old");
    scene.fill_expired("n:stale", "");
    scene.check(&[("CACHE.GET n:leased", "load nil @before")]);
    scene.ask(
        "DEL n:gone n:none:deleted; CACHE.PURGE PREFIX gone:p; CACHE.PURGE TAG old; \
         CACHE.TAG n:retagged old",
    );
    assert_eq!(scene.keys(), WARM);
}

#[track_caller]
fn assert_warm(scene: &mut Scene) {
    assert_eq!(scene.keys(), WARM);
    scene.check(&[
        ("CACHE.NAMESPACE GET m", "prefix m: db none maxmemory none priority 7 ..."),
        ("CACHE.GET n:none; CACHE.GET none", "absent nil nil; absent nil nil"),
        ("CACHE.GET n:none:deleted; CACHE.GET n:none:purged", "load nil @a; load nil @b"),
        ("CACHE.GET n:stale; CACHE.GET n:leased", "load nil @c; load nil @d"),
        ("CACHE.FILL n:leased @before VALUE v", "0"),
        ("CACHE.PURGE TAG t; CACHE.GET n:none", "OK; load nil @e"),
    ]);
    assert_eq!(scene.keys(), "filled m:k n:retagged plain");
    scene.check(&[("CACHE.PURGE TAG old; EXISTS n:retagged", "OK; 0")]);
}

#[track_caller]
fn assert_cold(scene: &mut Scene) {
    assert_eq!(scene.keys(), COLD);
    scene.check(&[
        ("CACHE.GET n:none; CACHE.GET none", "load nil @a; load nil @b"),
        ("CACHE.NAMESPACE LIST; CACHE.FILL n:leased @before VALUE v", "m n; 0"),
    ]);
    assert!(scene.server.output().contains("cache entries"));
}

fn rewrite(scene: &mut Scene) {
    scene.ask("BGREWRITEAOF");
    scene.client.wait_for_saves();
}

/// Returns once everything so far is in the log's file, whatever the policy.
fn await_logged(scene: &mut Scene) {
    scene.ask("SET last-of-all v; DEL last-of-all");
    let log = "appendonlydir/appendonly.aof.1.incr.aof";
    wait_until("it is logged", || scene.server.read(log).matches("last-of-all").count() == 2);
}

#[test]
fn everything_survives_clean_restarts() {
    for (flags, is_rewritten) in [(SAVING, false), (LOGGING, false), (LOGGING, true)] {
        let mut scene = warm(flags);
        let before = Contents::of(&scene.server);
        if is_rewritten {
            rewrite(&mut scene);
        }
        for threads in [1, 4] {
            scene.server.process().signal(Signal::TERM);
            assert!(scene.server.wait_for_exit().success());
            scene.restart(&format!("--threads {threads}"));
            Contents::of(&scene.server).assert_same_as(&before, flags);
        }
        assert_warm(&mut scene);
    }
}

#[test]
fn a_filled_value_is_still_refreshed_early_after_a_restart() {
    for flags in [SAVING, LOGGING] {
        let mut scene = Scene::of(
            levee(flags).flags("--namespace n cache-aside yes refresh-early 100%").load(),
        );
        scene.ask("GET n:filled; SET n:filled v; SET n:own v");
        scene.server.shut_down("");
        scene.restart("");
        scene.check(&[LATER, ("GET n:filled; GET n:own", "nil; v")]);
    }
}

#[test]
fn the_file_has_the_last_word_on_the_namespaces_that_it_declares() {
    for flags in [SAVING, LOGGING] {
        let mut scene = warm(flags);
        scene.ask("CACHE.NAMESPACE SET n priority 1; CACHE.NAMESPACE DEL m");
        scene.server.shut_down("");
        scene.restart("--namespace new prefix pl");
        scene.check(&[
            ("CACHE.NAMESPACE GET n", "prefix n: db none maxmemory none priority 50 ..."),
            ("CACHE.NAMESPACE LIST", "n new"),
        ]);
        assert_eq!((scene.keys().as_str(), scene.figure("new", "keys")), (WARM, 1));
    }
}

#[test]
fn a_purge_in_the_log_takes_the_same_keys_under_other_namespaces() {
    let mut scene = Scene::of(levee(LOGGING).load());
    scene.ask("MSET n:1 v n:deep:1 v other v; CACHE.PURGE NAMESPACE n; SET n:2 v");
    scene.server.shut_down("");
    scene.restart("--namespace n prefix other --namespace deep prefix n:deep:");
    assert_eq!(scene.keys(), "n:2 other");
}

#[test]
fn a_crash_keeps_cache_entries_only_under_always() {
    for policy in ["always", "everysec", "no"] {
        let mut scene = warm(&format!("{LOGGING} --appendfsync {policy}"));
        await_logged(&mut scene);
        scene.restart("");
        if policy == "always" {
            assert_warm(&mut scene);
            continue;
        }
        assert_cold(&mut scene);
        // The log still has the entries that were dropped.
        scene.ask("SET n:new v");
        scene.server.shut_down("");
        scene.restart("");
        assert_eq!(scene.keys(), format!("n:new {COLD}"), "{policy}");
    }
}

#[test]
fn a_snapshot_that_is_behind_gives_no_cache_entries() {
    for stop in [None, Some("NOSAVE"), Some("")] {
        let mut scene = warm("");
        scene.ask("SAVE; CACHE.PURGE TAG t");
        stop.inspect(|options| scene.server.shut_down(options));
        scene.restart("");
        assert_cold(&mut scene);

        scene.server.shut_down("NOSAVE");
        scene.restart("");
        assert_eq!(scene.keys(), COLD);
    }
}

#[test]
fn a_crash_after_a_clean_restart_gives_no_cache_entries() {
    for flags in [SAVING, LOGGING] {
        let mut scene = warm(flags);
        scene.server.shut_down("");
        scene.restart("");
        scene.check(&[("DEL n:k", "1")]);
        scene.restart("");
        assert_cold(&mut scene);
    }
}

#[test]
fn files_that_a_later_run_left_behind_give_no_cache_entries() {
    for (first, later) in [(ALWAYS, "--appendonly no"), (SAVING, "--save '' --appendonly yes")] {
        let mut scene = warm(first);
        let again = scene.server.again();
        scene.server.shut_down("SAVE");
        scene.restart(later);
        scene.check(&[("DEL n:k", "1")]);
        scene.server.shut_down("");
        assert_eq!(Scene::of(again.load()).ask("EXISTS n:k"), "0", "{later}");
    }
}

#[test]
fn a_log_that_has_left_always_is_no_longer_trusted() {
    for change in ["appendonly no", "appendfsync no"] {
        let mut scene = Scene::of(levee(ALWAYS).load());
        scene.ask("MSET n:k v n:j v plain v");
        scene.ask(&format!("CONFIG SET {change}; DEL n:k"));
        scene.restart("");
        assert_eq!(scene.keys(), COLD, "{change}");
    }
}

#[test]
fn a_warm_cache_moves_only_with_the_state_of_its_own_snapshot() {
    let mut scene = warm(SAVING);
    scene.ask("SAVE");
    let older = fs::read(scene.server.path("dump.rdb")).unwrap();
    scene.ask("DEL n:k; SET n:j v");
    scene.server.shut_down("");
    let keys_of_copy = |server: &Server| Scene::of(levee("").on_copy_of(server).load()).keys();
    assert_eq!(keys_of_copy(&scene.server), WARM.replace("n:k", "n:j"));
    fs::write(scene.server.path("dump.rdb"), older).unwrap();
    assert_eq!(keys_of_copy(&scene.server), COLD);
    fs::remove_file(scene.server.path("dump.rdb.state")).unwrap();
    assert_eq!(keys_of_copy(&scene.server), COLD);
}

#[test]
fn files_from_redis_are_trusted_the_first_time_only() {
    for flags in [SAVING, LOGGING] {
        let mut redis = Launch::reference().flags(flags).load();
        redis.connect().ok("MSET n:k v n:j v plain v");
        redis.shut_down("");
        let mut scene = Scene::of(levee(flags).on_copy_of(&redis).load());
        scene.assert_figures(&[("keys", 2)]);
        scene.check(&[("DEL n:k", "1")]);
        scene.restart("");
        assert_eq!(scene.keys(), COLD, "{flags}");
    }
}

#[test]
fn redis_and_valkey_load_the_same_keys_from_levees_files() {
    for (flags, is_rewritten) in [(SAVING, false), (LOGGING, false), (LOGGING, true)] {
        let mut scene = warm(flags);
        let expected = Contents::of(&scene.server);
        if is_rewritten {
            rewrite(&mut scene);
        }
        scene.server.shut_down("");
        for other in [Launch::reference(), Launch::current_redis(), Launch::valkey()] {
            let other = other.flags(flags).on_copy_of(&scene.server).load();
            Contents::of(&other).assert_same_as(&expected, &format!("{flags} {is_rewritten}"));
        }
    }
}

#[test]
fn a_failing_disk_stops_every_write_but_those_to_the_cache() {
    for flags in [SAVING, LOGGING, ALWAYS] {
        let disk = FaultyDisk::new();
        let mut scene = Scene::of(disk.launch(flags).config(PATIENT).load());
        scene.ask("MSET plain v n:deleted v n:k v; CACHE.TAG n:k t; SAVE");
        scene.server.shut_down("");
        scene.restart("");
        let rules = ["fail write log", "fail write snapshot"];
        rules.iter().for_each(|rule| disk.impose(rule));
        scene.ask("BGSAVE");
        wait_until("writes are refused", || scene.server.connect().call("SET plain v").is_error());

        for request in [
            "MSET n:j v plain v",
            "RENAME n:k plain",
            "EVAL 'return redis.call(\"set\", KEYS[1], 1)' 1 n:j",
        ] {
            scene.check(&[(request, "-MISCONF ...")]);
        }
        scene.check(&[("SET n:j v; GET n:j; DEL n:deleted", "OK; v; 1")]);
        scene.check(&[("MULTI; INCR n:count; EXEC", "OK; QUEUED; 1")]);
        scene.fill("n:filled", "VALUE v");
        for purge in PURGES {
            scene.check(&[(purge, if purge.contains("PREFIX") { "-MISCONF ..." } else { "OK" })]);
        }
        scene.check(&[("EXISTS n:k n:j n:filled", "0")]);

        scene.server.kill();
        rules.iter().for_each(|rule| disk.lift(rule));
        scene.restart("");
        assert_eq!(scene.keys(), COLD, "{flags}");
    }
}

#[test]
fn swapping_a_purged_key_out_of_its_namespace_loses_no_other() {
    let mut scene = Scene::of(levee(&format!("{ALWAYS} --namespace n db 0")).load());
    scene.ask("SET n:k kept; SELECT 1; SET n:k purged; CACHE.TAG n:k t");
    scene.ask("MULTI; CACHE.PURGE TAG t; SWAPDB 0 1; EXEC");
    scene.restart("");
    scene.check(&[("GET n:k; SELECT 1; GET n:k", "nil; OK; kept")]);
}

#[test]
fn a_snapshot_from_before_a_namespace_was_created_is_behind_too() {
    let mut scene = Scene::configured("");
    scene.ask("MSET n:k v n:j v plain v; SAVE");
    scene.ask("CACHE.NAMESPACE SET n prefix n:; CONFIG REWRITE; DEL n:k");
    scene.restart("");
    assert_eq!(scene.keys(), COLD);
}

#[test]
fn a_backup_of_plain_values_in_a_namespace_is_not_taken_for_one_of_redis() {
    for flags in [SAVING, LOGGING] {
        let mut scene = Scene::of(levee(flags).load());
        scene.ask("MSET n:k v plain v; SAVE");
        scene.server.shut_down("");
        for state in ["dump.rdb.state", "appendonlydir/appendonly.aof.state"] {
            _ = fs::remove_file(scene.server.path(state));
        }
        scene.restart("");
        assert_eq!(scene.keys(), COLD, "{flags}");
    }
}

#[test]
fn everything_survives_a_reload() {
    let mut scene = warm("--enable-debug-command yes");
    scene.ask("DEBUG RELOAD");
    assert_warm(&mut scene);
}

#[test]
fn under_always_no_change_is_acknowledged_before_it_is_on_disk() {
    let disk = FaultyDisk::new();
    let mut scene = Scene::of(disk.launch(ALWAYS).config(PATIENT).load());
    let others = [
        "DEL n:none",
        "CACHE.TAG n:k u",
        "CACHE.FILL n:j @j ABSENT",
        "CACHE.NAMESPACE SET m prefix m:",
        "CACHE.NAMESPACE DEL m",
    ];
    scene.check(&[("CACHE.GET n:j", "load nil @j")]);
    for request in others.iter().chain(&PURGES) {
        scene.ask("SET n:k v; CACHE.TAG n:k t; DEL n:none");
        scene.fill("n:none", "ABSENT");
        disk.stall("hold sync log", || _ = scene.send(&format!("a> {request}")));
        scene.client.ping();
        assert!(!scene.named("a").has_input(), "{request}");
        disk.lift("hold sync log");
        assert!(!scene.named("a").read().is_error(), "{request}");
    }
}

#[test]
fn a_key_that_was_saved_in_a_namespace_is_dropped_though_that_is_gone() {
    let mut scene = Scene::of(levee("").load());
    scene.ask("MSET n:k v plain v; SAVE; DEL n:k");
    scene.restart("--namespace n prefix elsewhere:");
    assert_eq!(scene.keys(), COLD);
}

#[test]
fn a_refresh_by_setnx_is_replayed() {
    let flags = format!("{ALWAYS} --namespace n cache-aside yes refresh-early 100%");
    let mut scene = Scene::of(levee(&flags).load());
    scene.check(&[
        ("GET n:k; SET n:k old", "nil; OK"),
        LATER,
        ("GET n:k; SETNX n:k new", "nil; 1"),
    ]);
    scene.restart("");
    scene.check(&[("GETRANGE n:k 0 -1", "new")]);
}

#[test]
fn files_with_records_of_version_1_open_whole() {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/cache-1");
    let log = "--appendonly yes --appenddirname cache --appendfilename cache.aof";
    for flags in ["--dbfilename cache.rdb", log] {
        let mut scene = Scene::of(Launch::levee().flags(flags).on_copy_of_dir(&files).load());
        assert_eq!(scene.keys(), "n:k n:tagged plain", "{flags}");
        scene.check(&[
            ("CACHE.NAMESPACE GET n", "prefix n: db none maxmemory none priority 7 ..."),
            ("CACHE.NAMESPACE GET m", "prefix m: db 2 ..."),
            ("CACHE.GET n:none", "absent nil nil"),
            ("CACHE.PURGE TAG t; CACHE.GET n:none; EXISTS n:tagged", "OK; load nil @t; 0"),
        ]);
    }
}

#[test]
fn nothing_leaves_a_namespace_until_the_log_has_what_it_missed() {
    let disk = FaultyDisk::new();
    let mut scene = Scene::of(disk.launch(ALWAYS).config(PATIENT).load());
    let is_refused = |scene: &Scene| scene.server.connect().call("SET plain v").is_error();
    disk.impose("fail write log");
    wait_until("writes are refused", || is_refused(&scene));
    scene.ask("SET n:unlogged v");
    disk.stall("hold write snapshot", || disk.lift("fail write log"));
    wait_until("writes are taken", || !is_refused(&scene));
    for request in ["RENAME n:unlogged moved", "COPY n:unlogged moved", "CACHE.NAMESPACE DEL n"] {
        scene.check(&[(request, "-MISCONF ...")]);
    }
    disk.lift("hold write snapshot");
    scene.client.wait_for_saves();
    scene.ask("RENAME n:unlogged moved");
    scene.restart("");
    assert_eq!(scene.keys(), "moved plain");
}

#[test]
fn a_cache_that_no_longer_fits_does_not_stop_the_start() {
    let mut scene = Scene::of(levee(LOGGING).load());
    let value = "v".repeat(10_000);
    scene.ask("SET plain v");
    scene.client.for_each(0..2000, |n| format!("SET n:{n} {value}"));
    scene.server.shut_down("");
    scene.restart("--maxmemory 8mb");
    wait_until("it fits", || scene.client.stat("used_memory") <= 8 * MB);
    scene.check(&[("GET plain", "v")]);
}
