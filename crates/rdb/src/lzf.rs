//! LZF, the compression of long strings: a row of literal runs and of copies of earlier output.
//!
//! | Bits | Meaning |
//! | --- | --- |
//! | `000nnnnn` | The next n + 1 bytes are literal |
//! | `nnnddddd dddddddd` | Copy n + 2 bytes from d + 1 bytes back |
//! | `111ddddd nnnnnnnn dddddddd` | Copy n + 9 bytes from d + 1 bytes back |

const MAX_LITERAL_BYTES: usize = 32;
const MAX_COPY_BYTES: usize = 264;
const MAX_DISTANCE: usize = 1 << 13;
/// The length bits of a copy whose length continues in the next byte.
const LONG_COPY: usize = 7;
const MAX_RATIO: usize = MAX_COPY_BYTES / 3;
/// Its length comes before a compressed string, so all of it is held in memory.
const MAX_COMPRESSED_BYTES: usize = 4 << 20;
const TABLE_BITS: u32 = 12;

/// Fills `text`, which is empty. `None` unless `compressed` stands for exactly `len` bytes.
pub fn expand(mut compressed: &[u8], len: usize, text: &mut Vec<u8>) -> Option<()> {
    if len > compressed.len().saturating_mul(MAX_RATIO) {
        return None;
    }
    text.reserve_exact(len);
    while let Some(&control) = compressed.split_off_first() {
        let (room, low_bits) = (len - text.len(), usize::from(control & 0x1f));
        let extra = match usize::from(control >> 5) {
            0 => {
                text.extend_from_slice(
                    compressed.split_off(..=low_bits).filter(|_| low_bits < room)?,
                );
                continue;
            }
            LONG_COPY => LONG_COPY + usize::from(*compressed.split_off_first()?),
            short => short,
        };
        let distance = (low_bits << 8 | usize::from(*compressed.split_off_first()?)) + 1;
        let start = text.len().checked_sub(distance).filter(|_| extra + 2 <= room)?;
        let end = text.len() + extra + 2;
        // A copy may overlap its own output, which doubles what there is to copy from each time.
        while text.len() < end {
            text.extend_from_within(start..text.len().min(start + end - text.len()));
        }
    }
    (text.len() == len).then_some(())
}

/// Keeps its memory from one string to the next. Its output depends on the string alone.
#[derive(Debug, Default)]
pub struct Compressor {
    /// By the hash of four bytes, where they were last seen, counting from `origin`.
    seen: Vec<u32>,
    /// Goes up with each string, so that `seen` needs no clearing.
    origin: u32,
    compressed: Vec<u8>,
}

impl Compressor {
    /// `None` unless it saves at least an eighth, and comes to a few megabytes at most.
    pub fn compress(&mut self, text: &[u8]) -> Option<&[u8]> {
        let origin = self.make_way(text.len())?;
        let seen: &mut [u32; 1 << TABLE_BITS] = self.seen.as_mut_slice().try_into().ok()?;
        let max_bytes = MAX_COMPRESSED_BYTES.min(text.len() - text.len() / 8);
        let out = &mut self.compressed;
        out.clear();
        let (mut at, mut written) = (0, 0);
        while let Some(word) = text.get(at..).and_then(<[u8]>::first_chunk::<4>) {
            let hash = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS);
            let last = std::mem::replace(&mut seen[hash as usize], origin + at as u32);
            let earlier = last.wrapping_sub(origin) as usize;
            if last < origin || at - earlier > MAX_DISTANCE || !text[earlier..].starts_with(word) {
                // The longer nothing has matched, the less is tried.
                at += 1 + ((at - written) / 32).min(64);
                continue;
            }
            if out.len() + at - written > max_bytes {
                return None;
            }
            let len =
                shared_bytes(&text[earlier..], &text[at..text.len().min(at + MAX_COPY_BYTES)]);
            push_literal(out, &text[written..at]);
            push_copy(out, at - earlier, len);
            at += len;
            written = at;
        }
        if out.len() + text.len() - written > max_bytes {
            return None;
        }
        push_literal(out, &text[written..]);
        (out.len() <= max_bytes).then_some(out)
    }

    /// The origin for a string of `len` bytes, which is above everything in `seen`.
    fn make_way(&mut self, len: usize) -> Option<u32> {
        let len = u32::try_from(len).ok()?;
        if self.seen.is_empty() || self.origin.checked_add(len).is_none() {
            (self.seen, self.origin) = (vec![0; 1 << TABLE_BITS], 1);
        }
        let origin = self.origin;
        self.origin = origin.checked_add(len)?;
        Some(origin)
    }
}

/// How many bytes the two begin with in common.
#[inline]
fn shared_bytes(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

#[inline]
fn push_literal(out: &mut Vec<u8>, literal: &[u8]) {
    for run in literal.chunks(MAX_LITERAL_BYTES) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

#[inline]
fn push_copy(out: &mut Vec<u8>, distance: usize, len: usize) {
    let ([high, low], extra) = ((distance as u16 - 1).to_be_bytes(), len - 2);
    let control = (extra.min(LONG_COPY) as u8) << 5 | high;
    match extra.checked_sub(LONG_COPY) {
        Some(more) => out.extend_from_slice(&[control, more as u8, low]),
        None => out.extend_from_slice(&[control, low]),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn repetitive() -> impl Strategy<Value = Vec<u8>> {
        let repeats = (vec(any::<u8>(), 1..40), prop_oneof![1..3_usize, 1..400_usize]);
        vec(repeats, 0..8)
            .prop_map(|runs| runs.iter().flat_map(|(run, times)| run.repeat(*times)).collect())
    }

    proptest! {
        #[test]
        fn what_is_compressed_expands_again_whatever_came_before(texts in vec(repetitive(), 1..4)) {
            let mut compressor = Compressor::default();
            for text in texts {
                let compressed = compressor.compress(&text);
                prop_assert_eq!(compressed.map(Vec::from), Compressor::default().compress(&text).map(Vec::from));
                prop_assert!(compressed.is_some() || text.len() < 1000);
                if let Some(compressed) = compressed {
                    let mut expanded = Vec::new();
                    prop_assert!(expand(compressed, text.len(), &mut expanded).is_some());
                    prop_assert_eq!(expanded, text);
                }
            }
        }

        #[test]
        fn expansion_keeps_to_the_declared_length(noise in vec(0..80_u8, 0..40), len in 0..100_usize) {
            let mut text = Vec::new();
            let expanded = expand(&noise, len, &mut text);
            prop_assert!(text.capacity() <= len && (expanded.is_none() || text.len() == len));
        }
    }
}
