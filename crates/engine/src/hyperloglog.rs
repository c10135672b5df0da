//! HyperLogLog sketches, which are strings in Redis's format.
//!
//! | Bytes | Hold |
//! | --- | --- |
//! | 0 to 3 | `HYLL` |
//! | 4 | 0 if the registers are [`dense`], 1 if they are [`sparse`] |
//! | 5 to 7 | Nothing |
//! | 8 to 15 | The last estimate, little-endian, with its top bit set once it is out of date |
//! | The rest | 16,384 registers |
//!
//! Invariant: the same commands leave the same bytes as in Redis, so either can read the other's.
//!
//! A client can store any string, so nothing in one is trusted.

mod dense;
mod estimate;
mod observation;
mod sparse;
#[cfg(test)]
mod tests;

use self::estimate::Histogram;
pub(crate) use self::observation::Observation;
use self::sparse::Bookmark;
use crate::bits;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;

const HEADER_BYTES: usize = 16;
const ENCODING_AT: usize = 4;
const ESTIMATE_AT: usize = 8;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
/// In the last byte of the header.
const STALE: u8 = 0x80;

/// A sketch of nothing: one run of zeros.
const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

/// The header is a sketch's, but the registers cannot be.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Corrupt;

type Result<T = ()> = std::result::Result<T, Corrupt>;

/// A string with a sketch's header.
#[derive(Clone, Copy)]
pub(crate) struct Sketch<'a>(&'a [u8]);

#[derive(Clone, Copy)]
enum Body<'a> {
    Dense(&'a dense::Packed),
    Sparse(&'a [u8]),
}

impl<'a> Sketch<'a> {
    pub(crate) const EMPTY: Self = Self(EMPTY);

    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, body) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let is_whole = match header[ENCODING_AT] {
            DENSE => body.len() == dense::BYTES,
            encoding => encoding == SPARSE,
        };
        (header.starts_with(b"HYLL") && is_whole).then_some(Self(bytes))
    }

    #[inline]
    pub(crate) fn is_dense(self) -> bool {
        self.0[ENCODING_AT] == DENSE
    }

    #[inline]
    fn body(self) -> Body<'a> {
        let body = &self.0[HEADER_BYTES..];
        match body.try_into() {
            Ok(packed) if self.is_dense() => Body::Dense(packed),
            _ => Body::Sparse(body),
        }
    }

    /// The estimate in the header, unless it is out of date.
    #[inline]
    pub(crate) fn cached_estimate(self) -> Option<i64> {
        let cached = i64::from_le_bytes(*self.0[ESTIMATE_AT..].first_chunk()?);
        (cached >= 0).then_some(cached)
    }

    /// How many distinct elements it has seen, worked out from the registers.
    pub(crate) fn estimate(self) -> Result<i64> {
        let Body::Sparse(runs) = self.body() else {
            let mut union = Union::default();
            union.add(self)?;
            return union.estimate();
        };
        let mut histogram = Histogram::EMPTY;
        sparse::visit(runs, |at, rank| histogram.add(rank, at.len()))?;
        histogram.estimate()
    }

    /// Whether recording this would change a register.
    #[inline]
    pub(crate) fn is_raised_by(self, Observation { index, rank }: Observation) -> Result<bool> {
        Ok(match self.body() {
            Body::Dense(packed) => dense::get(packed, index) < rank,
            Body::Sparse(runs) => sparse::get(runs, index)? < rank,
        })
    }
}

/// Records an estimate in the header of a sketch.
pub(crate) fn cache_estimate(sketch: &mut [u8], estimate: i64) {
    sketch[ESTIMATE_AT..HEADER_BYTES].copy_from_slice(&estimate.to_le_bytes());
}

/// Records an observation in a dense sketch, where it lies.
#[inline]
pub(crate) fn record_in_dense(sketch: &mut [u8], observation: Observation) {
    if dense::raise(packed_mut(sketch), observation) {
        sketch[HEADER_BYTES - 1] |= STALE;
    }
}

