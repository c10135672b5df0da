//! Copying out a table as it was at one instant, while it goes on changing.
//!
//! Each entry has a one-bit generation. A capture begins by changing the table's own, which makes
//! every entry *owed*. A walk copies out those that still are, and so does anything that is about
//! to change or remove one. Copying an entry, like writing a new one, gives it the new generation.
//!
//! Invariant: each entry that was there at the instant is copied exactly once, as it was then.
//! So a capture costs a writer one copy of its own key, and nothing is remembered about any key.

use std::mem;
use std::sync::Arc;

use super::{NewValue, Table, object_number};
use crate::arena::Handle;
use crate::entry::{self, Layout, Record};
use crate::note::Note;
use crate::object::Object;
use crate::space::TableId;
use crate::usage::Usage;

/// A batch is passed on once it weighs this much.
const BATCH_BYTES: usize = 32 * 1024;

/// About how much one step of the walk copies, and the most keys.
const STEP_BYTES: usize = 256 * 1024;
const STEP_KEYS: usize = 2048;

/// How many entries ahead of the one being copied are prefetched.
const AHEAD: usize = 16;

/// Where batches go. Tables call it with their shard locked, and drop it when they have finished.
pub trait Sink: Send + Sync {
    fn accept(&self, batch: Batch);
}

/// Some keys of one table.
#[derive(Debug)]
pub struct Batch {
    pub table: TableId,
    /// Entries, end to end.
    blocks: Vec<u8>,
    /// The values of those that name an object, in order. They share the originals' memory.
    objects: Vec<Object>,
    object_bytes: usize,
}

/// A key as it was at the instant.
#[derive(Debug)]
pub struct Captured<'a> {
    pub key: &'a [u8],
    pub value: NewValue<'a>,
    pub expiry_ms: Option<i64>,
    pub usage: Usage,
    pub note: Note<'a>,
}

impl Batch {
    fn new(table: TableId) -> Self {
        Self { table, blocks: Vec::new(), objects: Vec::new(), object_bytes: 0 }
    }

    /// The memory that it holds, or would if its objects' originals were all deleted.
    pub fn heap_bytes(&self) -> usize {
        self.blocks.len() + self.object_bytes
    }

    /// Hands over the keys. Each object is let go with its key.
    pub fn drain(&mut self) -> impl Iterator<Item = Captured<'_>> {
        let (mut blocks, mut objects) = (&self.blocks[..], self.objects.drain(..));
        std::iter::from_fn(move || {
            let len = (!blocks.is_empty()).then(|| Layout::of(blocks).block_bytes())?;
            let Record { key, kind, value, expiry_ms, usage, note } =
                Record::read(blocks.split_off(..len)?);
            let value = match kind {
                Some(kind) => NewValue::Inline(kind, value),
                None => NewValue::Object(objects.next()?),
            };
            Some(Captured { key, value, expiry_ms, usage, note })
        })
    }
}

pub(super) struct Capture {
    cursor: u64,
    batch: Batch,
    sink: Arc<dyn Sink>,
}

impl Capture {
    fn pass_on(&mut self) {
        let next = Batch::new(self.batch.table);
        self.sink.accept(mem::replace(&mut self.batch, next));
    }
}

impl Table {
    /// Starts a capture of this instant, in constant time. The last one must have finished.
    pub(crate) fn begin_capture(&mut self, id: TableId, sink: Arc<dyn Sink>) {
        assert!(self.capture.is_none(), "one capture runs at a time");
        self.entries.generation = self.entries.generation.next();
        self.capture = Some(Box::new(Capture { cursor: 0, batch: Batch::new(id), sink }));
    }

    pub(crate) fn is_capturing(&self) -> bool {
        self.capture.is_some()
    }

    /// Takes a step of the walk.
    pub(crate) fn capture_some(&mut self) {
        let Some(cursor) = self.capture.as_ref().map(|capture| capture.cursor) else { return };
        let usual_bytes = self.footprint().data_bytes / self.len().max(1);
        let count = (STEP_BYTES / usual_bytes.max(1)).clamp(1, STEP_KEYS);
        let mut handles = Vec::with_capacity(count);
        let cursor = self.index.scan(cursor, count, |handle| handles.push(handle));
        for position in 0..handles.len() + AHEAD {
            if let Some(&coming) = handles.get(position) {
                self.entries.arena.prefetch(coming);
            }
            if let Some(position) = position.checked_sub(AHEAD) {
                self.capture_if_owed(handles[position]);
            }
        }
        match &mut self.capture {
            Some(capture) if cursor != 0 => capture.cursor = cursor,
            capture => capture.take().into_iter().for_each(|mut ended| ended.pass_on()),
        }
    }

    /// Everything that changes or removes an entry calls this first.
    #[inline(always)]
    pub(super) fn preserve(&mut self, handle: Handle) {
        if self.capture.is_some() {
            self.capture_if_owed(handle);
        }
    }

    #[inline(never)]
    fn capture_if_owed(&mut self, handle: Handle) {
        let Some(capture) = &mut self.capture else { return };
        let (generation, block) = (self.entries.generation, self.entries.arena.bytes_mut(handle));
        if entry::read_generation(block) == generation {
            return;
        }
        entry::write_generation(block, generation);
        let (layout, batch) = (Layout::of(block), &mut capture.batch);
        if batch.blocks.is_empty() {
            batch.blocks.reserve(BATCH_BYTES + BATCH_BYTES / 4);
        }
        batch.blocks.extend_from_slice(&block[..layout.block_bytes()]);
        if layout.is_object() {
            let object = &self.entries.objects[object_number(&block[layout.value()])];
            batch.object_bytes += object.heap_bytes();
            batch.objects.push(object.clone());
        }
        if batch.heap_bytes() >= BATCH_BYTES {
            capture.pass_on();
        }
    }
}
