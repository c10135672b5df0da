//! What an allocation really costs.

const SYSTEM_PAGE_BYTES: usize = 4096;

/// The bytes that the allocator sets aside for a request: one of four sizes in each doubling,
/// or whole pages once those are finer.
#[inline]
pub(crate) fn allocation_bytes(requested: usize) -> usize {
    let step = (requested.next_power_of_two() / 8).clamp(16, SYSTEM_PAGE_BYTES);
    requested.next_multiple_of(step)
}