#[inline]
fn packed_mut(sketch: &mut [u8]) -> &mut dense::Packed {
    sketch.last_chunk_mut().expect("the sketch is dense")
}

/// A changed copy of a sketch, whose length and encoding are free to change.
pub(crate) struct Draft {
    bytes: Vec<u8>,
    /// The length, with the header, past which it turns dense instead of growing.
    max_sparse_bytes: usize,
}

impl Draft {
    pub(crate) fn of(Sketch(original): Sketch, max_sparse_bytes: usize) -> Result<Self> {
        if original.len() > HEADER_BYTES + sparse::MAX_BYTES {
            return Err(Corrupt);
        }
        let room = if Sketch(original).is_dense() { 0 } else { sparse::MAX_GROWTH_BYTES };
        let mut bytes = Vec::with_capacity(original.len() + room);
        bytes.extend_from_slice(original);
        bytes[HEADER_BYTES - 1] |= STALE;
        Ok(Self { bytes, max_sparse_bytes })
    }

    pub(crate) fn record(&mut self, observation: Observation) -> Result {
        self.record_after(&mut Bookmark::default(), observation)
    }

    fn record_after(&mut self, bookmark: &mut Bookmark, observation: Observation) -> Result {
        if !Sketch(&self.bytes).is_dense() {
            if sparse::raise(&mut self.bytes, observation, self.max_sparse_bytes, bookmark)? {
                return Ok(());
            }
            let mut union = Union::default();
            union.add(Sketch(&self.bytes))?;
            self.become_dense(&union);
        }
        record_in_dense(&mut self.bytes, observation);
        Ok(())
    }

    /// Takes on the registers of a union that includes this sketch.
    pub(crate) fn raise_to(&mut self, union: &Union) -> Result {
        let (mut observations, mut bookmark) = (union.observations(), Bookmark::default());
        while !union.has_dense && !Sketch(&self.bytes).is_dense() {
            let Some(observation) = observations.next() else { return Ok(()) };
            self.record_after(&mut bookmark, observation)?;
        }
        self.become_dense(union);
        Ok(())
    }

    fn become_dense(&mut self, union: &Union) {
        self.bytes.reserve_exact((HEADER_BYTES + dense::BYTES).saturating_sub(self.bytes.len()));
        self.bytes.resize(HEADER_BYTES + dense::BYTES, 0);
        self.bytes[ENCODING_AT] = DENSE;
        union.write_over_dense(&mut self.bytes);
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// The highest of each register among some sketches.
pub(crate) struct Union {
    ranks: [u8; REGISTERS],
    has_dense: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self { ranks: [0; REGISTERS], has_dense: false }
    }
}

impl Union {
    pub(crate) fn add(&mut self, sketch: Sketch) -> Result {
        self.has_dense |= sketch.is_dense();
        match sketch.body() {
            Body::Dense(packed) => dense::merge_into(packed, &mut self.ranks),
            Body::Sparse(runs) => sparse::visit(runs, |at, rank| {
                if rank > 0 {
                    self.ranks[at].iter_mut().for_each(|own| *own = rank.max(*own));
                }
            })?,
        }
        Ok(())
    }

    pub(crate) fn estimate(&self) -> Result<i64> {
        Histogram::of(&self.ranks).estimate()
    }

    /// Replaces the registers of a dense sketch, where it lies.
    pub(crate) fn write_over_dense(&self, sketch: &mut [u8]) {
        dense::pack(&self.ranks, packed_mut(sketch));
        sketch[HEADER_BYTES - 1] |= STALE;
    }

    /// The registers that are not zero, in order.
    fn observations(&self) -> impl Iterator<Item = Observation> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let index = next + bits::first_other_than(0, &self.ranks[next..])?;
            next = index + 1;
            Some(Observation { index, rank: self.ranks[index] })
        })
    }
}
