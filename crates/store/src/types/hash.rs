//! Hashes: fields with values, and perhaps with times at which they expire.
//!
//! | Form | Holds | Redis's name |
//! | --- | --- | --- |
//! | Packed | Pairs in the order of their insertion | `listpack` |
//! | [`Timeline`] | The same, but those that expire come first, in order of time | `listpackex` |
//! | [`Table`] | A dictionary of values, and another of times if there are any | `hashtable` |
//!
//! Invariant: a packed hash has no expiries, since the store looks for those only in objects.
//! A hash only ever moves down this table.

mod expiries;
mod minima;
mod pairs;
mod table;
#[cfg(test)]
mod tests;
mod timeline;

use self::pairs::Pairs;
use self::table::Table;
use self::timeline::Timeline;
use super::dict::{Dict, Field, batches};
use super::pack::Element;
use super::{Body, Collection, PackLimits, Step, Type, View};
use crate::heap::allocation_bytes;
use crate::prefetch::Prefetch;

/// The latest time at which a field can expire, in Unix milliseconds. It is in the year 4199.
pub const MAX_EXPIRY_MS: i64 = (1 << 46) - 1;

/// A field and its value.
pub type Pair<'a> = (Element<'a>, Element<'a>);

/// A hash that is too large to pack, or that has been given expiries.
#[derive(Debug, Clone)]
pub struct Hash(Form);

#[derive(Debug, Clone)]
enum Form {
    Timeline(Timeline),
    Table(Table),
}

/// What setting a field does to its expiry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OldExpiry {
    Keep,
    Remove,
}

impl Hash {
    /// Whether it would be packed if it had never had expiries.
    pub fn is_small(&self) -> bool {
        matches!(self.0, Form::Timeline(_))
    }

    /// As [`Dict::drain`], with the last millisecond of each field that has an expiry.
    pub fn drain<E>(
        self,
        visit: impl FnMut(&[u8], &[u8], Option<i64>) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.0 {
            Form::Timeline(timeline) => Table::of(timeline.pairs(), timeline.expiries_ms()),
            Form::Table(table) => table,
        }
        .drain(visit)
    }
}

impl Collection for Hash {
    fn type_tag() -> Type {
        Type::Hash
    }

    fn from_packed(packed: &[u8]) -> Self {
        Self(Form::Table(Table::of(Pairs(packed), &[])))
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        allocation_bytes(size_of::<Self>())
            + match &self.0 {
                Form::Timeline(timeline) => timeline.heap_bytes(),
                Form::Table(table) => table.heap_bytes(),
            }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        match &self.0 {
            Form::Timeline(timeline) => timeline.pairs().len() == 0,
            Form::Table(table) => table.is_spent(),
        }
    }

    fn discard(&mut self, bytes: usize) {
        match &mut self.0 {
            Form::Timeline(timeline) => *timeline = Timeline::default(),
            Form::Table(table) => table.discard(bytes),
        }
    }

    fn reserve(&mut self, len: usize) {
        if let Form::Table(table) = &mut self.0 {
            table.reserve(len);
        }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Timeline(_) => "listpackex",
            Form::Table(_) => "hashtable",
        }
    }

    fn lines(&self, field: Field, step: Step) -> Prefetch {
        match &self.0 {
            Form::Timeline(_) => Prefetch::nothing(),
            Form::Table(table) => table.values().lines(field, step),
        }
    }

    #[inline]
    fn next_expiry_ms(&self) -> Option<i64> {
        match &self.0 {
            Form::Timeline(timeline) => timeline.expiries_ms().first().copied(),
            Form::Table(table) => table.next_expiry_ms(),
        }
    }

    fn expire_elements(
        &mut self,
        now_ms: i64,
        limit: usize,
        removed: &mut dyn FnMut(&[u8]),
    ) -> usize {
        match &mut self.0 {
            Form::Timeline(timeline) => timeline.expire(now_ms, limit, removed),
            Form::Table(table) => table.expire(now_ms, limit, removed),
        }
    }
}

