//! Asking the processor for memory before it is needed.

use std::ptr;

pub(crate) const LINE_BYTES: usize = 64;

/// Two cache lines that are about to be needed. The addresses need not stay valid.
///
/// A prefetch holds up what follows it until its address has been translated, and only those
/// that are close together are translated at the same time. So it pays to work out a dozen of
/// these first, and then to start them all.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Prefetch([*const u8; 2]);

impl Prefetch {
    #[inline]
    pub(crate) fn of<T>(first: *const T, second: *const T) -> Self {
        Self([first.cast(), second.cast()])
    }

    #[inline]
    pub(crate) fn one<T>(only: &T) -> Self {
        Self::of(only, only)
    }

    /// Something that is in the cache already. A null address would cost a walk of the page table.
    #[inline]
    pub fn nothing() -> Self {
        static ANYTHING: u8 = 0;
        Self([ptr::from_ref(&ANYTHING); 2])
    }

    #[inline(always)]
    pub fn start(self) {
        self.0.into_iter().for_each(start_loading);
    }

    #[inline]
    pub(crate) fn start_all(bytes: &[u8]) {
        for pair in bytes.chunks(2 * LINE_BYTES) {
            Self::of(pair.as_ptr(), pair.as_ptr().wrapping_add(LINE_BYTES)).start();
        }
    }
}

#[inline(always)]
#[allow(unsafe_code)]
fn start_loading(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint: it never faults and has no effect that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
