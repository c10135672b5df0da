//! RESP bytes to and from requests and replies.

mod words;

pub use words::{UnbalancedQuotes, split_words};
