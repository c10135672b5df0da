//! The allocator, and keeping it from holding on to free memory.
//!
//! jemalloc keeps freed pages for reuse, which saves faulting them in again. Left alone it keeps
//! them for seconds, and a cache whose values change size would then run far over `maxmemory`.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

use tikv_jemalloc_ctl::thread::{self, ThreadLocal};
use tikv_jemalloc_ctl::{epoch, raw, stats};
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

/// Large allocations are not padded by a page, and threads do not hoard those of many kilobytes.
// SAFETY: jemalloc declares this symbol, weakly, as a pointer to a C string for programs to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"cache_oblivious:false,tcache_max:8192".to_bytes_with_nul()[0];

/// jemalloc's number for all arenas together is 4096.
const FREE_PAGES: &[u8] = b"stats.arenas.4096.pdirty\0";
const PURGE: &CStr = c"arena.4096.purge";

const MEGABYTE: u64 = 1024 * 1024;

/// The heap's allocated, active and resident bytes.
pub(crate) fn totals() -> [usize; 3] {
    _ = epoch::advance();
    [stats::allocated::read(), stats::active::read(), stats::resident::read()]
        .map(Result::unwrap_or_default)
}

/// Gives every free page back to the system.
pub(crate) fn release_free_pages() {
    let nothing = ptr::null_mut();
    // SAFETY: this control takes no value and returns none.
    unsafe { tikv_jemalloc_sys::mallctl(PURGE.as_ptr(), nothing, nothing.cast(), nothing, 0) };
}

/// As of the last call of [`totals`].
fn free_bytes() -> u64 {
    // SAFETY: jemalloc documents this value as a `size_t`.
    let pages = unsafe { raw::read::<usize>(FREE_PAGES) }.unwrap_or(0);
    (pages * rustix::param::page_size()) as u64
}

/// Watches how much one thread frees, and looks at the heap only when that is a lot.
pub(crate) struct Trimmer {
    freed_bytes: ThreadLocal<u64>,
    at_last_look: u64,
    at_last_tick: u64,
    /// Whether free pages were left at the last look.
    has_leftovers: bool,
    /// The room between blocks at the last look, and whether that has yet to be reported.
    waste_bytes: usize,
    is_waste_new: bool,
}

impl Trimmer {
    pub(crate) fn for_this_thread() -> Self {
        let freed_bytes = thread::deallocatedp::read().expect("jemalloc is built with statistics");
        Self {
            freed_bytes,
            at_last_look: 0,
            at_last_tick: 0,
            has_leftovers: false,
            waste_bytes: 0,
            is_waste_new: false,
        }
    }

    /// Keeps the free pages to a small part of `maxmemory`, and to few enough to release quickly.
    #[inline]
    pub(crate) fn after_turn(&mut self, maxmemory: u64) {
        let share = if maxmemory == 0 { u64::MAX } else { maxmemory / 64 };
        let allowance = share.clamp(MEGABYTE, 32 * MEGABYTE);
        if self.freed_bytes() - self.at_last_look > allowance / 2 {
            self.trim_to(allowance);
        }
    }

    /// For after a step of housekeeping. What that frees is scattered, and so slow to release,
    /// and is not about to be needed again.
    pub(crate) fn after_housekeeping(&mut self, freed_before: u64) {
        let freed = self.freed_bytes();
        if freed - freed_before > MEGABYTE / 16 && freed - self.at_last_look > MEGABYTE / 4 {
            self.trim_to(MEGABYTE);
        }
    }

    /// Releases them all once the thread has gone quiet.
    pub(crate) fn tick(&mut self) {
        let freed = self.freed_bytes();
        let is_quiet = freed - std::mem::replace(&mut self.at_last_tick, freed) < MEGABYTE / 16;
        if is_quiet && (self.has_leftovers || freed - self.at_last_look > MEGABYTE) {
            self.trim_to(0);
        } else if self.waste_bytes as u64 > 2 * MEGABYTE {
            // Allocating fills that room, though it frees nothing.
            self.measure_waste();
        }
    }

    /// The room between the allocator's blocks, if it has been measured since the last call.
    #[inline]
    pub(crate) fn take_waste_bytes(&mut self) -> Option<usize> {
        std::mem::take(&mut self.is_waste_new).then_some(self.waste_bytes)
    }

    fn measure_waste(&mut self) {
        let [allocated, active, _] = totals();
        (self.waste_bytes, self.is_waste_new) = (active.saturating_sub(allocated), true);
    }

    #[inline]
    pub(crate) fn freed_bytes(&self) -> u64 {
        // SAFETY: the counter lasts as long as its thread, and a `Trimmer` cannot leave that thread.
        unsafe { self.freed_bytes.get() }
    }

    fn trim_to(&mut self, allowance: u64) {
        self.at_last_look = self.freed_bytes();
        self.measure_waste();
        self.has_leftovers = free_bytes() <= allowance && allowance > 0;
        if !self.has_leftovers {
            release_free_pages();
        }
    }
}
