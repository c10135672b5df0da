//! Just enough DER to pick a few fields out of a certificate or a key.

pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OBJECT_ID: u8 = 0x06;
pub(super) const UTC_TIME: u8 = 0x17;
pub(super) const GENERALIZED_TIME: u8 = 0x18;
pub(super) const SEQUENCE: u8 = 0x30;

/// A series of values, each a tag, a length and its contents.
#[derive(Clone, Copy)]
pub(super) struct Der<'a>(pub &'a [u8]);

impl<'a> Der<'a> {
    /// Takes the next value and returns its contents, if it is whole and has this tag.
    pub(super) fn take(&mut self, tag: u8) -> Option<&'a [u8]> {
        let (&first, rest) = self.0.strip_prefix(&[tag])?.split_first()?;
        let (length, rest) = match first {
            0..=0x7f => (first.into(), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked((first - 0x80).into())?;
                (big_endian(digits)? as usize, rest)
            }
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some(contents)
    }

    /// As [`take`](Self::take), but returns the tag and the length too.
    pub(super) fn take_whole(&mut self, tag: u8) -> Option<&'a [u8]> {
        let before = self.0;
        self.take(tag)?;
        Some(&before[..before.len() - self.0.len()])
    }

    pub(super) fn sequence(&mut self) -> Option<Self> {
        self.take(SEQUENCE).map(Self)
    }

    /// A string of bits that fills whole bytes.
    pub(super) fn bits(&mut self) -> Option<&'a [u8]> {
        self.take(BIT_STRING)?.strip_prefix(&[0])
    }

    pub(super) fn number(&mut self) -> Option<u32> {
        big_endian(self.take(INTEGER)?)
    }
}

fn big_endian(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0_u32, |sum, &digit| Some(sum.checked_mul(256)? + u32::from(digit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_only_if_it_is_whole() {
        let long = [&[OCTET_STRING, 0x82, 1, 0][..], &[7; 256]].concat();
        assert_eq!(Der(&long).take(OCTET_STRING), Some(&[7; 256][..]));
        assert_eq!(Der(&long).take(INTEGER), None);
        for cut in 0..long.len() {
            assert_eq!(Der(&long[..cut]).take(OCTET_STRING), None, "{cut}");
        }
    }
}
