//! A user cannot purge, list or learn of keys outside their patterns.

use super::scene::{PATIENT, Scene};
use crate::harness::wait_until;

fn scene() -> Scene {
    let others = "namespace low prefix low: priority 10\nnamespace m prefix m: priority 90";
    Scene::configured(&format!("{PATIENT}\n{others}"))
}

/// Gives the client `app` these rules and no others.
fn as_app(scene: &mut Scene, rules: &str) {
    scene.ask(&format!("ACL SETUSER app reset on nopass {rules}"));
    scene.ask("app> AUTH app any");
}

#[test]
fn each_command_needs_the_right_to_every_key_that_it_concerns() {
    let mut scene = scene();
    for (request, enough, too_little) in [
        ("CACHE.GET n:k WAIT 0", "%R~n:k", &["%W~n:k", "~m:*"][..]),
        ("CACHE.FILL n:k 1 VALUE v", "%W~n:k", &["%R~*", "~m:*"]),
        ("CACHE.RELEASE n:k 1", "%W~n:k", &["%R~*"]),
        ("CACHE.TAG n:k t", "%W~n:k", &["%R~*", "~t"]),
        ("CL.THROTTLE k 1 1 1", "~k", &["%R~*", "~j"]),
        ("CACHE.PURGE NAMESPACE n", "%W~n:*", &["%R~*", "~n:", "~n:?", "~n:k*", "~n:*k", "~m:*"]),
        ("CACHE.PURGE NAMESPACE n", "~m:* ~n*", &["~[^n]*"]),
        ("CACHE.PURGE BELOW 11", "~low:*", &["~n:*"]),
        ("CACHE.PURGE BELOW 51", "~low:* ~n:*", &["~n:*", "~low:*"]),
        ("CACHE.PURGE PREFIX n:k", "~n:*", &["~n:k", "%R~n:*"]),
        ("CACHE.PURGE PREFIX n", "~n*", &["~n:*"]),
        ("CACHE.PURGE PREFIX n*", "~n*", &["~n\\*"]),
        ("CACHE.PURGE TAG t", "%W~*", &["%R~* ~n:* ~t", "~?"]),
        ("CACHE.PREVIEW NAMESPACE n", "%R~n:*", &["%W~*", "~n:k*"]),
        ("CACHE.PREVIEW BELOW 51", "~low:* ~n:*", &["~n:*", "~low:*"]),
        ("CACHE.PREVIEW PREFIX n", "%R~n*", &["~n:*", "%W~*"]),
        ("CACHE.PREVIEW TAG t", "%R~*", &["%W~* ~n:* ~t"]),
        ("CACHE.STATS n", "%R~n:*", &["%W~*", "~n:k*"]),
        ("CACHE.NAMESPACE GET n", "%R~n:*", &["%W~*", "~m:*"]),
        ("CACHE.NAMESPACE SET n ttl 1h", "%W~n:*", &["%R~*", "~m:*"]),
        ("CACHE.NAMESPACE SET new prefix new:", "~new:*", &["~n:*"]),
        ("CACHE.NAMESPACE SET new prefix newer:", "~new:* ~newer:*", &["~new:*", "~newer:*"]),
        ("CACHE.NAMESPACE DEL new", "~newer:*", &["~new:*"]),
    ] {
        for patterns in too_little {
            as_app(&mut scene, &format!("+@all {patterns}"));
            let reply = scene.named("app").round_trip(request);
            assert!(reply.starts_with("-NOPERM"), "{request} with {patterns}: {reply}");
        }
        as_app(&mut scene, &format!("+@all {enough}"));
        scene.ask(&format!("app> {request}"));
    }
}

#[test]
fn neither_a_transaction_nor_a_script_nor_a_selector_widens_a_purge() {
    let mut scene = scene();
    scene.ask("SET m:k v; CACHE.TAG m:k t");
    as_app(&mut scene, "+@all ~n:* (+get ~*)");
    for words in ["NAMESPACE m", "BELOW 100", "PREFIX m", "TAG t"] {
        let script = format!("EVAL 'return redis.call(\"cache.purge\", unpack(ARGV))' 0 {words}");
        let purge = format!("CACHE.PURGE {words}");
        let replies = scene.named("app").pipeline([&purge, &script, "MULTI", &purge, "EXEC"]);
        assert!(replies[0].is_error() && replies[1].is_error(), "{words}: {replies:?}");
        assert_eq!(scene.ask("GET m:k"), "v", "{words}");
    }
}

#[test]
fn the_commands_are_in_the_category_cache() {
    let mut scene = scene();
    as_app(&mut scene, "~* +@all -@cache");
    for request in [
        "CACHE.GET n:k",
        "CACHE.FILL n:k 1 ABSENT",
        "CACHE.RELEASE n:k 1",
        "CACHE.TAG n:k t",
        "CACHE.PURGE TAG t",
        "CACHE.NAMESPACE LIST",
        "CACHE.STATS n",
        "CACHE.HOTKEYS",
        "CACHE.BIGKEYS",
    ] {
        scene.check(&[(&format!("app> {request}"), "-NOPERM ...")]);
    }
    as_app(&mut scene, "~* +@read");
    scene.check(&[("app> CACHE.PURGE TAG t; CACHE.NAMESPACE DEL n", "-NOPERM ...; -NOPERM ...")]);
}

#[test]
fn lists_name_only_what_the_user_may_read() {
    let mut scene = scene();
    scene.ask(&format!("SET m:secret {}; SET n:k v", "v".repeat(9000)));
    as_app(&mut scene, "+@all &* %R~n:* %W~m:*");
    scene.check(&[("app> CACHE.NAMESPACE LIST; CACHE.BIGKEYS 1", "n; n:k ...")]);

    scene.ask("listener> AUTH app any; SUBSCRIBE __levee__:hot");
    scene.ask("admin> SUBSCRIBE __levee__:hot");
    for (key, listener) in [("m:secret", "admin"), ("n:k", "listener")] {
        wait_until("it is announced", || {
            scene
                .client
                .for_each(0..300, |n| format!("GET {}", if n < 200 { "m:secret" } else { key }));
            scene.named(listener).has_input()
        });
        scene.check(&[(&format!("{listener}>"), &format!("message __levee__:hot {key}"))]);
    }
    wait_until("it is listed", || {
        scene
            .client
            .for_each(0..300, |n| format!("GET {}", ["m:secret", "m:secret", "n:k"][n % 3]));
        let hottest = scene.ask("app> CACHE.HOTKEYS 1");
        assert!(!hottest.contains("secret"), "{hottest}");
        hottest.starts_with("n:k ")
    });
}

#[test]
fn a_waiter_that_has_lost_the_right_is_not_given_the_value() {
    let mut scene = scene();
    as_app(&mut scene, "+@all ~n:*");
    scene.check(&[
        ("CACHE.GET n:k", "load nil @t"),
        ("app> CACHE.GET n:k", "waits"),
        ("ACL SETUSER app resetkeys; CACHE.FILL n:k @t VALUE secret", "OK; 1"),
        ("app>", "-NOPERM ..."),
    ]);
}
