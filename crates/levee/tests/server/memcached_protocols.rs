//! What the memcached port says on the wire: to real clients, and compared with memcached.

mod beyond_redis;
