//! The threads, sockets and files of replication.

mod follower;
mod sender;
mod spool;
mod wire;

pub(crate) use self::follower::follow;
pub(crate) use self::sender::send_snapshot;
