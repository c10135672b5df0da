//! The arguments of requests, as positions in the bytes that they arrived in.

use std::ops::Range;

use crate::request::MAX_LINE_BYTES;

/// Where something lies in a buffer of under 4 GiB. Being 32-bit, its end cannot overflow, which
/// halves the checks in every use of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn end(self) -> usize {
        self.start as usize + self.len()
    }

    #[inline]
    pub fn of<T>(self, items: &[T]) -> &[T] {
        &items[self.start as usize..self.end()]
    }
}

impl From<Range<usize>> for Span {
    #[inline]
    fn from(Range { start, end }: Range<usize>) -> Self {
        debug_assert!(u32::try_from(end).is_ok());
        Self { start: start as u32, len: (end - start) as u32 }
    }
}

/// One whole request. It has no arguments if it was a blank line or an empty array.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    /// Where in the input the request lies.
    pub bytes: Span,
    /// Which of the table's arguments are its own.
    pub(crate) args: Span,
    /// Whether its arguments are copies, and not part of the input.
    pub is_inline: bool,
}

/// The arguments of a batch of requests.
#[derive(Debug, Default)]
pub struct ArgsTable {
    pub(crate) spans: Vec<Span>,
    /// The words of inline commands, which may differ from the input by their escapes.
    pub(crate) unescaped: Vec<u8>,
}

impl ArgsTable {
    /// The arguments of `frame`, which was parsed from `input` into this table.
    #[inline]
    pub fn args<'a>(&'a self, frame: Frame, input: &'a [u8]) -> Args<'a> {
        let bytes = if frame.is_inline { &self.unescaped } else { input };
        Args { bytes, spans: frame.args.of(&self.spans) }
    }

    /// Forgets every argument, and frees the room that an unusually long request needed.
    pub fn clear(&mut self) {
        self.spans.clear();
        self.spans.shrink_to(4096);
        self.unescaped.clear();
        self.unescaped.shrink_to(MAX_LINE_BYTES);
    }
}

/// The arguments of one request, the command's name first.
#[derive(Debug, Clone, Copy)]
pub struct Args<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Args<'a> {
    /// Arguments that lie at `spans` within `bytes`, in that order.
    pub fn new(bytes: &'a [u8], spans: &'a [Span]) -> Self {
        Self { bytes, spans }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(&self, position: usize) -> Option<&'a [u8]> {
        self.spans.get(position).map(|span| span.of(self.bytes))
    }

    /// The first `count`, if there are so many.
    pub fn first(&self, count: usize) -> Option<Self> {
        self.spans.get(..count).map(|spans| Self { bytes: self.bytes, spans })
    }

    /// All but the first `count`.
    pub fn skip(&self, count: usize) -> Self {
        Self { bytes: self.bytes, spans: self.spans.get(count..).unwrap_or_default() }
    }

    /// Adds the arguments to other buffers, with whatever lies between them, in one copy.
    #[inline]
    pub fn copy_to(&self, bytes: &mut Vec<u8>, spans: &mut Vec<Span>) {
        let (Some(first), Some(last)) = (self.spans.first(), self.spans.last()) else { return };
        let shift = (bytes.len() as u32).wrapping_sub(first.start);
        bytes.extend_from_slice(&self.bytes[first.start as usize..last.end()]);
        spans.extend(
            self.spans.iter().map(|it| Span { start: it.start.wrapping_add(shift), ..*it }),
        );
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |span| span.of(bytes))
    }
}
