//! Values of every type: which encoding is read by what, and which is written.
//!
//! A small collection is written as one string in the form that Redis and Valkey keep it in, so
//! that they load it with a copy. A large one is written an element or a node at a time.

mod batch;
mod hash;
mod list;
pub mod module;
mod set;
mod sorted_set;
mod stream;

use std::any::Any;
use std::io::{self, BufRead, Write};
use std::mem;

use levee_store::types::bloom::Bloom;
use levee_store::types::hash::Hash;
use levee_store::types::list::ListpackLimit;
use levee_store::types::stream::Stream;
use levee_store::{
    Collection, Kind, MAX_INLINE_STRING_BYTES, NewValue, Object, PackLimits, Type, Value, View,
};

use self::batch::Batch;
use crate::compact::Form::{Listpack, Ziplist, Zipmap};
use crate::error::{Problem, Result, unsupported};
use crate::format::{Version, tag};
use crate::input::Input;
use crate::output::Output;

/// A smaller collection is written before writers can have copied much.
const MIN_DRAINED_BYTES: usize = 64 << 10;

/// How large each kind of collection may be and stay packed.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub hash: PackLimits,
    pub list: ListpackLimit,
    pub set: levee_store::types::set::Limits,
    pub sorted_set: PackLimits,
}

/// Those of a server with the usual settings.
impl Default for Limits {
    fn default() -> Self {
        let of = |max_elements| PackLimits { max_elements, max_element_bytes: 64 };
        let set = levee_store::types::set::Limits { max_integers: 512, texts: of(128) };
        Self { hash: of(512), list: ListpackLimit(-2), set, sorted_set: of(128) }
    }
}

/// Builds values, and keeps its buffers from one to the next.
pub struct Decoder {
    pub version: Version,
    limits: Limits,
    batch: Batch,
}

impl Decoder {
    pub fn new(version: Version, limits: Limits) -> Self {
        Self { version, limits, batch: Batch::default() }
    }

    /// The value that follows `tag`, or `None` for an empty collection. A small one is in `buffer`.
    #[inline]
    pub fn read<'b>(
        &mut self,
        tag: u8,
        input: &mut Input<impl BufRead>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Option<NewValue<'b>>> {
        if tag != tag::STRING {
            return self.read_collection(tag, input, buffer);
        }
        input.string(buffer).map(|()| Some(string(buffer)))
    }

    #[inline(never)]
    fn read_collection<'b>(
        &mut self,
        tag: u8,
        input: &mut Input<impl BufRead>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Option<NewValue<'b>>> {
        let is_valkey = self.version == Version::VALKEY_9;
        let mut from = Source { input, limits: &self.limits, batch: &mut self.batch };
        Ok(match tag {
            tag::LIST => from.list()?.into_value(buffer),
            tag::LIST_ZIPLIST => from.ziplist()?.into_value(buffer),
            tag::LIST_ZIPLISTS => from.list_of_nodes(Ziplist)?.into_value(buffer),
            tag::LIST_LISTPACKS => from.list_of_nodes(Listpack)?.into_value(buffer),

            tag::SET => from.set()?.into_value(buffer),
            tag::SET_INTSET => from.intset()?.into_value(buffer),
            tag::SET_LISTPACK => from.compact_set()?.into_value(buffer),

            tag::SORTED_SET | tag::SORTED_SET_TEXT_SCORES => {
                from.sorted_set(tag)?.into_value(buffer)
            }
            tag::SORTED_SET_ZIPLIST => from.compact_sorted_set(Ziplist)?.into_value(buffer),
            tag::SORTED_SET_LISTPACK => from.compact_sorted_set(Listpack)?.into_value(buffer),

            tag::HASH => from.hash(tag)?.into_value(buffer),
            tag::HASH_ZIPMAP => from.compact_hash(Zipmap)?.into_value(buffer),
            tag::HASH_ZIPLIST => from.compact_hash(Ziplist)?.into_value(buffer),
            tag::HASH_LISTPACK => from.compact_hash(Listpack)?.into_value(buffer),

            tag::STREAM_1 | tag::STREAM_2 | tag::STREAM_3 => from.stream(tag)?.into_value(buffer),
            tag::MODULE | tag::PRERELEASE_MODULE => from.module_value(tag)?.into_value(buffer),

            tag::VALKEY_EXPIRING_HASH if is_valkey => from.hash(tag)?.into_value(buffer),
            _ if is_valkey => return Err(UNKNOWN_TAG),

            tag::EXPIRING_HASH => from.hash(tag)?.into_value(buffer),
            tag::EXPIRING_HASH_LISTPACK => from.compact_expiring_hash()?.into_value(buffer),
            tag::STREAM_4 | tag::STREAM_5 => from.stream(tag)?.into_value(buffer),
            tag::PRERELEASE_EXPIRING_HASH | tag::PRERELEASE_EXPIRING_HASH_LISTPACK => {
                return Err(unsupported("a hash from a release candidate of Redis 7.4"));
            }
            tag::ARRAY => return Err(unsupported("an array")),
            _ => return Err(UNKNOWN_TAG),
        })
    }
}

