//! ACL users and `rename-command`. Most tests run against Redis too, which shows that what they
//! expect is right.

mod changes;
mod comparison;
mod files;
mod renaming;
mod requests;
mod secrets;

use crate::harness::{Client, Launch, Reply, Server};

const OK: &str = "+OK\r\n";
const NO_KEY: &str = "-NOPERM No permissions to access a key\r\n";
const NO_CHANNEL: &str = "-NOPERM No permissions to access a channel\r\n";
const NOAUTH: &str = "-NOAUTH Authentication required.\r\n";
const WRONGPASS: &str = "-WRONGPASS invalid username-password pair or user is disabled.\r\n";

/// Redis first, so that a wrong expectation fails there.
fn both() -> [Launch; 2] {
    [Launch::reference(), Launch::levee()]
}

/// Runs a test with a server, and a client of its default user.
fn on_both(test: impl Fn(&Server, &mut Client)) {
    for server in both().map(|launch| launch.start()) {
        test(&server, &mut server.connect());
    }
}

/// Gives the user `app` these rules and no others, and logs in as it.
fn as_app(server: &Server, rules: &str) -> Client {
    server.connect().ok(&format!("ACL SETUSER app reset on nopass {rules}"));
    log_in(server, "app any")
}

fn log_in(server: &Server, credentials: &str) -> Client {
    let mut client = server.connect();
    client.ok(&format!("AUTH {credentials}"));
    client
}

fn no_command(name: &str) -> String {
    format!("-NOPERM User app has no permissions to run the '{name}' command\r\n")
}

fn texts(reply: &Reply) -> Vec<&str> {
    reply.items().iter().map(Reply::text).collect()
}

/// The ACL log, newest first, as the count, reason, context, object and user of each entry.
fn log(admin: &mut Client) -> Vec<String> {
    let summary = |entry: &Reply| {
        let fields = ["reason", "context", "object", "username"].map(|it| entry.field(it).text());
        format!("{} {}", entry.field("count").integer(), fields.join(" "))
    };
    admin.call("ACL LOG 1000").items().iter().map(summary).collect()
}
