//! Passwords, users' rules and limits hold on the memcached port as on the others.

use super::{guest, levee};
use crate::harness::{KB, Launch, MB, wait_until};

const PASSWORD: &str = "requirepass secret";

/// A binary request with no extras.
fn binary(opcode: u8, key: &str, value: &str) -> Vec<u8> {
    let mut header = [0; 24];
    header[..2].copy_from_slice(&[0x80, opcode]);
    header[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
    header[8..12].copy_from_slice(&((key.len() + value.len()) as u32).to_be_bytes());
    [&header, key.as_bytes(), value.as_bytes()].concat()
}

fn login(token: &str) -> String {
    format!("set any 0 0 {}|{token}", token.len())
}

#[test]
fn no_text_request_gets_past_a_password() {
    let server = levee(PASSWORD).start();
    let mut owner = server.connect_memcached();
    owner.check(&[(&login("default secret"), "STORED"), ("set k 0 0 1|7", "STORED")]);
    let requests = "get k;gets k;gat 1 k;gats 1 k;touch k -1;delete k;incr k 1;decr k 1;\
        add j 0 0 1|8;replace k 0 0 1|8;append k 0 0 1|8;prepend k 0 0 1|8;cas k 0 0 1 1|8;\
        set k 0 0 1|8;mg k v;ms k 1|8;md k;ma k;me k;mn;flush_all;stats;stats reset;version";
    for request in requests.split(';') {
        let reply = server.connect_memcached().call(request);
        assert!(reply.starts_with("CLIENT_ERROR"), "{request}: {reply}");
    }
    // A value that is too large would otherwise drop the item that it was to replace.
    let large = format!("set k 0 0 {}|{}", 2 * MB, "x".repeat(2 * MB));
    assert!(server.connect_memcached().call(&large).contains("_ERROR"));
    owner.check(&[("mg k v t", "VA 1 t-1|7"), ("get j any", "END")]);
}

#[test]
fn no_binary_request_gets_past_a_password() {
    let server = levee(PASSWORD).start();
    let mut owner = server.connect_memcached();
    owner.check(&[(&login("default secret"), "STORED"), ("set k 0 0 6|hidden", "STORED")]);
    let exchange = |requests: &[Vec<u8>]| {
        let mut client = server.connect_memcached().0;
        client.write_unwelcome(requests.concat());
        client.finish_writing();
        client.read_until_closed()
    };
    let sasl = |password| binary(0x21, "PLAIN", &format!("\0default\0{password}"));
    for opcode in 0..=0x24 {
        for (key, value) in [("k", ""), ("k", "x"), ("", "")] {
            let replies = exchange(&[sasl("wrong"), binary(opcode, key, value)]);
            assert!(!replies.contains("hidden") && !replies.contains("pid"), "{opcode}");
        }
    }
    assert!(exchange(&[sasl("secret"), binary(0, "k", "")]).ends_with("hidden"));
}

#[test]
fn a_wrong_password_is_refused_and_logged() {
    let server = levee(PASSWORD).start();
    let mut client = server.connect_memcached();
    client.check(&[
        (&login("default wrong"), "CLIENT_ERROR authentication failure"),
        (&login("secret"), "CLIENT_ERROR bad authentication token format"),
        (&login("default secret"), "STORED"),
    ]);
    client.stats().check(&[("auth_cmds", "2"), ("auth_errors", "1")]);
    let mut operator = server.connect();
    operator.ok("AUTH secret");
    assert_eq!(operator.call("ACL LOG").items()[0].field("reason").text(), "auth");
}

#[test]
fn a_user_has_only_the_keys_and_commands_of_its_rules() {
    let server = levee(&format!("{PASSWORD}\nuser app on >pw ~app:* +@read +set")).start();
    let mut client = server.connect_memcached();
    client.check(&[(&login("app pw"), "STORED"), ("set app:k 0 0 1|v", "STORED")]);
    for request in ["set k 0 0 1|v", "get app:k k", "mg k v", "delete app:k", "flush_all"] {
        let reply = client.call(request);
        assert!(reply.starts_with("CLIENT_ERROR NOPERM"), "{request}: {reply}");
    }
    // A key in base64 is held to the rules as what it stands for: `k`, and `app:k`.
    assert!(client.call("mg aw== b v").starts_with("CLIENT_ERROR NOPERM"));
    client.check(&[("mg YXBwOms= b v", "VA 1|v")]);
}

#[test]
fn flush_all_is_refused_where_flushing_has_been_renamed() {
    let server = levee("rename-command FLUSHALL \"\"").start();
    let mut client = server.connect_memcached();
    client.check(&[("set k 0 0 1|v", "STORED")]);
    assert!(client.call("flush_all").contains("not allowed"));
    client.check(&[("mg k", "HD")]);
}

#[test]
fn items_and_redis_keys_are_apart() {
    let server = levee("").start();
    let (mut items, mut keys) = (server.connect_memcached(), server.connect());
    keys.ok("SET k redis");
    items.check(&[("get k", "END"), ("set k 5 0 1|m", "STORED"), ("set j 0 0 1|m", "STORED")]);
    let mut guest = guest(&server);
    guest.check(&[("GET k", "$1\r\nm\r\n"), ("EXPIRE k 1000", ":1\r\n"), ("DEL j", ":1\r\n")]);
    for request in ["SET k v", "APPEND k v", "RPUSH l v", "RENAME k j", "MOVE k 0"] {
        assert!(guest.call(request).is_error(), "{request}");
    }
    for request in ["MOVE k 16", "COPY k j DB 16", "SWAPDB 0 16"] {
        assert!(keys.call(request).is_error(), "{request}");
    }
    items.check(&[("get k j", "VALUE k 5 1|m|END"), ("flush_all", "OK"), ("get k", "END")]);
    keys.check(&[("GET k", "$5\r\nredis\r\n")]);
    assert!(Launch::levee().start().connect().call("SELECT 16").is_error());
}

#[test]
fn a_pause_holds_writes_back() {
    let server = levee("").start();
    let (mut writer, mut operator) = (server.connect_memcached(), server.connect());
    operator.ok("CLIENT PAUSE 100000 WRITE");
    writer.send("set k 0 0 1|v");
    wait_until("it is held", || operator.stat("blocked_clients") == 1);
    server.connect_memcached().check(&[("get k", "END")]);
    operator.ok("CLIENT UNPAUSE");
    assert_eq!(writer.read(), "STORED");
}

#[test]
fn the_item_size_limit_is_a_setting() {
    let server = levee("memcached-max-item-size 4kb").start();
    let set = |bytes| format!("set k 0 0 {bytes}|{}", "x".repeat(bytes));
    let mut client = server.connect_memcached();
    client.check(&[
        (&set(3 * KB), "STORED"),
        (&set(5 * KB), "SERVER_ERROR object too large for cache"),
        ("mg k", "EN"),
    ]);
    server.connect().ok("CONFIG SET memcached-max-item-size 8mb");
    wait_until("it is larger", || client.call(&set(5 * MB)) == "STORED");
}
