//! Commands' replies, as trees that are also JSON.

use levee_protocol::{Item, Items};
use serde::{Serialize, Serializer};

use crate::error::{Error, Result};
use crate::text;

/// A reply always has the shape that its command gives it. So a method that expects another finds
/// it empty, and there are no errors to handle.
#[derive(Debug, Default)]
pub(crate) enum Reply {
    #[default]
    Null,
    Integer(i64),
    Bytes(Vec<u8>),
    List(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
}

impl Reply {
    /// The first `count` replies, which must all be there.
    pub(crate) fn read(encoded: &[u8], count: usize) -> Vec<Result<Self>> {
        let mut items = Items::new(encoded);
        let read_next = |_| match items.next() {
            Some(Item::Error(line)) => Err(Error::of_reply(line)),
            first => Ok(Self::beginning_with(first, &mut items)),
        };
        (0..count).map(read_next).collect()
    }

    fn beginning_with(first: Option<Item>, rest: &mut Items) -> Self {
        let mut next = || Self::beginning_with(rest.next(), rest);
        match first.unwrap_or(Item::Null) {
            Item::Missing | Item::Null => Self::Null,
            Item::Integer(number) => Self::Integer(number),
            Item::Boolean(is_true) => Self::Integer(is_true.into()),
            Item::Status(bytes)
            | Item::Error(bytes)
            | Item::Bulk(bytes)
            | Item::Double(bytes)
            | Item::BigNumber(bytes)
            | Item::Verbatim { text: bytes, .. } => Self::Bytes(bytes.into()),
            Item::Array(len) | Item::Set(len) => Self::List((0..len).map(|_| next()).collect()),
            Item::Map(len) => Self::Map((0..len).map(|_| (next(), next())).collect()),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn integer(&self) -> i64 {
        if let Self::Integer(number) = self { *number } else { 0 }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(crate) fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub(crate) fn item(&self, position: usize) -> &Self {
        self.items().get(position).unwrap_or(&Self::Null)
    }

    pub(crate) fn field(&self, name: &str) -> &Self {
        let entry = self.entries().iter().find(|(own, _)| own.bytes() == name.as_bytes());
        entry.map_or(&Self::Null, |(_, value)| value)
    }
}

impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Integer(number) => out.serialize_i64(*number),
            Self::Bytes(bytes) => out.serialize_str(&text::escape(bytes)),
            Self::List(items) => out.collect_seq(items),
            Self::Map(entries) => {
                out.collect_map(entries.iter().map(|(name, value)| (name, value)))
            }
        }
    }
}

/// Tells when some replies have all arrived, and looks at no item twice.
pub(crate) struct Tally {
    missing_items: usize,
    counted_bytes: usize,
}

impl Tally {
    pub(crate) fn of_replies(count: usize) -> Self {
        Self { missing_items: count, counted_bytes: 0 }
    }

    pub(crate) fn is_complete(&mut self, arrived: &[u8]) -> bool {
        let mut items = Items::new(&arrived[self.counted_bytes..]);
        while self.missing_items > 0
            && let Some(item) = items.next()
        {
            self.missing_items += match item {
                Item::Array(len) | Item::Set(len) => len,
                Item::Map(len) => 2 * len,
                _ => 0,
            };
            self.missing_items -= 1;
            self.counted_bytes = arrived.len() - items.rest().len();
        }
        self.missing_items == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_complete_only_with_their_last_byte() {
        let encoded = b"%1\r\n+k\r\n*3\r\n$4\r\n\r\n\xff:\r\n:7\r\n_\r\n-NOPERM no\r\n";
        let mut tally = Tally::of_replies(2);
        assert_eq!((0..).find(|&len| tally.is_complete(&encoded[..len])), Some(encoded.len()));

        let [map, error] = &Reply::read(encoded, 2)[..] else { panic!() };
        let json = serde_json::to_string(map.as_ref().unwrap()).unwrap();
        assert_eq!(json, r#"{"k":["\\x0d\\x0a\\xff:",7,null]}"#);
        assert_eq!(error.as_ref().unwrap_err().status, 403);
    }
}
