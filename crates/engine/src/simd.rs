//! Running a loop with the widest instructions that this processor has.
//!
//! A default x86-64 build may use nothing newer than SSE2, which cannot even count the bits of a
//! word. So a hot loop is compiled once for each level, and the level is chosen as it runs.

/// Runs `work`. Only code that is inlined into it gains, so mark it `#[inline(always)]`.
#[inline]
#[cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "only a check at run time shows that the instructions exist")
)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "popcnt,avx512bw,avx512vpopcntdq")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[target_feature(enable = "popcnt,avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        if has!("popcnt") && has!("avx512bw") && has!("avx512vpopcntdq") {
            // SAFETY: the processor has every feature that the function enables.
            return unsafe { with_avx512(work) };
        }
        if has!("popcnt") && has!("avx2") {
            // SAFETY: the processor has every feature that the function enables.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
