//! Reading replies back, as a script and the console do with those of their commands.
//!
//! Only what a [`Reply`] has written is read here, so there are no errors to tell apart.

use std::borrow::Cow;

use super::Reply;
use crate::parse_i64;

/// A value, or the header of a collection whose contents are the items that follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Item<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Bulk(&'a [u8]),
    /// RESP2's missing string or array.
    Missing,
    /// RESP3's null.
    Null,
    Boolean(bool),
    Double(&'a [u8]),
    BigNumber(&'a [u8]),
    Verbatim {
        format: &'a [u8],
        text: &'a [u8],
    },
    Array(usize),
    Set(usize),
    /// So many keys, each followed by its value.
    Map(usize),
}

/// The items of encoded replies, in order.
pub struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    #[inline]
    pub fn new(encoded: &'a [u8]) -> Self {
        Self(encoded)
    }

    /// What follows the last item. It is good only until the iterator has ended.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// The next `len` bytes, which a line break follows.
    #[inline]
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(len)?;
        self.0 = rest.get(2..)?;
        Some(taken)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        let end = self.0.iter().position(|&byte| byte == b'\r')?;
        let (marker, line) = self.take(end)?.split_first()?;
        let len = || usize::try_from(parse_i64(line)?).ok();
        Some(match marker {
            b'+' => Item::Status(line),
            b'-' => Item::Error(line),
            b':' => Item::Integer(parse_i64(line).unwrap_or(i64::MAX)),
            b'$' | b'*' if line == b"-1" => Item::Missing,
            b'$' => Item::Bulk(self.take(len()?)?),
            b'*' => Item::Array(len()?),
            b'_' => Item::Null,
            b'#' => Item::Boolean(line == b"t"),
            b',' => Item::Double(line),
            b'(' => Item::BigNumber(line),
            b'=' => {
                let (format, rest) = self.take(len()?)?.split_at_checked(3)?;
                Item::Verbatim { format, text: rest.get(1..)? }
            }
            b'~' => Item::Set(len()?),
            b'%' => Item::Map(len()?),
            _ => return None,
        })
    }
}

impl Reply {
    /// The unsent output, which is copied only if it is in pieces.
    #[inline]
    pub fn joined(&self) -> Cow<'_, [u8]> {
        match self.contiguous() {
            Some(whole) => Cow::Borrowed(whole),
            None => {
                let mut whole = Vec::with_capacity(self.unsent_bytes());
                self.pieces().for_each(|piece| whole.extend_from_slice(&piece));
                Cow::Owned(whole)
            }
        }
    }

    /// Forgets everything that has been written, and keeps room for at most `max_kept_bytes`.
    #[inline]
    pub fn clear(&mut self, max_kept_bytes: usize) {
        self.buffer.clear();
        self.buffer.shrink_to(max_kept_bytes);
        self.splices.clear();
        (self.sent, self.spliced_bytes, self.overflowed) = (0, 0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resp;

    #[test]
    fn every_kind_of_item_reads_back() {
        let mut reply = Reply { resp: Resp::Three, ..Reply::default() };
        reply.map(1);
        reply.shared_bulk("a\r\nb".into());
        reply.set(2);
        reply.integer(-7);
        reply.boolean(true);
        reply.array(0);
        reply.double("1.5");
        reply.big_number(b"1\r\n2");
        reply.verbatim_in(b"md", b"#");
        reply.null();
        reply.ok();
        reply.error(b"ERR no");
        reply.resp = Resp::Two;
        reply.null_array();
        let expected = [
            Item::Map(1),
            Item::Bulk(b"a\r\nb"),
            Item::Set(2),
            Item::Integer(-7),
            Item::Boolean(true),
            Item::Array(0),
            Item::Double(b"1.5"),
            Item::BigNumber(b"1  2"),
            Item::Verbatim { format: b"md ", text: b"#" },
            Item::Null,
            Item::Status(b"OK"),
            Item::Error(b"ERR no"),
            Item::Missing,
        ];
        assert_eq!(Vec::from_iter(Items::new(&reply.joined())), expected);
    }
}