/// The value of a string that has been read. A long one takes the allocation from `buffer`.
#[inline]
pub fn string(buffer: &mut Vec<u8>) -> NewValue<'_> {
    if buffer.len() <= MAX_INLINE_STRING_BYTES {
        return NewValue::Inline(Kind::String, buffer);
    }
    buffer.shrink_to_fit();
    NewValue::Object(Object::String(mem::take(buffer).into()))
}

const UNKNOWN_TAG: Problem = Problem::Malformed("a value of no known type");

/// All that reading a collection takes. Each type's module adds the methods for its encodings.
struct Source<'a, R> {
    input: &'a mut Input<R>,
    limits: &'a Limits,
    batch: &'a mut Batch,
}

impl<R: BufRead> Source<'_, R> {
    /// The next string.
    #[inline]
    fn string(&mut self) -> Result<&[u8]> {
        let text = self.batch.spare();
        self.input.string(text)?;
        Ok(text)
    }
}

pub fn has_expiring_fields(value: Value) -> bool {
    matches!(View::<Hash>::of(value), Some(View::Large(hash)) if hash.next_expiry_ms().is_some())
}

/// Writes a value with its tag. `scratch` is for the compact forms.
#[inline]
pub fn write(
    value: Value,
    version: Version,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    let text = match value {
        Value::Inline(Kind::String | Kind::EditedString, text) => text,
        Value::Object(Object::String(blob)) => blob.bytes(),
        _ => return write_collection(value, version, out, scratch),
    };
    out.begin(tag::STRING)?;
    out.string(text)
}

/// As [`write`], and lets go of each part of a large collection once that has been written.
#[inline]
pub fn drain(
    value: NewValue,
    version: Version,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    match value {
        NewValue::Object(Object::Collection(tag, any)) if any.heap_bytes() >= MIN_DRAINED_BYTES => {
            drain_collection(tag, any, version, out, scratch)
        }
        _ => write(value.as_value(), version, out, scratch),
    }
}

#[inline(never)]
fn drain_collection(
    tag: Type,
    any: Box<dyn Any>,
    version: Version,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    match tag {
        Type::List => list::drain(owned(any), out, scratch),
        Type::Set => set::drain(owned(any), out),
        Type::SortedSet => sorted_set::drain(owned(any), out),
        Type::Hash => hash::drain(owned(any), version, out, scratch),
        Type::Stream => stream::write(owned(any), out, scratch),
        Type::Bloom => module::write_bloom(owned(any), out),
        Type::String => unreachable!("a string is no collection"),
    }
}

fn owned<T: Collection>(any: Box<dyn Any>) -> T {
    *any.downcast().expect("a value is of the type that it says")
}

fn write_collection(
    value: Value,
    version: Version,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    match value.type_of() {
        Type::List => list::write(view(value), out, scratch),
        Type::Set => set::write(view(value), out, scratch),
        Type::SortedSet => sorted_set::write(view(value), out, scratch),
        Type::Hash => hash::write(view(value), version, out, scratch),
        Type::Stream => stream::write(large::<Stream>(value).clone(), out, scratch),
        Type::Bloom => module::write_bloom(large::<Bloom>(value).clone(), out),
        Type::String => unreachable!("the caller writes strings"),
    }
}

fn view<T: Collection>(value: Value<'_>) -> View<'_, T> {
    View::of(value).expect("a value is of the type that it says")
}

fn large<T: Collection>(value: Value<'_>) -> &T {
    match view(value) {
        View::Large(large) => large,
        View::Packed(_) => unreachable!("this type is never packed"),
    }
}
