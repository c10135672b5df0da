//! What protects a database: namespaces, leases, purges and the watching of keys.

/// Redis has none of it.
#[path = "cache"]
mod beyond_redis {
    mod access;
    mod advice;
    mod aside;
    mod eviction;
    mod keyspace;
    mod leases;
    mod lifetimes;
    mod model;
    mod namespaces;
    mod previews;
    mod purging;
    mod races;
    mod restarts;
    mod scene;
    mod tags;
    mod throttle;
    mod waiting;
    mod watching;
}
