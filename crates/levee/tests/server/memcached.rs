//! What the memcached port shares with the rest of levee: users, namespaces, memory and files.

/// Redis has no such port.
#[path = "memcached"]
mod beyond_redis {
    mod access;
    mod namespaces;
    mod restarts;

    use crate::harness::{Client, Launch, Server};

    fn levee(configuration: &str) -> Launch {
        Launch::levee().with_memcached_port().config(configuration)
    }

    /// A Redis client that has selected the database of the items.
    fn guest(server: &Server) -> Client {
        let mut client = server.connect();
        client.ok("SELECT 16");
        client
    }
}
