//! Saving and loading are quick because the usual keys cost no allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use levee_rdb::{Encoder, Limits, Metadata, Reader, Version, Writer};
use levee_store::{Kind, Value};

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

#[allow(unsafe_code)]
// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System`, through `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How many allocations `step` makes in a thousand runs, after a first that sizes its buffers.
fn allocations_of(mut step: impl FnMut()) -> usize {
    step();
    let before = ALLOCATIONS.get();
    (0..1000).for_each(|_| step());
    ALLOCATIONS.get() - before
}

#[test]
fn small_strings_are_written_and_read_without_allocating() {
    let texts = [&b"12345"[..], b"short", &[b'x'; 500]];
    let metadata = Metadata { expiry_ms: Some(1), ..Metadata::default() };
    let mut writer = Writer::new(Vec::with_capacity(1 << 20), Version::PORTABLE).unwrap();
    let mut encoder = Encoder::new(Version::PORTABLE, true);
    let write = || {
        for value in texts.map(|text| Value::Inline(Kind::String, text)) {
            encoder.key(writer.database(0).unwrap(), b"key", value, metadata).unwrap();
        }
    };
    assert_eq!(allocations_of(write), 0);

    let file = writer.finish().unwrap();
    let mut reader = Reader::new(&file[..], Limits::default()).unwrap();
    let read = || texts.iter().for_each(|_| assert!(reader.next_record().unwrap().is_some()));
    assert_eq!(allocations_of(read), 0);
}
