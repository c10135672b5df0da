//! Libraries of functions.

use crate::harness::{Client, Launch, Reply, Server};
use crate::scripts::{Pair, assert_fails};

fn load(client: &mut Client, library: &str, code: &str) -> Reply {
    let text = format!("#!lua name={library}\n{code}");
    client.call_binary(&[b"FUNCTION", b"LOAD", b"REPLACE", text.as_bytes()])
}

/// Loads a library whose functions each return its name.
fn load_named(client: &mut Client, library: &str, functions: &[&str]) -> Reply {
    let register =
        |name| format!("redis.register_function('{name}', function() return '{library}' end)");
    load(client, library, &Vec::from_iter(functions.iter().map(register)).join("\n"))
}

fn restore(client: &mut Client, payload: &Reply, policy: &str) -> Reply {
    client.call_binary(&[b"FUNCTION", b"RESTORE", payload.bytes(), policy.as_bytes()])
}

#[test]
fn requests_are_checked_as_in_redis() {
    Pair::start().compare(&[
        "FUNCTION LOAD code",
        "FUNCTION LOAD '#!lua name=a'",
        "FUNCTION LOAD '#!lua name=\"a\n'",
        "FUNCTION LOAD '#!lua\n'",
        "FUNCTION LOAD '#!lua name=\n'",
        "FUNCTION LOAD '#!lua name=a name=b\n'",
        "FUNCTION LOAD '#!lua name=a flags=\n'",
        "FUNCTION LOAD '#!js name=a-\n'",
        "FUNCTION LOAD '#!js name=a\n'",
        "FUNCTION LOAD '#!LUA NAME=\"a\"\n'",
        "FUNCTION LOAD LATER code",
        "FUNCTION LIST x",
        "FUNCTION LIST LIBRARYNAME",
        "FUNCTION LIST WITHCODE WITHCODE",
        "FUNCTION FLUSH x",
        "FUNCTION FLUSH SYNC x",
        "FUNCTION RESTORE x",
        "FUNCTION RESTORE x y",
        "FUNCTION RESTORE x FLUSH y",
        "FUNCTION DELETE x",
        "FUNCTION KILL",
        "FCALL x y",
    ]);
}

#[test]
fn functions_are_registered_as_in_redis() {
    let mut pair = Pair::start();
    let registrations = [
        "()",
        "(1)",
        "({}, f)",
        "('a', 1)",
        "('a-', f)",
        "('a', f, {})",
        "(1, f)",
        "('a', f) redis.register_function('a', f)",
        "{}",
        "{[true] = 1}",
        "{other = 1}",
        "{function_name = {}}",
        "{function_name = 'a'}",
        "{callback = 1}",
        "{description = {}}",
        "{flags = 1}",
        "{flags = {1}}",
        "{flags = {'fast'}}",
        "{FUNCTION_NAME = 'a', Callback = f, description = 1, flags = {'allow-oom', 'NO-WRITES'}}",
    ];
    let registrations =
        registrations.map(|arguments| format!("redis.register_function{arguments}"));
    let others = ["", "return math", "return redis.call", "redis.log()", "while true do end"];
    for code in registrations.iter().map(String::as_str).chain(others) {
        let code = format!("local function f() end {code}");
        pair.compare_with(&code, |client| load(client, "lib", &code).wire());
    }
    for version in [2, 3] {
        pair.prepare(&format!("HELLO {version}"));
        pair.compare(&[
            "FUNCTION LIST",
            "FUNCTION LIST WITHCODE LIBRARYNAME L*",
            "FUNCTION LIST LIBRARYNAME x",
            "FUNCTION STATS",
        ]);
    }
}