/// Where the values are, which is all that most reads need to know.
enum Values<'a> {
    Pairs(Pairs<'a>),
    Dict(&'a Dict<true>),
}

impl<'a> View<'a, Hash> {
    #[inline]
    fn values(self) -> Values<'a> {
        match self {
            Self::Packed(packed) => Values::Pairs(Pairs(packed)),
            Self::Large(Hash(Form::Timeline(timeline))) => Values::Pairs(timeline.pairs()),
            Self::Large(Hash(Form::Table(table))) => Values::Dict(table.values()),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.values() {
            Values::Pairs(pairs) => pairs.len(),
            Values::Dict(dict) => dict.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, field: &[u8]) -> Option<Element<'a>> {
        match self.values() {
            Values::Pairs(pairs) => pairs.find(field).map(|place| pairs.value(&place)),
            Values::Dict(dict) => dict.get(field).map(Element::Borrowed),
        }
    }

    /// Shows `visit` the value of each field in turn.
    #[inline]
    pub fn get_each<'f>(
        self,
        fields: impl Iterator<Item = &'f [u8]>,
        mut visit: impl FnMut(Option<Element>),
    ) {
        match self.values() {
            Values::Pairs(_) => fields.for_each(|field| visit(self.get(field))),
            Values::Dict(dict) => {
                batches::for_each(dict, fields.map(Element::Borrowed), |dict, field| {
                    visit(dict.get(field).map(Element::Borrowed));
                });
            }
        }
    }

    #[inline]
    pub fn contains(self, field: &[u8]) -> bool {
        self.get(field).is_some()
    }

    /// The last millisecond of a field's life, if there is such a field and it has an expiry.
    pub fn expiry_ms(self, field: &[u8]) -> Option<i64> {
        match self {
            Self::Packed(_) => None,
            Self::Large(Hash(Form::Timeline(timeline))) => timeline.expiry_ms(field),
            Self::Large(Hash(Form::Table(table))) => table.expiry_ms(field),
        }
    }

    /// Quickest when driven by `for_each`, which decides on the form only once.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Pair<'a>> {
        let (pairs, dict) = match self.values() {
            Values::Pairs(pairs) => (pairs, None),
            Values::Dict(dict) => (Pairs(&[]), Some(dict)),
        };
        pairs.iter().chain(dict.into_iter().flat_map(Dict::iter).map(borrowed))
    }

    /// Each pair, with the last millisecond of its life if it has an expiry.
    #[inline]
    pub fn iter_with_expiries(self) -> impl Iterator<Item = (Pair<'a>, Option<i64>)> {
        self.iter().enumerate().map(move |(rank, pair)| match self {
            Self::Large(Hash(Form::Timeline(it))) => (pair, it.expiries_ms().get(rank).copied()),
            _ => (pair, self.expiry_ms(&pair.0)),
        })
    }

    /// Any pair, each as likely as the next.
    pub fn random(self) -> Option<Pair<'a>> {
        match self.values() {
            Values::Pairs(pairs) => pairs.nth(fastrand::choice(0..pairs.len())?),
            Values::Dict(dict) => dict.random().map(borrowed),
        }
    }

    /// Like [`random`](Self::random), for drawing many times in constant time.
    pub fn sampler(self) -> impl FnMut() -> Option<Pair<'a>> {
        let mut listed = Vec::new();
        move || match self.values() {
            Values::Pairs(pairs) => {
                if listed.is_empty() {
                    listed.extend(pairs.iter());
                }
                fastrand::choice(&listed).copied()
            }
            Values::Dict(_) => self.random(),
        }
    }

    /// As [`Dict::scan`]. A small hash is visited whole, whatever the cursor.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Pair<'a>)) -> u64 {
        match self.values() {
            Values::Pairs(pairs) => {
                pairs.iter().for_each(visit);
                0
            }
            Values::Dict(dict) => {
                dict.scan(cursor, count, |field, value| visit(borrowed((field, value))))
            }
        }
    }
}

#[inline]
fn borrowed<'a>((field, value): (&'a [u8], &'a [u8])) -> Pair<'a> {
    (Element::Borrowed(field), Element::Borrowed(value))
}

impl Body<Hash> {
    /// The hash that setting each of `pairs` would give, in linear time if it is small.
    pub fn from_pairs(pairs: &[Pair], limits: PackLimits) -> Self {
        pairs::from_distinct(pairs, limits).map(Self::Packed).unwrap_or_else(|| {
            let mut hash = Self::default();
            hash.expect(pairs.len(), limits);
            for (field, value) in pairs {
                hash.set(field, value, OldExpiry::Keep, limits);
            }
            hash
        })
    }

    /// Prepares for `fields` to be set, which may be too many to be worth packing on the way.
    #[inline]
    pub fn expect(&mut self, fields: usize, limits: PackLimits) {
        if fields > limits.max_elements {
            self.table();
        }
    }

    /// Says whether the field is new.
    #[inline]
    pub fn set(&mut self, field: &[u8], value: &[u8], old: OldExpiry, limits: PackLimits) -> bool {
        let is_new = match self {
            Self::Packed(packed) => pairs::set(packed, field, value, limits),
            Self::Large(hash) => match &mut hash.0 {
                Form::Timeline(timeline) => timeline.set(field, value, old, limits),
                Form::Table(_) => None,
            },
        };
        is_new.unwrap_or_else(|| self.table().set(field, value, old))
    }

    /// Says whether the field was there.
    #[inline]
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match self {
            Self::Packed(packed) => {
                Pairs(packed).find(field).map(|place| pairs::remove(packed, &place)).is_some()
            }
            Self::Large(hash) => match &mut hash.0 {
                Form::Timeline(timeline) => timeline.remove(field),
                Form::Table(table) => table.remove(field),
            },
        }
    }

    /// Gives the hash a form that can hold expiries.
    pub fn allow_expiries(&mut self) {
        if let Self::Packed(packed) = self {
            *self = Self::Large(Box::new(Hash(Form::Timeline(Timeline::of(packed)))));
        }
    }

    /// Gives a field, which must exist, a time from 0 to [`MAX_EXPIRY_MS`] or none.
    pub fn set_expiry(&mut self, field: &[u8], expiry_ms: Option<i64>) {
        debug_assert!(self.view().contains(field));
        debug_assert!(expiry_ms.is_none_or(|at_ms| (0..=MAX_EXPIRY_MS).contains(&at_ms)));
        self.allow_expiries();
        match &mut self.large().0 {
            Form::Timeline(timeline) => timeline.set_expiry(field, expiry_ms),
            Form::Table(table) => table.set_expiry(field.into(), expiry_ms),
        }
    }

    /// The last form, which it is turned into if need be.
    #[inline]
    fn table(&mut self) -> &mut Table {
        let form = &mut self.large().0;
        if let Form::Timeline(timeline) = form {
            *form = Form::Table(Table::of(timeline.pairs(), timeline.expiries_ms()));
        }
        match form {
            Form::Table(table) => table,
            Form::Timeline(_) => unreachable!("it has just been replaced"),
        }
    }
}
