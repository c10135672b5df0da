//! Each row has one key.
//!
//! A database finds the row 42 by `042` too, but a change to the row deletes only the key for `42`.
//! So an id that is spelt in any other way than the database would write it names nothing.

/// What can be told of an id without asking the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    Integer { bits: u32, is_signed: bool },
    Uuid,
    Text,
    Bytes,
}

impl Spelling {
    pub(crate) fn allows(self, id: &[u8]) -> bool {
        match self {
            Self::Integer { bits, is_signed } => {
                let least = if is_signed { -(1 << (bits - 1)) } else { 0 };
                integer(id).is_some_and(|number| (least..least + (1 << bits)).contains(&number))
            }
            Self::Uuid => {
                let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
                let groups = || id.split(|&byte| byte == b'-');
                groups().map(<[u8]>::len).eq([8, 4, 4, 4, 12]) && groups().flatten().all(is_digit)
            }
            Self::Text => str::from_utf8(id).is_ok() && !id.contains(&0),
            Self::Bytes => true,
        }
    }
}

/// The number that is written in just this way.
pub(crate) fn integer(id: &[u8]) -> Option<i128> {
    let number: i128 = str::from_utf8(id).ok()?.parse().ok()?;
    (number.to_string().as_bytes() == id).then_some(number)
}
