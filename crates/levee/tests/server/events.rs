//! Keyspace events.