#[test]
fn functions_run_as_in_redis() {
    let mut pair = Pair::start();
    let code = "local early, calls = redis, 0
        local function names(of)
            local t = {} for name in pairs(of) do t[#t + 1] = name end table.sort(t) return t
        end
        redis.register_function('Echo', function(...) return {...} end)
        redis.register_function('count', function() calls = calls + 1 return calls end)
        redis.register_function('tables', function() return {names(early), names(redis)} end)
        redis.register_function('late', function() early.register_function('f', names) end)
        redis.register_function('Fails', function() return KEYS end)
        local function write(keys) return redis.call('incr', keys[1]) end
        redis.register_function('write', write)
        redis.register_function{function_name = 'ro', callback = write, flags = {'no-writes'}}
        redis.register_function{function_name = 'oom', callback = write, flags = {'allow-oom'}}";
    pair.compare_with("loading", |client| load(client, "lib", code).wire());
    pair.compare(&[
        "FCALL eCHO 1 a b c",
        "FCALL echo x",
        "FCALL echo 1",
        "FCALL echo -1",
        "FCALL count 0",
        "SCRIPT FLUSH",
        "FLUSHALL",
        "FCALL count 0",
        "FCALL tables 0",
        "FCALL late 0",
        "FCALL fails 0",
        "FCALL write 1 n",
        "FCALL_RO write 1 n",
        "FCALL ro 1 n",
        "FCALL_RO ro 1 n",
        "CONFIG SET maxmemory 1 maxmemory-policy noeviction",
        "FCALL count 0",
        "FCALL oom 1 n",
        "FUNCTION LOAD anything",
        "FUNCTION DELETE LIB",
        "FUNCTION DELETE lib",
        "FCALL count 0",
    ]);
}

#[test]
fn a_change_that_fails_leaves_every_library_as_it_was() {
    let mut pair = Pair::start();
    pair.compare_with("replies", |client| {
        let mut replies = vec![load_named(client, "old", &["a", "b"])];
        let payload = client.call("FUNCTION DUMP");
        replies.extend([
            load_named(client, "new", &["c", "B"]),
            client.call("FUNCTION LOAD '#!lua name=old\n+'"),
            load_named(client, "old", &["c", "-"]),
            client.call("FCALL c 0"),
            load_named(client, "old", &["c"]),
            load_named(client, "new", &["b"]),
            restore(client, &payload, "APPEND"),
            restore(client, &payload, "REPLACE"),
        ]);
        replies.extend(client.pipeline(["FCALL a 0", "FCALL b 0", "FCALL c 0"]));
        replies.push(restore(client, &payload, "FLUSH"));
        replies.extend(client.pipeline(["FCALL b 0", "FCALL c 0", "FUNCTION STATS"]));
        format!("{replies:#?}")
    });
}

#[test]
fn libraries_move_to_and_from_redis() {
    let servers = [Server::start(), Launch::reference().start()];
    for (from, to) in [(0, 1), (1, 0)] {
        let (mut from, mut to) = (servers[from].connect(), servers[to].connect());
        from.ok("FUNCTION FLUSH");
        load_named(&mut from, "one", &["a"]);
        load_named(&mut from, "two", &["b", "c"]);
        assert!(restore(&mut to, &from.call("FUNCTION DUMP"), "FLUSH").is_status("OK"));
        to.check(&[("FCALL a 0", "$3\r\none\r\n"), ("FCALL c 0", "$3\r\ntwo\r\n")]);
        to.info("memory").check(&[("number_of_libraries", "2"), ("number_of_functions", "3")]);
    }
}

#[test]
fn libraries_are_bounded_by_the_memory_for_scripts() {
    let server = Server::with("--script-max-memory 4mb");
    let mut client = server.connect();
    let hoarder = |bytes: usize| {
        format!(
            "local s = ('x'):rep({bytes}) redis.register_function('f', function() return #s end)"
        )
    };
    for bytes in [3 << 20, 1 << 30] {
        assert_fails(load(&mut client, "lib", &hoarder(bytes)), "script-max-memory");
    }
    for _ in 0..10 {
        assert_eq!(load(&mut client, "lib", &hoarder(500_000)).text(), "lib");
    }
    assert_eq!(client.integer("FCALL f 0"), 500_000);
}
