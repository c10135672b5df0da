//! Who may use the console, and from where.

use super::web::Console;
use crate::harness::wait_until;

const READS: [&str; 11] = [
    "GET /metrics",
    "GET /api/overview",
    "GET /api/namespaces",
    "GET /api/purge?by=tag&value=t",
    "GET /api/keys",
    "GET /api/key?key=n:k",
    "GET /api/hot-keys",
    "GET /api/big-keys",
    "GET /api/slow-log",
    "GET /api/clients",
    "GET /api/advice",
];

const CHANGES: [&str; 10] = [
    r#"POST /api/namespaces {"name": "new", "options": {"prefix": "new:"}}"#,
    r#"PATCH /api/namespaces {"name": "n", "options": {"ttl": "1s"}}"#,
    "DELETE /api/namespaces?name=n",
    "PUT /api/configuration",
    r#"POST /api/warm {"namespace": "n"}"#,
    "PUT /api/warm?namespace=n",
    r#"POST /api/purge {"by": "namespace", "value": "n"}"#,
    r#"PATCH /api/key {"key": "n:k", "ttl_ms": 1}"#,
    "DELETE /api/key?key=n:k",
    "DELETE /api/clients?id=1",
];

fn console(config: &str) -> Console {
    let mut console = Console::with(&format!("namespace n prefix n:\n{config}"));
    console.client.call("AUTH secret");
    console.client.ok("MSET n:k v other v");
    console
}

#[test]
fn everything_but_health_needs_the_password_whenever_the_server_does() {
    let mut console = console("");
    for (setup, password) in
        [("CONFIG SET requirepass secret", ":secret"), ("ACL SETUSER default off", "ops:é:x")]
    {
        console.client.ok("ACL SETUSER ops on >é:x ~* +@all");
        console.client.ok(setup);
        for header in [None, Some("Basic OnNlY3JldCE="), Some("Basic ?"), Some("Bearer guess")] {
            console.headers = Vec::from_iter(header.map(|it| format!("Authorization: {it}")));
            READS.iter().chain(&CHANGES).for_each(|it| console.ask(it).assert_error(401, ""));
            assert!(console.ask("GET /metrics").headers.contains("www-authenticate: Basic"));
            assert_eq!(console.ask("GET /healthz").body, "ok\n");
        }
        console.log_in(password);
        READS.iter().for_each(|it| assert_eq!(console.ask(it).status, 200, "{it}"));
    }
    console.client.check(&[("PTTL n:k", ":-1\r\n")]);
}

#[test]
fn a_wrong_password_is_not_let_in_as_the_default_user() {
    let mut console = console("user ops on >right +@all");
    console.log_in("ops:wrong");
    console.ask("DELETE /api/key?key=n:k").assert_error(401, "wrong");
    assert_eq!(console.client.integer("EXISTS n:k"), 1);
}

#[test]
fn a_user_can_do_what_its_rules_allow_and_no_more() {
    let mut console =
        console("user nobody on >p\nuser reader on >p %R~n:* +@read +@cache -@write -@admin");
    console.log_in("nobody:p");
    READS.iter().chain(&CHANGES).for_each(|it| console.ask(it).assert_error(403, "NOPERM"));

    console.log_in("reader:p");
    let keys = console.get("keys")["keys"].clone();
    assert_eq!((keys.as_array().unwrap().len(), &keys[0]["key"]), (1, &"n:k".into()));
    assert_eq!(console.get("key?key=n:k")["value"]["text"], "v");
    for request in
        ["GET /api/key?key=other", "GET /api/purge?by=prefix&value=o", CHANGES[6], CHANGES[8]]
    {
        console.ask(request).assert_error(403, "NOPERM");
    }
    let denial = console.client.call("ACL LOG 1").items()[0].clone();
    assert_eq!((denial.field("username").text(), denial.field("object").text()), ("reader", "del"));
    assert!(denial.field("client-info").text().contains("name=levee-console"));

    self::console("rename-command DEL ''").ask(CHANGES[8]).assert_error(400, "unknown command");
}

#[test]
fn a_token_ends_with_its_login_or_its_password_and_neither_is_recorded() {
    let mut console = console("requirepass secret\nslowlog-log-slower-than 0\nloglevel debug");
    console.ask(r#"POST /api/login {"password": "guess"}"#).assert_error(401, "wrong");
    assert!(!console.ask(r#"POST /api/login {"password": 31337}"#).body.contains("31337"));
    let log_in = |console: &mut Console| {
        let token =
            console.ask(r#"POST /api/login {"password": "secret"}"#).json()["token"].clone();
        console.headers = vec![format!("Authorization: Bearer {}", token.as_str().unwrap())];
        let slow_log = console.get("slow-log").to_string();
        assert!(slow_log.contains("HELLO") && !slow_log.contains("secret"));
    };
    log_in(&mut console);
    console.ask("DELETE /api/login").json();
    console.ask("GET /api/keys").assert_error(401, "ended");
    log_in(&mut console);
    console.client.ok("CONFIG SET requirepass other");
    console.ask("GET /api/keys").assert_error(401, "wrong");
    assert!(!console.server.output().contains("secret"));
}

#[test]
fn no_other_site_and_no_other_name_is_served() {
    let mut console = console("console-hosts cache.example");
    let own_origin = format!("Origin: http://127.0.0.1:{}", console.port);
    for headers in [
        &["Host: rebound.example"][..],
        &["Host: localhost.rebound.example", "Sec-Fetch-Site: same-origin"],
        &["Host: 127.0.0.1.rebound.example:80"],
        &["Origin: http://rebound.example"],
        &["Origin: http://127.0.0.1:1"],
        &["Origin: null"],
        &["Sec-Fetch-Site: cross-site"],
        &["Sec-Fetch-Site: same-site"],
    ] {
        for request in READS.iter().chain(&CHANGES).chain(&["GET /healthz"]) {
            console.ask_with(request, headers).assert_error(403, "");
        }
    }
    // What a form can send, from a browser that says nothing of where it is from.
    for request in CHANGES.iter().filter(|request| request.starts_with("POST")) {
        console.ask_with(request, &["Content-Type: text/plain"]).assert_error(415, "");
    }
    console.client.check(&[("PTTL n:k", ":-1\r\n")]);

    for header in ["Host: CACHE.example:80", "Host: localhost", "Host: [::1]:9", &own_origin] {
        let response = console.ask_with("GET /api/keys", &[header]);
        assert!(response.status == 200 && !response.headers.contains("access-control"), "{header}");
    }
    assert_eq!(console.ask_with("GET /", &["Sec-Fetch-Site: cross-site"]).status, 200);
    console.ask("GET /../Cargo.toml").assert_error(404, "");
    wait_until("its clients have gone", || {
        console.client.call("CLIENT LIST").text().lines().count() == 1
    });
}
