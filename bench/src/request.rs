//! Requests, rendered once so that sending one is a copy and a patched key.

use crate::reply::{Expect, Reply};

pub const KEY_BYTES: usize = 16;
/// Stands in a template where the key will go.
const KEY: &str = "<---- key ----->";

#[derive(Clone, Copy, Debug)]
pub enum Dialect {
    Resp,
    /// The text protocol.
    Memcached,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// A `GET` that must find a value of this size.
    Get {
        value_bytes: usize,
    },
    /// A `GET` that may miss.
    Lookup,
    Set {
        value_bytes: usize,
        expiry: Expiry,
    },
    Ping,
    DbSize,
    FlushAll,
    MemoryPurge,
}

#[derive(Clone, Copy, Debug)]
pub enum Expiry {
    Never,
    /// Later than any run ends.
    InAnHour,
    At {
        unix_ms: u128,
    },
}

impl Operation {
    pub const fn set(value_bytes: usize) -> Self {
        Self::Set { value_bytes, expiry: Expiry::Never }
    }

    fn expect(self) -> Expect {
        match self {
            Self::Get { value_bytes } => Expect::Exactly(Reply::Value { bytes: value_bytes }),
            Self::Lookup => Expect::ValueOrMiss,
            Self::Set { .. } | Self::FlushAll | Self::MemoryPurge => Expect::Exactly(Reply::Ok),
            Self::Ping => Expect::Exactly(Reply::Pong),
            Self::DbSize => Expect::Integer,
        }
    }

    fn to_resp(self) -> Vec<u8> {
        match self {
            Self::Get { .. } | Self::Lookup => array(&["GET", KEY]),
            Self::Set { value_bytes, expiry } => {
                let value = &value(value_bytes);
                match expiry {
                    Expiry::Never => array(&["SET", KEY, value]),
                    Expiry::InAnHour => array(&["SET", KEY, value, "EX", "3600"]),
                    Expiry::At { unix_ms } => {
                        array(&["SET", KEY, value, "PXAT", &unix_ms.to_string()])
                    }
                }
            }
            Self::Ping => array(&["PING"]),
            Self::DbSize => array(&["DBSIZE"]),
            Self::FlushAll => array(&["FLUSHALL"]),
            Self::MemoryPurge => array(&["MEMORY", "PURGE"]),
        }
    }

    fn to_memcached(self) -> Vec<u8> {
        match self {
            Self::Get { .. } => format!("get {KEY}\r\n").into(),
            Self::Set { value_bytes, expiry: Expiry::Never } => {
                format!("set {KEY} 0 0 {value_bytes}\r\n{}\r\n", value(value_bytes)).into()
            }
            _ => unreachable!("no scenario asks memcached for {self:?}"),
        }
    }
}

/// An operation's bytes on the wire, but for its key.
pub struct Template {
    bytes: Vec<u8>,
    key_offset: Option<usize>,
    expect: Expect,
}

impl Template {
    pub fn new(operation: Operation, dialect: Dialect) -> Self {
        let bytes = match dialect {
            Dialect::Resp => operation.to_resp(),
            Dialect::Memcached => operation.to_memcached(),
        };
        let key_offset = bytes.windows(KEY_BYTES).position(|window| window == KEY.as_bytes());
        Self { bytes, key_offset, expect: operation.expect() }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn on(&self, key: u64) -> Request<'_> {
        Request { template: self, key, expect: self.expect }
    }

    /// The request, for an operation that names no key.
    pub fn keyless(&self) -> Request<'_> {
        self.on(0)
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    template: &'a Template,
    key: u64,
    expect: Expect,
}

impl Request<'_> {
    /// Lets the server refuse this write for want of memory.
    pub fn refusable(self) -> Self {
        Self { expect: Expect::OkOrRefused, ..self }
    }

    /// Appends the request to `output`, and says what its reply must be.
    pub fn write(self, output: &mut Vec<u8>) -> Expect {
        let start = output.len();
        output.extend_from_slice(&self.template.bytes);
        if let Some(offset) = self.template.key_offset {
            output[start + offset..][..KEY_BYTES].copy_from_slice(&key_name(self.key));
        }
        self.expect
    }
}

/// Random-looking letters. Every step can be undone, so different numbers get different names.
fn key_name(key: u64) -> [u8; KEY_BYTES] {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    const LOW_NIBBLES: u128 = u128::from_ne_bytes([0x0f; KEY_BYTES]);
    const FIRST_LETTERS: u128 = u128::from_ne_bytes([b'a'; KEY_BYTES]);

    let scramble = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(ODD);
    let bits = scramble(scramble(key));
    let nibbles = (u128::from(bits >> 4) << 64 | u128::from(bits)) & LOW_NIBBLES;
    (nibbles + FIRST_LETTERS).to_le_bytes()
}

/// Random letters, which no server can store as an integer.
pub fn value(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(0);
    (0..bytes).map(|_| random.alphabetic()).collect()
}

fn array(words: &[&str]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        push_bulk(&mut bytes, word);
    }
    bytes
}

pub fn push_bulk(output: &mut Vec<u8>, text: &str) {
    output.extend(format!("${}\r\n{text}\r\n", text.len()).as_bytes());
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_request_gets_its_own_key() {
        let get = Template::new(Operation::Lookup, Dialect::Resp);
        let mut output = Vec::new();
        let mut expected = String::new();
        for key in [1, 2] {
            get.on(key).write(&mut output);
            expected += &format!("*2\r\n$3\r\nGET\r\n$16\r\n{}\r\n", key_name(key).escape_ascii());
        }
        assert_eq!(output, expected.as_bytes());
    }

    #[test]
    fn key_names_are_distinct_letters() {
        let names: HashSet<_> = (0..100_000).map(key_name).collect();
        assert_eq!(names.len(), 100_000);
        assert!(names.iter().flatten().all(u8::is_ascii_lowercase));
    }
}
