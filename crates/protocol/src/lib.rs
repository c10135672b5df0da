//! RESP bytes to and from requests and replies.
//!
//! Nothing here touches a socket: [`Parser`] reads from a slice, and [`Reply`] collects bytes
//! for someone else to send.

mod input;
mod integer;
mod reply;
mod request;
mod words;

pub use input::{Input, SharedInput};
pub use integer::parse_i64;
pub use reply::{Mark, Reply, Resp};
pub use request::{
    Args, ArgsTable, Frame, Limits, MAX_ARGS, MAX_LINE_BYTES, Parser, ProtocolError,
};
pub use words::{UnbalancedQuotes, split_words};
