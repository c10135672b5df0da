//! `levee proxy`, in front of real servers and beside the real nutcracker.

/// Redis is no proxy.
#[path = "proxy"]
mod beyond_redis {
    mod commands;
    mod failures;
    mod limits;
    mod memcached;
    mod operating;
    mod placement;
    mod scene;
    mod transactions;
}
